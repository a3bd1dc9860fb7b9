//! Providers in order.

mod best_match;
mod dispatch;
mod explain;
mod owned;
mod provider;
mod report;
#[doc(hidden)]
pub(crate) mod selector;
mod table;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use self::owned::OwnedDispatch;
pub use self::provider::Provider;
pub(crate) use self::table::Dispatch;
pub(crate) use self::table::Table;
use crate::error::{Error, Result};
use crate::observe::{Hook, Observer};
use crate::op::{ListOp, Op};
use crate::transformer::{Transformer, TransformerExt, inherent_calls};
use crate::value::{Context, Opened, Stored};

/// Providers in order: the first key writes, and any key reads. Cheap to clone.
///
/// A read tries, in order, every entry whose prefix the value has. The result is stale unless the
/// first entry served it.
///
/// Several entries can match, because names may repeat and may contain `:`. A wrong aescbc key then
/// passes the padding check once in 256 values. So an unauthenticated result that does not look like
/// a Kubernetes object gives way to a later one that is authenticated or does.
///
/// ```
/// use k8s_enc::{Chain, Context, Key, Opened, Provider, Secret};
///
/// let (old, new) = (Key::new("old", Secret::generate()?), Key::new("new", Secret::generate()?));
/// let before = Chain::new([Provider::aescbc([old.clone()])?])?;
/// let after = Chain::new([Provider::aesgcm([new])?, Provider::aescbc([old])?])?;
///
/// let cx = Context::new("/registry/secrets/default/db");
/// let stored = before.transform_to_storage(b"hello", &cx).now()?;
/// let Opened { data, stale, .. } = after.transform_from_storage(stored, &cx).now()?;
/// assert_eq!((&*data, stale), (&b"hello"[..], true));
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone)]
pub struct Chain(Form);

#[derive(Clone)]
enum Form {
    Entries(OwnedDispatch),
    /// A registry has more to do around the entries: it compresses, or may refuse a write.
    #[cfg_attr(not(feature = "config"), allow(dead_code, reason = "only a registry makes one"))]
    Managed(Arc<dyn Managed>),
}

/// A chain that a registry manages.
pub(crate) trait Managed: Transformer + fmt::Debug {
    /// As [`Chain::observed`].
    fn observed(&self, resource: &str, hook: Hook) -> Chain;
}

impl Chain {
    /// Joins providers into a chain.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if there is none.
    pub fn new(providers: impl IntoIterator<Item = Provider>) -> Result<Self> {
        let mut providers = providers.into_iter().peekable();
        providers.peek().ok_or_else(|| Error::invalid_input("a chain needs at least one provider"))?;
        Ok(Self(Form::Entries(OwnedDispatch::new(Table::new(providers)))))
    }

    #[cfg(feature = "config")]
    pub(crate) fn managed(chain: impl Managed + 'static) -> Self {
        Self(Form::Managed(Arc::new(chain)))
    }

    /// The chain of a resource that is not encrypted: [`Provider::identity`] alone.
    pub fn identity() -> Self {
        Self(Form::Entries(OwnedDispatch::new(Table::new([Provider::identity()]))))
    }

    /// Reports each read and write to `observer`, as being of `resource`.
    ///
    /// A KMS provider reports its own events, through [`kms::Options`](crate::kms::Options).
    #[must_use]
    pub fn observed(self, resource: &str, observer: Arc<dyn Observer>) -> Self {
        let hook = Hook::new(observer);
        match self.0 {
            Form::Entries(entries) => entries.dispatch().observed(resource, &hook).to_chain(),
            Form::Managed(managed) => managed.observed(resource, hook),
        }
    }

    inherent_calls!();

    fn inner(&self) -> &dyn Transformer {
        match &self.0 {
            Form::Entries(entries) => entries,
            Form::Managed(managed) => &**managed,
        }
    }
}

impl Dispatch<'_> {
    pub(crate) fn to_chain(self) -> Chain {
        Chain(Form::Entries(self.keep()))
    }
}

impl Transformer for Chain {
    #[inline]
    fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        match &self.0 {
            Form::Entries(entries) => entries.open(stored, cx),
            Form::Managed(managed) => managed.open(stored, cx),
        }
    }

    #[inline]
    fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.inner().seal(plain, cx, out)
    }

    fn refresh(&self) -> Op<()> {
        self.inner().refresh()
    }

    fn check_health(&self) -> Op<()> {
        self.inner().check_health()
    }

    fn is_identity(&self) -> bool {
        self.inner().is_identity()
    }

    fn seal_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.inner().seal_bytes(plain, cx)
    }

    fn open_list<'a>(&'a self, values: Vec<(Stored<'a>, Context<'a>)>) -> ListOp<'a, Opened> {
        self.inner().open_list(values)
    }

    fn seal_list<'a>(&'a self, values: Vec<(&'a [u8], Context<'a>)>) -> ListOp<'a, Vec<u8>> {
        self.inner().seal_list(values)
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inner: &dyn fmt::Debug = match &self.0 {
            Form::Entries(entries) => entries,
            Form::Managed(managed) => managed,
        };
        f.debug_tuple("Chain").field(inner).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::selector::{Matches, Selector};

    fn bytes(max_len: usize) -> impl Strategy<Value = Vec<u8>> {
        vec(prop::sample::select(&b"a:\0\xff"[..]), 0..=max_len)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_selector_agrees_with_an_ordered_scan(prefixes in vec(bytes(5), 0..40), value in bytes(7)) {
            let selector = Selector::new(prefixes.iter().map(|prefix| &prefix[..]).zip(0..));
            let scan: Vec<_> = (0..prefixes.len()).filter(|&i| value.starts_with(&prefixes[i])).collect();
            let expected = match scan[..] {
                [] => Matches::None,
                [only] => Matches::One(only),
                _ => Matches::Many(scan),
            };
            prop_assert_eq!(selector.select(&value), expected);
        }
    }
}
