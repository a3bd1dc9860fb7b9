//! The bytes that go into a read, and those that come out.

mod context;
mod plaintext;
mod stored;
mod window;

use std::fmt;

pub use self::context::{Context, ContextBuf};
pub use self::plaintext::Plaintext;
pub use self::stored::Stored;

/// The longest stored value, prefix included, that a [`Chain`](crate::Chain) reads or writes: 64 MiB.
pub const MAX_VALUE_LEN: usize = 64 << 20;

/// One item of a list to write: the plaintext, and the etcd key that it is for.
pub(crate) type Unsealed<'a> = (&'a [u8], Context<'a>);

/// The result of a read.
#[derive(Clone)]
#[non_exhaustive]
pub struct Opened {
    /// The plaintext.
    pub data: Plaintext,
    /// Whether a write would now use another key or format, so that the value should be rewritten.
    pub stale: bool,
    /// Whether a MAC vouches for `data`. False for identity and aescbc.
    pub authenticated: bool,
    /// Whether an earlier entry gave garbage without failing. kube-apiserver would stop at that.
    #[cfg_attr(not(feature = "rotation"), allow(dead_code, reason = "only the jobs of a rotation ask"))]
    pub(crate) is_shadowed: bool,
}

impl fmt::Debug for Opened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { data, stale, authenticated, .. } = self;
        f.debug_struct("Opened")
            .field("data", data)
            .field("stale", stale)
            .field("authenticated", authenticated)
            .finish()
    }
}

impl Opened {
    /// A result that is neither stale nor authenticated. Set those fields if it is.
    pub fn new(data: impl Into<Plaintext>) -> Self {
        Self::of(data.into(), false, false)
    }

    #[inline]
    pub(crate) fn of(data: Plaintext, stale: bool, authenticated: bool) -> Self {
        Self { data, stale, authenticated, is_shadowed: false }
    }

    #[inline]
    pub(crate) fn authenticated(data: Plaintext, stale: bool) -> Self {
        Self::of(data, stale, true)
    }
}
