//! Building a registry or a reloader with a KMS connector or an observer.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::follower::Follower;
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

    /// The options of every KMS provider. An entry's `timeout` and `cachesize` override theirs.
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

    /// Makes every chain read and write compression frames, as Kubernetes 1.38 does under `config`.
    ///
    /// The default `CompressionConfig` compresses nothing, and reads every frame. The frames of one list may inflate
    /// to 512 MiB together. A shim needs none of this, since it passes frames on.
    #[cfg(feature = "compression")]
    pub fn compression(mut self, config: crate::config::file::CompressionConfig) -> Self {
        self.settings.compression = Some(config.policies);
        self
    }

    /// Takes a config even if it names a resource that matches nothing, such as `secret`, as kube-apiserver does.
    ///
    /// **The resource that was meant is then stored in plaintext.** This is for a program that has to follow another
    /// server's file, or that has resources of its own in the core group. The config still has its warning.
    pub fn allow_unmatched_names(mut self) -> Self {
        self.settings.allows_unmatched_names = true;
        self
    }

    /// How often a [`Reloader`] looks at its file: once a minute by default.
    ///
    /// It looks when [`refresh`](Reloader::refresh) is called, which `Reloader::run` does once a second. If nothing
    /// has done that for a minute longer than the interval, a write looks first. A changed file has to stay the same for a second, whatever the interval is.
    pub fn reload_interval(mut self, interval: Duration) -> Self {
        self.settings.reload_interval = Some(interval);
        self
    }

    /// Lets `veto` refuse a reload. It gets the config in force, and then the one that would replace it.
    ///
    /// Its error becomes the reload's, and the old config stays. It is asked again at later looks, for as
    /// long as the file differs. It is not asked about the first config, nor about a file that is refused anyway.
    ///
    /// It runs off the caller's executor and before any new KMS provider is connected, so it may block,
    /// but it must not wait for a reload. A reload that it allows can still fail.
    ///
    /// ```no_run
    /// use k8s_enc::config::{Loader, compare};
    /// use k8s_enc::{Error, ErrorKind};
    ///
    /// // Refuses a file that drops, renames or replaces a key, or writes with one that is new.
    /// let loader = Loader::new().reload_veto(|old, new| match compare(old, new)?.first() {
    ///     Some(hazard) => Err(Error::new(ErrorKind::InvalidConfig, hazard)),
    ///     None => Ok(()),
    /// });
    /// let reloader = loader.watch("enc.yaml")?;
    /// # Ok::<(), k8s_enc::Error>(())
    /// ```
    pub fn reload_veto(
        mut self,
        veto: impl Fn(&Config, &Config) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.settings.veto = Some(Arc::new(veto));
        self
    }

    /// Builds the chains of `config`. No KMS is called yet.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if a resource's name
    /// [matches nothing](Self::allow_unmatched_names), or the connector's error.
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
        Follower::of_file(&self.settings, path.into()).map(Arc::new).map(Reloader)
    }

    /// Builds the chains of `config`, for a host that gets its configs from elsewhere than a file, and
    /// [applies](Reloader::apply) each new one itself. No KMS is called yet.
    ///
    /// # Errors
    ///
    /// As for [`watch`](Self::watch).
    pub fn reloadable(&self, config: Config) -> Result<Reloader> {
        Follower::new(&self.settings, config, None).map(Arc::new).map(Reloader)
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("kms_options", &self.settings.options).finish_non_exhaustive()
    }
}
