//! What a config file does not say: how to reach a KMS, who observes, and what time it is.

use std::fmt;
use std::sync::Arc;

use crate::config::file::KmsConfig;
use crate::error::{Error, ErrorKind, Result};
use crate::kms::{self, Kms, Service, Status, V1Service, V2Service, Version, Wrapped};
use crate::observe::{Hook, Observer};
use crate::secret::Secret;
use crate::support::escape::quoted;

type Connector = dyn Fn(&KmsConfig) -> Result<Service> + Send + Sync;

/// The settings with which a [`Registry`](super::Registry) or a [`Reloader`](super::Reloader) is built.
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
    connector: Option<Arc<Connector>>,
    pub(crate) options: kms::Options,
    pub(crate) hook: Hook,
}

impl Loader {
    /// No connector, no observer, and the default [`kms::Options`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives each `kms` entry its service: pass `grpc::connect`, or your own function.
    ///
    /// Without a connector the other providers work, and a KMS provider fails every call and
    /// health check as [`InvalidConfig`](ErrorKind::InvalidConfig).
    pub fn connector(
        mut self,
        connect: impl Fn(&KmsConfig) -> Result<Service> + Send + Sync + 'static,
    ) -> Self {
        self.connector = Some(Arc::new(connect));
        self
    }

    /// The options of every KMS provider. A `cachesize` in the file overrides theirs.
    ///
    /// Their clock also times a [`Reloader`](super::Reloader).
    pub fn kms_options(mut self, options: kms::Options) -> Self {
        self.options = options;
        self
    }

    /// Reports what the chains, the KMS providers and the reloader do.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.hook = Hook::new(observer);
        self
    }

    /// The same connector, for chains that only read and that nobody observes.
    #[cfg(feature = "rotation")]
    pub(crate) fn unobserved_reader(self) -> Self {
        let options = kms::Options { hook: Hook::default(), decrypt_only: true, ..self.options };
        Self { connector: self.connector, options, hook: Hook::default() }
    }

    pub(super) fn kms(&self, entry: &KmsConfig) -> Result<Kms> {
        let in_context = |error: Error| error.context(format_args!("KMS {}", quoted(&entry.name)));
        let service = match (&self.connector, entry.version) {
            (Some(connect), _) => connect(entry).map_err(in_context)?,
            (None, Version::V1) => Service::v1(Unconnected),
            (None, Version::V2) => Service::v2(Unconnected),
        };
        if service.version() != entry.version {
            let message = format_args!(
                "the connector gave a {} service for a {} entry",
                service.version(),
                entry.version
            );
            return Err(in_context(Error::invalid_input(message)));
        }
        let mut options = self.options.clone();
        if let Some(size) = entry.cache_size {
            options.cache_size = size.try_into().unwrap_or(0);
        }
        if self.hook.is_set() {
            options.hook = self.hook.clone();
        }
        Kms::with_options(&entry.name, service, options)
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("kms_options", &self.options).finish_non_exhaustive()
    }
}

struct Unconnected;

fn unconnected<T>() -> Result<T> {
    let message =
        "there is no connector; turn on the `grpc` feature and pass `grpc::connect` to `Loader::connector`";
    Err(Error::new(ErrorKind::InvalidConfig, message))
}

impl V1Service for Unconnected {
    async fn encrypt(&self, _: &Secret) -> Result<Vec<u8>> {
        unconnected()
    }

    async fn decrypt(&self, _: &[u8]) -> Result<Secret> {
        unconnected()
    }
}

impl V2Service for Unconnected {
    async fn status(&self) -> Result<Status> {
        unconnected()
    }

    async fn encrypt(&self, _: &Secret, _: &str) -> Result<Wrapped> {
        unconnected()
    }

    async fn decrypt(&self, _: &Wrapped, _: &str) -> Result<Secret> {
        unconnected()
    }
}
