//! Building a registry or a reloader with a KMS connector or an observer.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::registry::Registry;
use super::reload::Reloader;
use super::settings::Settings;
use crate::config::file::{Config, KmsConfig};
use crate::error::Result;
use crate::kms::{self, Service};
use crate::observe::{Hook, Observer};

/// The settings with which a [`Registry`] or a [`Reloader`] is built.
///
/// ```no_run
/// # #[cfg(feature = "grpc")] {
/// use k8s_enc::config::{Config, Loader};
///
/// let registry = Loader::new().connector(k8s_enc::grpc::connect).build(Config::load("enc.yaml")?)?;
/// # }
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    pub(crate) settings: Settings,
}

impl Loader {
    /// No connector, no observer, and the default [`kms::Options`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives each `kms` entry its service: pass `grpc::connect`, or your own function.
    ///
    /// Without a connector the other providers work, and a KMS provider fails every call and
    /// health check as [`InvalidConfig`](crate::ErrorKind::InvalidConfig).
    pub fn connector(
        mut self,
        connect: impl Fn(&KmsConfig) -> Result<Service> + Send + Sync + 'static,
    ) -> Self {
        self.settings.connector = Some(Arc::new(connect));
        self
    }

    /// The options of every KMS provider. A `cachesize` in the file overrides theirs.
    ///
    /// Their clock also times a [`Reloader`].
    pub fn kms_options(mut self, options: kms::Options) -> Self {
        self.settings.options = options;
        self
    }

    /// Reports what the chains, the KMS providers and the reloader do.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.settings.hook = Hook::new(observer);
        self
    }

    /// Builds the chains of `config`. No KMS is called yet.
    ///
    /// # Errors
    ///
    /// The connector's error.
    pub fn build(&self, config: Config) -> Result<Registry> {
        Registry::first(&self.settings, config)
    }

    /// Loads the file at `path`, to be reloaded by [`Reloader::refresh`]. No KMS is called yet.
    ///
    /// # Errors
    ///
    /// As for [`Config::load`] and [`build`](Self::build). With reloading, no two KMS providers may
    /// share a name.
    pub fn watch(&self, path: impl Into<PathBuf>) -> Result<Reloader> {
        Reloader::new(&self.settings, path.into())
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("kms_options", &self.settings.options).finish_non_exhaustive()
    }
}
