//! What a value is bound to.

use std::fmt;

use crate::support::escape::quoted;

/// The full etcd key of a value, such as `/registry/secrets/default/db`.
///
/// aesgcm and KMS authenticate it, so a value opens only under the key that it was written for.
/// There is no `From` or `Default`, so that data and key cannot be swapped by accident.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    key: &'a [u8],
}

impl<'a> Context<'a> {
    /// The context of the value at `etcd_key`.
    pub fn new(etcd_key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: etcd_key.as_ref() }
    }

    /// The etcd key.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&quoted(self.key)).finish()
    }
}
