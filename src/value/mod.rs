//! The bytes that go into a read, and those that come out.

mod allowance;
mod context;
mod plaintext;
mod stored;
mod window;

pub(crate) use self::allowance::Allowance;
pub(crate) use self::context::Caller;
pub use self::context::Context;
pub use self::plaintext::Plaintext;
pub use self::stored::Stored;

/// The longest stored value, prefix included, that a [`Chain`](crate::Chain) reads or writes: 64 MiB.
pub const MAX_VALUE_LEN: usize = 64 << 20;

/// One item of a list to write: the plaintext, and the etcd key that it is for.
pub(crate) type Unsealed<'a> = (&'a [u8], Context<'a>);

/// The result of a read.
#[derive(Clone, Debug)]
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

impl Opened {
    /// A result that is neither stale nor authenticated. Set those fields if it is.
    pub fn new(data: impl Into<Plaintext>) -> Self {
        Self::of(data.into(), false, false)
    }

    /// The plaintext and whether it is stale, which is what Go's `TransformFromStorage` returns.
    pub fn into_parts(self) -> (Plaintext, bool) {
        (self.data, self.stale)
    }

    #[inline]
    pub(crate) fn of(data: Plaintext, stale: bool, authenticated: bool) -> Self {
        Self { data, stale, authenticated, is_shadowed: false }
    }
}
