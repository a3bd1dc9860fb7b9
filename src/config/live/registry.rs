//! A config's chains, by resource.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use super::settings::Settings;
use crate::chain::{Chain, Dispatch, Provider, Table};
use crate::config::file::{Config, KmsConfig, ProviderConfig};
use crate::error::{Error, ErrorKind, Result};
use crate::format::header::is_encrypted;
use crate::kms::Kms;
use crate::observe::Event;
use crate::op::{self, Op};
use crate::resource::RawResource;
use crate::support::escape::quoted;
use crate::support::random::Random;
use crate::value::Context;

/// The chain for each resource under one [`Config`]. Cheap to clone.
///
/// ```
/// use k8s_enc::Context;
/// use k8s_enc::config::{Config, Registry};
///
/// let registry = Registry::new(Config::parse(
///     "apiVersion: apiserver.config.k8s.io/v1
/// kind: EncryptionConfiguration
/// resources:
///   - resources: ['*.apps']
///     providers:
///       - aesgcm: {keys: [{name: key1, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}",
/// )?)?;
/// let cx = Context::new("/registry/deployments/default/web");
/// let stored = registry.chain("deployments.apps").transform_to_storage(b"{}", &cx).now()?;
/// assert!(stored.starts_with(b"k8s:enc:aesgcm:v1:key1:"));
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone)]
pub struct Registry(Arc<Inner>);

struct Inner {
    config: Config,
    settings: Settings,
    /// For each rule.
    providers: Vec<Vec<Provider>>,
    kms: Vec<Kms>,
    /// The same providers, for a reload to take over.
    kms_by_entry: HashMap<KmsConfig, Kms>,
    /// For each slot of the config's index. Built on first use, since joined rules can multiply.
    tables: Vec<OnceLock<Arc<Table>>>,
    identity: Arc<Table>,
    /// The config of the reloader that this belongs to, which may have replaced it.
    in_force: OnceLock<Arc<ArcSwap<Config>>>,
}

impl Registry {
    /// Builds the chains of a config that needs no KMS and no observer. For those, use a [`Loader`](super::Loader).
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if a resource's name
    /// [matches nothing](super::Loader::allow_unmatched_names), as `secret` does.
    pub fn new(config: Config) -> Result<Self> {
        Self::first(&Settings::default(), config)
    }

