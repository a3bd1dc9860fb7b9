//! What a config file does not say: how to reach a KMS, who observes, what time it is, and when to reload.

use std::sync::Arc;
use std::time::Duration;

use crate::config::file::{Config, KmsConfig};
use crate::error::{Error, ErrorKind, Result};
use crate::kms::{self, Kms, Service, Status, V1Service, V2Service, Version, Wrapped};
use crate::observe::Hook;
use crate::secret::Secret;
use crate::support::escape::quoted;

type Connector = dyn Fn(&KmsConfig) -> Result<Service> + Send + Sync;
type Veto = dyn Fn(&Config, &Config) -> Result<()> + Send + Sync;

/// What a [`Loader`](super::Loader) collects. Each registry keeps a copy, to build its successor with.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(super) connector: Option<Arc<Connector>>,
    pub(super) options: kms::Options,
    pub(super) hook: Hook,
    pub(super) reload_interval: Option<Duration>,
    pub(super) veto: Option<Arc<Veto>>,
    pub(super) allows_unmatched_names: bool,
    #[cfg(feature = "compression")]
    pub(super) compression: Option<Arc<crate::compression::Policies>>,
}

impl Settings {
    /// The same connector, for chains that only read and that nobody observes.
    #[cfg(feature = "rotation")]
    pub(crate) fn unobserved_reader(self) -> Self {
        let options = kms::Options { hook: Hook::default(), decrypt_only: true, ..self.options };
        Self { options, hook: Hook::default(), ..self }
    }

    pub(super) fn check_names(&self, config: &Config) -> Result<()> {
        match config.check_names() {
            Err(faults) if !self.allows_unmatched_names => Err(Error::from(faults)
                .context("a name in the config would leave its resource in plaintext")
                .with_hint("to follow another server's file as it is, use `Loader::allow_unmatched_names`")),
            _ => Ok(()),
        }
    }

    pub(super) fn ask_veto(&self, old: &Config, new: &Config) -> Result<()> {
        let Some(veto) = &self.veto else { return Ok(()) };
        veto(old, new).map_err(|error| error.context("the reload was vetoed"))
    }

    pub(super) fn kms(&self, entry: &KmsConfig) -> Result<Kms> {
        let in_context = |error: Error| error.context(format_args!("KMS {}", quoted(&entry.name)));
        let service = match (&self.connector, entry.version) {
            (Some(connect), _) => connect(entry).map_err(in_context)?,
            (None, Version::V1) => Service::v1(Unconnected),
            (None, Version::V2) => Service::v2(Unconnected),
        };
        if service.version() != entry.version {
            let message =
                format!("the connector gave a {} service for a {} entry", service.version(), entry.version);
            return Err(in_context(Error::invalid_input(message)));
        }
        let mut options = self.options.clone().timeout(entry.timeout);
        if let Some(size) = entry.cache_size {
            options.cache_size = size.try_into().unwrap_or(0);
        }
        if self.hook.is_set() {
            options.hook = self.hook.clone();
        }
        Kms::with_options(&entry.name, service, options)
    }
}

/// The service of a KMS entry when there is no connector.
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
