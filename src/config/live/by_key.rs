//! Choosing the chain from each value's etcd key.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::registry::Registry;
use super::reload::Reloader;
use super::route::Router;
use crate::chain::list;
use crate::op::{ListOp, Op};
use crate::resource::layout::{Layout, Locator};
use crate::transformer::Transformer;
use crate::value::{Context, Opened, Stored};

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
/// A root that is too short can also make a built-in resource look like a custom one: under the root
/// `/`, `/kubernetes.io/secrets/default/db` reads as `secrets.kubernetes.io`. Such a key is not written
/// in plaintext either, if the config encrypts the built-in resource. **Under a longer root that cannot
/// be told**, since real custom resources look the same. So if the server's prefix is
/// `/registry/example.com` and the layout's root is `/registry`, Secrets are stored in plaintext.
#[derive(Clone)]
pub struct ByKey {
    source: Source,
    locator: Arc<Locator>,
}

#[derive(Clone, Debug)]
enum Source {
    Fixed(Registry),
    Live(Reloader),
}

impl Registry {
    /// A transformer that finds each value's chain from its etcd key, by `layout`.
    ///
    /// With this crate's own layouts, passed by value, that takes no allocation.
    pub fn by_key(&self, layout: impl Layout + 'static) -> ByKey {
        ByKey { source: Source::Fixed(self.clone()), locator: Arc::new(Locator::new(layout)) }
    }
}

impl Reloader {
    /// As [`Registry::by_key`], under whichever config is in force at each call. A whole list is served
    /// by the config that was in force when it was made.
    pub fn by_key(&self, layout: impl Layout + 'static) -> ByKey {
        ByKey { source: Source::Live(self.clone()), locator: Arc::new(Locator::new(layout)) }
    }
}

impl ByKey {
    /// The gRPC header that a shim should put on every reply, with the value `1`.
    ///
    /// A scan through a shim sees plaintext whatever is stored, so `EtcdStore` refuses a server that sends this.
    pub const SHIM_HEADER: &'static str = "k8s-enc-shim";

    /// As [`Chain::is_identity`](crate::Chain::is_identity), for the chain of this etcd key.
    ///
    /// It is false for an unknown key that a rule with any other provider may cover. A reload can change the
    /// answer, so do not keep it.
    pub fn is_identity(&self, key: impl AsRef<[u8]>) -> bool {
        self.with_router(|router| router.is_identity(key.as_ref()))
    }

    /// As [`Chain::transform_from_storage`](crate::Chain::transform_from_storage).
    #[inline]
    pub fn transform_from_storage<'a>(&self, stored: impl Into<Stored<'a>>, cx: &Context<'_>) -> Op<Opened> {
        Transformer::transform_from_storage(self, stored.into(), cx)
    }

    /// As [`Chain::transform_to_storage`](crate::Chain::transform_to_storage).
    #[inline]
    pub fn transform_to_storage(&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>> {
        self.append_to_storage(plain, cx, Vec::new())
    }

    /// As [`Chain::transform_bytes_to_storage`](crate::Chain::transform_bytes_to_storage).
    pub fn transform_bytes_to_storage(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.with_router(|router| router.write_bytes(plain, cx))
    }

    /// As [`Chain::transform_list_from_storage`](crate::Chain::transform_list_from_storage). The values
    /// may be of different resources.
    pub fn transform_list_from_storage<'a>(
        &self,
        values: impl IntoIterator<Item = (impl Into<Stored<'a>>, Context<'a>)>,
    ) -> ListOp<'a, Opened> {
        let this = self.fixed();
        list::read(values, move |stored, cx| this.transform_from_storage(stored, cx))
    }

    /// As [`Chain::transform_list_to_storage`](crate::Chain::transform_list_to_storage). The values may
    /// be of different resources, and go fastest when those of one resource are next to each other.
    pub fn transform_list_to_storage<'a, P: AsRef<[u8]> + ?Sized + 'a>(
        &self,
        values: impl IntoIterator<Item = (&'a P, Context<'a>)>,
    ) -> ListOp<'a, Vec<u8>> {
        let this = self.fixed();
        list::write(values, move |values, steps| {
            this.with_router(|router| router.write_together(values, steps))
        })
    }

    /// A copy that stays with the config now in force.
    fn fixed(&self) -> Self {
        let registry = self.with_router(|router| router.registry.clone());
        Self { source: Source::Fixed(registry), locator: Arc::clone(&self.locator) }
    }

    #[inline(always)]
    fn with_router<T>(&self, call: impl FnOnce(Router<'_>) -> T) -> T {
        let lent;
        let registry = match &self.source {
            Source::Fixed(registry) => registry,
            Source::Live(reloader) => {
                lent = reloader.0.current.load();
                &**lent
            }
        };
        call(Router { registry, locator: &self.locator })
    }
}

impl Transformer for ByKey {
    fn transform_from_storage(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.with_router(|router| router.read(stored, cx))
    }

    fn append_to_storage(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.with_router(|router| router.write(plain, cx, out))
    }

    fn refresh(&self) -> Op<()> {
        match &self.source {
            Source::Fixed(registry) => registry.refresh(),
            Source::Live(reloader) => reloader.refresh(),
        }
    }

    fn check_health(&self) -> Op<()> {
        self.with_router(|router| router.registry.check_health())
    }
}

impl fmt::Debug for ByKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ByKey").field(&self.source).field(&self.locator.layout().id()).finish()
    }
}
