//! What an operation waits for. A list counts its calls by that, and gives up on a provider that is down.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZero;

/// The default says that nothing is known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// Operations that have the same number here go to one provider.
    pub(super) provider: Option<NonZero<usize>>,
    /// Operations that have the same number here wait for one call, and so count as one.
    pub(super) shared_call: Option<NonZero<u64>>,
}

impl Needs {
    /// A call of its own to `provider`, which is known by its address.
    pub(crate) fn call_to<P>(provider: &P) -> Self {
        Self { provider: NonZero::new(std::ptr::from_ref(provider).addr()), shared_call: None }
    }

    /// The same, but one call serves all who ask this provider for `key`.
    pub(crate) fn shared_for(self, key: &[u8]) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((self.provider, key));
        Self { shared_call: NonZero::new(hash), ..self }
    }
}
