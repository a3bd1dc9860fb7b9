//! The transformer that compresses before another one encrypts.

use std::fmt;
use std::sync::Arc;

use super::framer::{Allowance, Framer, Selection};
use super::policy::{Policies, Policy};
use crate::chain::list;
use crate::observe::{Hook, Observer};
use crate::op::{ListOp, Needs, Op, Step};
use crate::resource::layout::Locator;
use crate::transformer::Transformer;
use crate::value::{Context, Opened, Stored};

const DEFAULT_LIST_LIMIT: usize = 512 << 20;

/// Any transformer, with the compression that a Kubernetes 1.38 server puts before it.
///
/// A write frames the values that the [`Policy`] selects, and any value that starts with a 0 byte. A read opens every
/// frame, whatever the policy. Its result is stale if the inner transformer's is, or if a write would now add or
/// drop the frame. A value with no frame is not copied.
///
/// Wrap a [`LiveChain`](crate::config::LiveChain) to follow a reloader. To find the policy by etcd key, use
/// [`CompressionConfig::wrap_by_key`](crate::config::CompressionConfig::wrap_by_key).
#[derive(Clone)]
pub struct Compressed<T> {
    inner: T,
    framer: Framer,
    list_limit: usize,
}

impl<T: Transformer> Compressed<T> {
    /// Wraps `inner`, which serves `resource`. The name is only told to an [observer](Self::observer).
    ///
    /// **A compressed value's length tells something of its content, even when it is encrypted.** So think twice
    /// before you give Secrets another policy than [`Policy::NONE`].
    pub fn new(inner: T, resource: &str, policy: Policy) -> Self {
        Self::of(inner, Selection::One { resource: resource.into(), policy })
    }

    pub(crate) fn by_key(inner: T, policies: Arc<Policies>, locator: Locator) -> Self {
        Self::of(inner, Selection::ByKey { policies, locator: Arc::new(locator) })
    }

    fn of(inner: T, selection: Selection) -> Self {
        Self { inner, framer: Framer { selection, hook: Hook::default() }, list_limit: DEFAULT_LIST_LIMIT }
    }

    /// Reports this layer's reads and writes to `observer`. The inner transformer has an observer of its own.
    #[must_use]
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.framer.hook = Hook::new(observer);
        self
    }

    /// The most bytes that the frames of one list may inflate to, together. The default is 512 MiB.
    ///
    /// A frame can be a thousandth of its value's length, so the size of a list says little of what it needs.
    #[must_use]
    pub fn list_limit(mut self, bytes: usize) -> Self {
        self.list_limit = bytes;
        self
    }

    /// Opens a stored value with the inner transformer, and then its frame.
    ///
    /// Beside the inner transformer's failures, a frame can be a [`DamagedFrame`](crate::ErrorKind::DamagedFrame)
    /// or a [`MalformedFrame`](crate::ErrorKind::MalformedFrame), or have an
    /// [`UnknownCompression`](crate::ErrorKind::UnknownCompression).
    #[inline]
    pub fn transform_from_storage<'a>(&self, stored: impl Into<Stored<'a>>, cx: &Context<'_>) -> Op<Opened> {
        self.read(stored.into(), cx, None)
    }

    /// Frames `plain` if it needs that, and has the inner transformer encrypt it.
    #[inline]
    pub fn transform_to_storage(&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>> {
        self.append_to_storage(plain, cx, Vec::new())
    }

    /// Opens each of `values`, and gives one result for each, in order. See [`ListOp`].
    ///
    /// A frame that would take the list past its [limit](Self::list_limit) fails as
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), before anything is allocated for it. The inner transformer
    /// gets the values one by one, so a reload can come between two of them.
    pub fn transform_list_from_storage<'a>(
        &'a self,
        values: impl IntoIterator<Item = (impl Into<Stored<'a>>, Context<'a>)>,
    ) -> ListOp<'a, Opened> {
        let allowance = Arc::new(Allowance::new(self.list_limit));
        list::read(values, move |stored, cx| self.read(stored, cx, Some(&allowance)))
    }

    /// Writes each of `values`, and gives one result for each, in order. See [`ListOp`].
    pub fn transform_list_to_storage<'a, P: AsRef<[u8]> + ?Sized + 'a>(
        &'a self,
        values: impl IntoIterator<Item = (&'a P, Context<'a>)>,
    ) -> ListOp<'a, Vec<u8>> {
        let values: Vec<_> = values.into_iter().map(|(plain, cx)| (plain.as_ref(), cx)).collect();
        let mut values = values.into_iter();
        ListOp::new(values.len(), move |_| {
            let (plain, cx) = values.next()?;
            Some(Step {
                op: self.transform_to_storage(plain, &cx),
                len: plain.len(),
                needs: Needs::default(),
            })
        })
    }

    #[inline]
    fn read(&self, stored: Stored<'_>, cx: &Context<'_>, allowance: Option<&Arc<Allowance>>) -> Op<Opened> {
        let mut op = self.inner.transform_from_storage(stored, cx);
        let Some(opened) = op.success_mut() else {
            return self.unframe_later(op, cx, allowance);
        };
        if let Err(error) = self.framer.unframe(opened, cx, allowance.map(Arc::as_ref)) {
            op = Op::ready(Err(error));
        }
        op
    }

    #[inline(never)]
    fn unframe_later(
        &self,
        op: Op<Opened>,
        cx: &Context<'_>,
        allowance: Option<&Arc<Allowance>>,
    ) -> Op<Opened> {
        let (framer, etcd_key, allowance) = (self.framer.clone(), cx.key().to_vec(), allowance.cloned());
        op.and_then(move |mut opened| {
            framer.unframe(&mut opened, &Context::new(&etcd_key), allowance.as_deref()).map(|()| opened)
        })
    }
}

impl<T: Transformer> Transformer for Compressed<T> {
    fn transform_from_storage(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.read(stored, cx, None)
    }

    #[inline]
    fn append_to_storage(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.inner.append_to_storage(self.framer.frame(plain, cx).as_deref().unwrap_or(plain), cx, out)
    }

    fn refresh(&self) -> Op<()> {
        self.inner.refresh()
    }

    fn check_health(&self) -> Op<()> {
        self.inner.check_health()
    }
}

impl<T: fmt::Debug> fmt::Debug for Compressed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Compressed").field(&self.inner).finish()
    }
}
