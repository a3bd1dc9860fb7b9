//! A config's chains, by resource.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::settings::Settings;
use crate::chain::{Chain, Dispatch, Provider};
use crate::config::file::{Config, KmsConfig, ProviderConfig};
use crate::error::Result;
use crate::format::header::is_encrypted;
use crate::kms::Kms;
use crate::observe::Event;
use crate::op::{self, Op};
use crate::resource::{RawResource, Resource};
use crate::support::random::Random;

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
    chains: Vec<OnceLock<Chain>>,
    identity: Chain,
}

impl Registry {
    /// Builds the chains of a config that needs no KMS and no observer. For those, use a [`Loader`](super::Loader).
    ///
    /// # Errors
    ///
    /// Only if a cipher's library cannot set a key up, as when memory runs out.
    pub fn new(config: Config) -> Result<Self> {
        Self::first(&Settings::default(), config)
    }

    /// [`Config::load`], then [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// As for [`Config::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Config::load(path)?)
    }

    /// The chain for `resource`, such as `secrets` or `deployments.apps`.
    ///
    /// The exact name counts first, then `*.group`, then `*.*`. **A resource that nothing covers
    /// gets identity**, as in kube-apiserver, and so does a misspelt one. [`find_chain`](Self::find_chain) tells.
    pub fn chain(&self, resource: &str) -> Chain {
        self.dispatch(Resource::parse(resource)).to_chain()
    }

    /// Like [`chain`](Self::chain), for a group and a resource that you hold apart. The core group is
    /// empty: `chain_in("", "secrets")`, `chain_in("apps", "deployments")`.
    pub fn chain_in(&self, group: &str, resource: &str) -> Chain {
        self.dispatch(Resource { name: resource, group }).to_chain()
    }

    /// Like [`chain`](Self::chain), but `None` if no rule covers `resource`.
    ///
    /// Use it for a resource that has to be encrypted. A wildcard covers a misspelt name too.
    pub fn find_chain(&self, resource: &str) -> Option<Chain> {
        self.config().index().slot(Resource::parse(resource).into()).map(|_| self.chain(resource))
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
        let Inner { config, providers, chains, .. } = &*self.0;
        let Some(slot) = config.index().slot(resource) else {
            return self.uncovered(resource);
        };
        let rules = || &config.index().lists()[slot];
        let chain = chains[slot]
            .get_or_init(|| Chain::of(rules().iter().flat_map(|&rule| &providers[rule]).cloned()));
        chain.lend(&self.0.settings.hook, resource.name, resource.group, true)
    }

    /// Identity, for a resource that no rule covers.
    #[inline]
    pub(super) fn uncovered<'a>(&'a self, resource: RawResource<'a>) -> Dispatch<'a> {
        self.0.identity.lend(&self.0.settings.hook, resource.name, resource.group, false)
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
            chains: vec![OnceLock::new(); config.index().lists().len()],
            identity: Chain::identity(),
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

    pub(super) fn announce(&self) {
        self.0.settings.hook.emit(Event::ConfigLoaded { hash: self.config().hash() });
    }

    #[cfg(feature = "rotation")]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(self.config()).finish()
    }
}
