//! What a value is bound to.

use std::fmt;

use super::allowance::Allowance;
use crate::support::escape::quoted;

/// The full etcd key of a value, such as `/registry/secrets/default/db`.
///
/// aesgcm and KMS authenticate it, so a value opens only under the key that it was written for.
/// There is no `From` or `Default`, so that data and key cannot be swapped by accident.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    key: &'a [u8],
    #[cfg_attr(not(feature = "config"), expect(dead_code, reason = "only a config's layers ask"))]
    pub(crate) caller: Caller<'a>,
}

/// What an outer layer tells an inner one. It travels with the context, so that no wrapper between them loses it.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "compression"), allow(dead_code, reason = "only that layer asks or tells"))]
pub(crate) enum Caller<'a> {
    Host,
    /// A list is reading, whose frames share this allowance.
    List(&'a Allowance),
    /// A compression layer is writing a value that needs no frame.
    Compression,
    /// A compression layer is writing the frame of this value.
    Frame(&'a &'a [u8]),
}

impl<'a> Context<'a> {
    /// The context of the value at `etcd_key`.
    pub fn new(etcd_key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: etcd_key.as_ref(), caller: Caller::Host }
    }

    /// The etcd key.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    #[inline]
    pub(crate) fn called_by(self, caller: Caller<'a>) -> Self {
        Self { caller, ..self }
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&quoted(self.key)).finish()
    }
}