    /// [`Config::load`], then [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// As for those two.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Config::load(path)?)
    }

    /// Whether `value` has the prefix of a key or a KMS of any rule.
    ///
    /// Trying to open it would need a KMS, and would tell a writer whether an aescbc padding is right.
    #[inline]
    pub(super) fn has_sealed(&self, value: &[u8]) -> bool {
        is_encrypted(value) && self.0.providers.iter().flatten().any(|provider| provider.has_prefix_of(value))
    }

    /// Lends the chain for `resource`, which spares threads from sharing a reference count.
    #[inline(always)]
    pub(super) fn dispatch<'a>(&'a self, resource: impl Into<RawResource<'a>>) -> Dispatch<'a> {
        let resource = resource.into();
        let Inner { config, providers, tables, .. } = &*self.0;
        let Some(slot) = config.index().slot(resource) else {
            return self.uncovered(resource);
        };
        let rules = || &config.index().lists()[slot];
        let table = tables[slot]
            .get_or_init(|| Table::new(rules().iter().flat_map(|&rule| &providers[rule]).cloned()));
        Dispatch { table, is_covered: true, ..self.uncovered(resource) }
    }

    /// Identity, for a resource that no rule covers.
    #[inline]
    pub(super) fn uncovered<'a>(&'a self, RawResource { name, group }: RawResource<'a>) -> Dispatch<'a> {
        Dispatch { table: &self.0.identity, hook: &self.0.settings.hook, name, group, is_covered: false }
    }

    /// The config that this was built from.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The KMS providers, in the order of the file.
    pub fn kms_providers(&self) -> &[Kms] {
        &self.0.kms
    }

    /// Polls each KMS v2 plugin that is due: every 60 s, and every 10 s after a failure.
    ///
    /// Call it every second or so; it returns at once when nothing is due.
    pub fn refresh(&self) -> Op<()> {
        op::all(self.0.kms.iter().map(Kms::refresh))
    }

    /// Whether every KMS provider works. Use it for readiness, not liveness.
    pub fn check_health(&self) -> Op<()> {
        op::all(self.0.kms.iter().map(Kms::check_health))
    }

    /// Calls [`refresh`](Self::refresh) until it is dropped: `tokio::spawn(registry.run())`.
    ///
    /// Failures reach the observer and [`check_health`](Self::check_health). The runtime must have
    /// its timer enabled.
    #[cfg(feature = "tokio")]
    pub fn run(&self) -> impl Future<Output = std::convert::Infallible> + Send + use<> {
        let this = self.clone();
        super::task::repeat(move || this.refresh())
    }

    /// Builds the chains, and tells the observer that `config` is in force.
    pub(super) fn first(settings: &Settings, config: Config) -> Result<Self> {
        settings.check_names(&config)?;
        let registry = Self::build(settings, None, config)?;
        registry.announce();
        Ok(registry)
    }

    /// Builds the chains and tells no observer.
    ///
    /// KMS entries that `previous` also has keep their connection, seed and cache.
    pub(crate) fn build(settings: &Settings, previous: Option<&Self>, config: Config) -> Result<Self> {
        let (mut all_kms, mut kms_by_entry) = (Vec::new(), HashMap::new());
        let mut provider = |provider: &ProviderConfig| match (provider, provider.local()) {
            (_, Some((algorithm, keys))) => Provider::local(algorithm, keys.iter().cloned(), &Random::System),
            (ProviderConfig::Kms(entry), _) => {
                let kept = previous.and_then(|previous| previous.0.kms_by_entry.get(entry));
                let kms = kept.cloned().map_or_else(|| settings.kms(entry), Ok)?;
                all_kms.push(kms.clone());
                kms_by_entry.insert(entry.clone(), kms.clone());
                Ok(Provider::kms(kms))
            }
            _ => Ok(Provider::identity()),
        };
        let providers = config.rules().iter().map(|rule| rule.providers.iter().map(&mut provider).collect());
        Ok(Self(Arc::new(Inner {
            providers: providers.collect::<Result<_>>()?,
            kms: all_kms,
            kms_by_entry,
            tables: vec![OnceLock::new(); config.index().lists().len()],
            identity: Table::new([Provider::identity()]),
            in_force: OnceLock::new(),
            settings: settings.clone(),
            config,
        })))
    }

    /// Checks only the KMS providers that `previous` does not have.
    pub(super) fn check_new_since(&self, previous: &Self) -> Op<()> {
        let new =
            self.0.kms_by_entry.iter().filter(|(entry, _)| !previous.0.kms_by_entry.contains_key(entry));
        op::all(new.map(|(_, kms)| kms.check_health()))
    }

    /// Fails if a KMS provider has a new endpoint, which does not open what the old one seals. If the old one no longer
    /// seals, nothing can tell.
    pub(super) async fn check_moved_since(&self, previous: &Self) -> Result<()> {
        let cx = Context::new("a trial before a reload");
        for (entry, new) in &self.0.kms_by_entry {
            let has_moved = |(old, _): &(&KmsConfig, _)| {
                (old.version, &old.name) == (entry.version, &entry.name) && old.endpoint != entry.endpoint
            };
            let Some((_, old)) = previous.0.kms_by_entry.iter().find(has_moved) else { continue };
            let [old, new] = [old, new].map(|kms| Chain::new([Provider::kms(kms.clone())]));
            let Ok(sealed) = old?.transform_to_storage(b"{}", &cx).await else { continue };
            let why = match new?.transform_from_storage(sealed, &cx).await {
                Ok(opened) if opened.data == b"{}" => continue,
                Ok(_) => "it gives other data".into(),
                Err(error) => error.without_key().to_string(),
            };
            let name = quoted(&entry.name);
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                format_args!(
                    "the new endpoint of KMS {name} does not open the old one's values, so give it a name of its own: {why}"
                ),
            ));
        }
        Ok(())
    }

    /// The same config, for which each KMS is asked afresh.
    #[cfg(feature = "rotation")]
    pub(crate) fn with_empty_caches(&self) -> Result<Self> {
        Self::build(self.settings(), None, self.config().clone())
    }

    pub(super) fn announce(&self) {
        let warnings = Vec::from_iter(self.config().warnings().iter().map(ToString::to_string));
        self.0.settings.hook.emit(Event::ConfigLoaded { hash: self.config().hash(), warnings: &warnings });
    }

    /// Ties this to a reloader, whose config is in `in_force`.
    pub(super) fn follow(&self, in_force: &Arc<ArcSwap<Config>>) {
        _ = self.0.in_force.set(Arc::clone(in_force));
    }

    #[inline]
    pub(super) fn in_force(&self) -> Option<&ArcSwap<Config>> {
        self.0.in_force.get().map(Arc::as_ref)
    }

    #[cfg(feature = "compression")]
    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(self.config()).finish()
    }
}
