//! The transformer that compresses before another one encrypts.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::framer::Framer;
use super::policy::{Policies, Policy};
use crate::observe::{Hook, Observer};
use crate::op::{ListOp, Op};
use crate::resource::layout::Locator;
use crate::resource::{Location, Resource};
use crate::transformer::{Transformer, TransformerExt, inherent_calls, list};
use crate::value::{Allowance, Context, Opened, Stored};

/// Any transformer, with the compression that a Kubernetes 1.38 server puts before it.
///
/// A write frames the values that the [`Policy`] selects, and any value that starts with a 0 byte. A read opens every
/// frame, whatever the policy. Its result is stale if the inner transformer's is, or if a write would now add or
/// drop the frame. A value with no frame is not copied.
///
/// Beside the inner transformer's failures, a frame can be a [`DamagedFrame`](crate::ErrorKind::DamagedFrame)
/// or a [`MalformedFrame`](crate::ErrorKind::MalformedFrame), or have an
/// [`UnknownCompression`](crate::ErrorKind::UnknownCompression). If the inner transformer compresses too, each
/// write fails as [`InvalidInput`](crate::ErrorKind::InvalidInput).
///
/// The chains of a config need no wrapper: see [`Loader::compression`](crate::config::Loader::compression).
#[derive(Clone)]
pub struct Compressed<T> {
    inner: T,
    selection: Selection,
    hook: Hook,
    list_limit: usize,
}

#[derive(Clone)]
enum Selection {
    One { name: Arc<str>, group: Arc<str>, policy: Policy },
    ByKey { policies: Arc<Policies>, locator: Arc<Locator> },
}

impl<T: Transformer> Compressed<T> {
    /// Wraps `inner`, which serves `resource`. The name is only told to an [observer](Self::observer).
    ///
    /// **A compressed value's length tells something of its content, even when it is encrypted.** So think twice
    /// before you give Secrets another policy than [`Policy::NONE`].
    pub fn new(inner: T, resource: &str, policy: Policy) -> Self {
        let Resource { name, group } = Resource::parse(resource);
        Self::of(inner, Selection::One { name: name.into(), group: group.into(), policy })
    }

    pub(crate) fn by_key(inner: T, policies: Arc<Policies>, locator: Locator) -> Self {
        Self::of(inner, Selection::ByKey { policies, locator: Arc::new(locator) })
    }

    fn of(inner: T, selection: Selection) -> Self {
        Self { inner, selection, hook: Hook::default(), list_limit: Allowance::DEFAULT_LIMIT }
    }

    /// Reports this layer's reads and writes to `observer`. The inner transformer has an observer of its own.
    #[must_use]
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.hook = Hook::new(observer);
        self
    }

    /// The most bytes that the frames of one list may inflate to, together. The default is 512 MiB.
    ///
    /// A frame can be a thousandth of its value's length, so the size of a list says little of what it needs.
    /// One that would take its list past the limit fails as [`InvalidInput`](crate::ErrorKind::InvalidInput), before
    /// anything is allocated for it.
    #[must_use]
    pub fn list_limit(mut self, bytes: usize) -> Self {
        self.list_limit = bytes;
        self
    }

    inherent_calls!();

    /// Lends the framer for a key, or `None` if the key may be another program's.
    #[inline]
    fn with_framer<R>(&self, cx: &Context<'_>, call: impl FnOnce(Option<Framer<'_>>) -> R) -> R {
        let location;
        let (policy, resource) = match &self.selection {
            Selection::One { name, group, policy } => (Some(*policy), Resource { name, group }.into()),
            Selection::ByKey { policies, locator } => match locator.resource(cx.key()) {
                Some((resource, _)) => (Some(policies.of(resource)), resource),
                None => {
                    location = locator.locate(cx.key());
                    let resource =
                        if let Location::Object(object) = &location { &object.resource } else { "" };
                    (policies.at(&location), Resource::parse(resource).into())
                }
            },
        };
        call(policy.map(|policy| Framer { policy, hook: &self.hook, resource }))
    }
}

impl<T: Transformer> Transformer for Compressed<T> {
    #[inline]
    fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let mut op = self.inner.open(stored, cx);
        self.with_framer(cx, |framer| framer.iter().for_each(|framer| framer.read(&mut op, cx)));
        op
    }

    #[inline]
    fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.with_framer(cx, |framer| match framer {
            Some(framer) => framer.write(plain, cx, |plain, cx| self.inner.seal(plain, cx, out)),
            None => self.inner.seal(plain, cx, out),
        })
    }

    fn refresh(&self) -> Op<()> {
        self.inner.refresh()
    }

    fn check_health(&self) -> Op<()> {
        self.inner.check_health()
    }

    fn seal_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.with_framer(cx, |framer| match framer {
            Some(framer) => framer.write_bytes(plain, cx, |plain, cx| self.inner.seal_bytes(plain, cx)),
            None => self.inner.seal_bytes(plain, cx),
        })
    }

    fn open_list<'a>(&'a self, values: Vec<(Stored<'a>, Context<'a>)>) -> ListOp<'a, Opened> {
        list::read(values, self.list_limit, |stored, _, cx| self.open(stored, cx))
    }
}

impl<T: fmt::Debug> fmt::Debug for Compressed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Compressed").field(&self.inner).finish()
    }
}
