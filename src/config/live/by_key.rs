//! Choosing the chain from each value's etcd key.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::registry::Registry;
use super::reload::Reloader;
use super::route::giving_up;
use super::router::Router;
use super::source::{Lent, Source, after};
use crate::op::{ListOp, Op};
use crate::resource::layout::{Layout, ListLocator, Locator};
use crate::transformer::{Transformer, TransformerExt, inherent_calls, list};
use crate::value::{Allowance, Context, Opened, Stored};

/// A whole config as one transformer, which finds each value's chain from its etcd key. Cheap to clone.
///
/// It is for a storage shim or a tool, which sees keys and not resources. Get one from
/// [`Registry::by_key`] or [`Reloader::by_key`].
///
/// ```
/// use k8s_enc::config::{Config, ProviderConfig, Registry, Rule};
/// use k8s_enc::resource::KubernetesLayout;
/// use k8s_enc::{Context, Key, Secret};
///
/// let provider = ProviderConfig::AesGcm(vec![Key::new("key1", Secret::generate()?)]);
/// let registry = Registry::new(Config::new([Rule::new(["secrets"], [provider])])?)?;
/// let by_key = registry.by_key(KubernetesLayout::new());
/// let write = |key| by_key.transform_to_storage(b"{}", &Context::new(key)).now();
///
/// assert!(write("/registry/secrets/default/db")?.starts_with(b"k8s:enc:aesgcm:"));
/// assert_eq!(write("/registry/pods/default/web")?, b"{}");
/// assert_eq!(write("/my-app/settings")?, b"{}");
/// assert!(write("/another-root/secrets/default/db").is_err());
/// # Ok::<(), k8s_enc::Error>(())
/// ```
///
/// Unlike a [`Chain`](crate::Chain), it refuses to write a value that has the prefix of one of the config's own keys,
/// as [`InvalidInput`](crate::ErrorKind::InvalidInput). That would be encrypted twice, as by a rewrite through a shim.
///
/// # Keys that hold no known object
///
/// The API server's [bookkeeping](crate::resource::Location::Internal) is never encrypted, even under
/// `*.*`. Any other key that the layout does not know may belong to a resource that is newer than this
/// release, or be under another root than the layout was given. The config *may cover* such a key if
/// it lists:
///
/// - a resource whose name or built-in directory is one of the key's directories;
/// - `*.group`, where the group is one of the key's directories;
/// - `*.*`, or the wildcard of a group that is or could become Kubernetes' own (it has no dot, or ends
///   in `.k8s.io`), and the key has a directory at all.
///
/// No chain is ever guessed. The key is read and written as plaintext if each rule that may cover it
/// would do the same, and so also if there is none. Otherwise the call fails with
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) and names the rule. To serve the key, give the
/// layout the right [`root`](crate::resource::KubernetesLayout::root), or teach it the
/// [`directory`](crate::resource::KubernetesLayout::directory).
///
/// # What the object says it is
///
/// A key can mislead: another server may lay its keys out otherwise, and under a root that is too short a Secret's key
/// reads as a custom resource's. So before a value is written in plaintext under an unknown key, or under one that is
/// only shaped like a custom resource's, its `apiVersion` and `kind` are held against the config. The write fails if
/// the config encrypts that built-in kind or, for any other kind, some resource of its group. A custom resource whose
/// key names its own group passes.
///
/// For such keys, [`is_identity_at`](Self::is_identity_at) is therefore false, unless the config has nothing but identity.
#[derive(Clone)]
pub struct ByKey {
    source: Source,
    locator: Arc<Locator>,
}

impl Registry {
    /// A transformer that finds each value's chain from its etcd key, by `layout`.
    ///
    /// With this crate's own layouts, passed by value, that takes no allocation.
    pub fn by_key(&self, layout: impl Layout + 'static) -> ByKey {
        ByKey { source: Source::Kept(self.clone()), locator: Arc::new(Locator::new(layout)) }
    }
}

impl Reloader {
    /// As [`Registry::by_key`], under whichever config is in force at each call. A whole list is read
    /// under the config that was in force when it was made.
    pub fn by_key(&self, layout: impl Layout + 'static) -> ByKey {
        ByKey { source: Source::Live(self.clone()), locator: Arc::new(Locator::new(layout)) }
    }
}

impl ByKey {
    /// The gRPC header that a shim should put on every reply, with the value `1`.
    ///
    /// A scan through a shim sees plaintext whatever is stored, so `EtcdStore` refuses a server that sends this.
    pub const SHIM_HEADER: &'static str = "k8s-enc-shim";

    inherent_calls!();

    #[inline(always)]
    fn with_router<T>(&self, call: impl FnOnce(Router<'_>) -> T) -> T {
        self.source.lend(|lent| call(Router { lent, locator: &self.locator }))
    }
}

impl Transformer for ByKey {
    fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.with_router(|router| router.read(stored, cx))
    }

    fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        let Some(look) = self.source.overdue_look() else {
            return self.with_router(|router| router.write(plain, cx, out));
        };
        let this = self.clone();
        after(look, move |plain, cx| this.with_router(|router| router.write(plain, cx, out)), plain, cx)
    }

    fn refresh(&self) -> Op<()> {
        match &self.source {
            Source::Kept(registry) => registry.refresh(),
            Source::Live(reloader) => reloader.refresh(),
        }
    }

    fn check_health(&self) -> Op<()> {
        self.source.registry().check_health()
    }

    fn is_identity(&self) -> bool {
        self.with_router(|router| router.is_identity())
    }

    fn is_identity_at(&self, cx: &Context<'_>) -> bool {
        self.with_router(|router| router.is_identity_at(cx))
    }

    fn seal_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        if self.source.overdue_look().is_some() {
            return giving_up(plain, |plain| {
                self.seal(plain, cx, Vec::new()).and_then(|stored| Ok(stored.into()))
            });
        }
        self.with_router(|router| router.write_bytes(plain, cx))
    }

    fn open_list<'a>(&'a self, values: Vec<(Stored<'a>, Context<'a>)>) -> ListOp<'a, Opened> {
        let (registry, locator) = (self.source.registry(), &*self.locator);
        let mut resources = ListLocator::new(locator);
        list::read(values, Allowance::DEFAULT_LIMIT, move |stored, etcd_key, cx| {
            let router = Router { lent: Lent { registry: &registry, is_kept: true }, locator };
            router.read_as(resources.resource(etcd_key), stored, cx)
        })
    }

    /// The values may be of different resources, and go fastest when those of one resource are next to each other.
    fn seal_list<'a>(&'a self, values: Vec<(&'a [u8], Context<'a>)>) -> ListOp<'a, Vec<u8>> {
        list::write(
            values,
            |values| match self.source.overdue_look() {
                None => self.with_router(|router| router.write_together(values)),
                Some(_) => Vec::new(),
            },
            |plain, cx| self.seal(plain, cx, Vec::new()),
        )
    }
}

impl fmt::Debug for ByKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ByKey").field(&self.source).field(&self.locator.layout().id()).finish()
    }
}
