//! Providers in order.

mod best_match;
mod dispatch;
mod explain;
pub(crate) mod list;
mod provider;
mod report;
#[doc(hidden)]
pub(crate) mod selector;
mod table;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

pub use self::provider::Provider;
pub(crate) use self::table::Dispatch;
use self::table::Table;
use crate::error::{Error, Result};
use crate::observe::{Hook, Observer};
use crate::op::{self, ListOp, Op};
use crate::transformer::Transformer;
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
pub struct Chain {
    table: Arc<Table>,
    hook: Hook,
    /// It is kept only if something may name it.
    resource: Option<Arc<str>>,
    is_covered: bool,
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
        Ok(Self::of(providers))
    }

    /// There must be at least one provider.
    pub(crate) fn of(providers: impl IntoIterator<Item = Provider>) -> Self {
        let entries = providers.into_iter().flat_map(|provider| provider.entries).collect();
        Self { table: Arc::new(Table::new(entries)), hook: Hook::default(), resource: None, is_covered: true }
    }

    /// The chain of a resource that is not encrypted: [`Provider::identity`] alone.
    pub fn identity() -> Self {
        Self::of([Provider::identity()])
    }

    /// Whether it has no provider but identity, so that it changes no value and a host may skip it.
    ///
    /// A chain that writes plaintext and still has a key to read with is not that. A host that skips the chain
    /// also skips its refusal of values that start `k8s:enc:`.
    pub fn is_identity(&self) -> bool {
        self.dispatch().is_identity()
    }

    /// Reports each read and write to `observer`, as being of `resource`.
    ///
    /// A KMS provider reports its own events, through [`kms::Options`](crate::kms::Options).
    #[must_use]
    pub fn observed(self, resource: &str, observer: Arc<dyn Observer>) -> Self {
        Self { hook: Hook::new(observer), resource: Some(resource.into()), is_covered: true, ..self }
    }

    /// Opens a stored value: a `&[u8]`, or a `Vec<u8>`, `Bytes` or `BytesMut` to open in place.
    ///
    /// [`Transformer::transform_from_storage`] lists the failures. A value over
    /// [`MAX_VALUE_LEN`](crate::MAX_VALUE_LEN) is [`InvalidInput`](crate::ErrorKind::InvalidInput).
    #[inline]
    pub fn transform_from_storage<'a>(&self, stored: impl Into<Stored<'a>>, cx: &Context<'_>) -> Op<Opened> {
        self.dispatch().read(stored.into(), cx)
    }

    /// Encrypts `plain` with the first key, giving the bytes to store.
    ///
    /// Fails with [`InvalidInput`](crate::ErrorKind::InvalidInput) if they could not be read back:
    /// they would be over [`MAX_VALUE_LEN`](crate::MAX_VALUE_LEN), or identity was given data that
    /// starts `k8s:enc:`. A KMS can be [`Unavailable`](crate::ErrorKind::Unavailable), or have
    /// [`Rejected`](crate::ErrorKind::Rejected) the call.
    #[inline]
    pub fn transform_to_storage(&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>> {
        self.dispatch().write(plain, cx, Vec::new())
    }

    /// Like [`transform_to_storage`](Self::transform_to_storage), but identity gives `plain` itself
    /// back, with no copy. Otherwise `plain` is wiped, unless others share it.
    pub fn transform_bytes_to_storage(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.dispatch().write_bytes(plain, cx)
    }

    /// Opens each of `values`, and gives one result for each, in order. See [`ListOp`].
    pub fn transform_list_from_storage<'a>(
        &self,
        values: impl IntoIterator<Item = (impl Into<Stored<'a>>, Context<'a>)>,
    ) -> ListOp<'a, Opened> {
        let this = self.clone();
        list::read(values, move |stored, cx| this.dispatch().read(stored, cx))
    }

    /// Encrypts each of `values`, and gives one result for each, in order. See [`ListOp`].
    ///
    /// This is faster than a loop: many nonces are drawn in one system call, and aescbc encrypts
    /// several values side by side.
    pub fn transform_list_to_storage<'a, P: AsRef<[u8]> + ?Sized + 'a>(
        &self,
        values: impl IntoIterator<Item = (&'a P, Context<'a>)>,
    ) -> ListOp<'a, Vec<u8>> {
        let this = self.clone();
        list::write(values, move |values, steps| this.dispatch().write_together(values, steps))
    }

    /// This chain's entries, as a registry lends them for the resource `name` in `group`.
    #[cfg(feature = "config")]
    #[inline]
    pub(crate) fn lend<'a>(
        &'a self,
        hook: &'a Hook,
        name: &'a [u8],
        group: &'a [u8],
        is_covered: bool,
    ) -> Dispatch<'a> {
        Dispatch { table: &self.table, hook, name, group, is_covered }
    }

    #[inline]
    fn dispatch(&self) -> Dispatch<'_> {
        let name = self.resource.as_deref().unwrap_or_default().as_bytes();
        Dispatch { table: &self.table, hook: &self.hook, name, group: b"", is_covered: self.is_covered }
    }
}

impl Dispatch<'_> {
    pub(crate) fn to_chain(self) -> Chain {
        let resource = (self.hook.is_set() || !self.is_covered).then(|| self.resource().into());
        Chain {
            table: Arc::clone(self.table),
            hook: self.hook.clone(),
            resource,
            is_covered: self.is_covered,
        }
    }
}

impl Transformer for Chain {
    fn transform_from_storage(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.dispatch().read(stored, cx)
    }

    fn append_to_storage(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.dispatch().write(plain, cx, out)
    }

    fn refresh(&self) -> Op<()> {
        op::all(self.table.entries.iter().map(|entry| entry.refresh()))
    }

    fn check_health(&self) -> Op<()> {
        op::all(self.table.entries.iter().map(|entry| entry.check_health()))
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Chain").field(&self.table.entries).finish()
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
