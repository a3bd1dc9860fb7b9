//! Wording a failed read so that it leads to the fix.

use super::provider::Entry;
use super::view::Dispatch;
use crate::error::{Error, ErrorKind};
use crate::format::header::{ENCRYPTED, Header};
use crate::op::Op;
use crate::support::escape::quoted;
use crate::value::Opened;

const SAME_ETCD_KEY: &str = "this provider also checks the etcd key, which must be exactly the one that the \
                             value was written under, with its prefix such as /registry";

impl Dispatch<'_> {
    /// Why no entry takes `stored`.
    #[cold]
    pub(super) fn unknown_key(&self, stored: &[u8]) -> Error {
        let error = |message: String| Error::new(ErrorKind::UnknownKey, message);
        let header = match Header::parse(stored) {
            Ok(header) if header.is_encrypted() => header,
            Ok(_) => return error(without_prefix(stored)),
            Err(malformed) => return error(malformed.to_string()),
        };
        // Only a resource that no rule covers has an audience that hears of no success.
        match self.audience.filter(|audience| !audience.hears_success).map(|audience| audience.resource()) {
            Some(resource) if resource.is_empty() => {
                error(format!("it was written with {header}, but no rule of the config covers this etcd key"))
            }
            Some(resource) => error(format!(
                "it was written with {header}, but no rule of the config covers the resource {}",
                quoted(&*resource)
            )),
            None => error(format!("it was written with {header}, which is not configured")).with_hint(
                "the provider and the name must both match, in the rule that covers this value's resource",
            ),
        }
    }
}

fn without_prefix(stored: &[u8]) -> String {
    match Header::printed_form(stored) {
        Some(form) => format!("it does not start {ENCRYPTED:?}, but {form}"),
        None => "it is not encrypted, and the identity provider is not configured".into(),
    }
}

/// Adds a hint if `entry` checks the etcd key and fails to decrypt.
#[cold]
#[inline(never)]
pub(super) fn failure(op: Op<Opened>, entry: &Entry) -> Op<Opened> {
    if !entry.checks_etcd_key() {
        return op;
    }
    let explain = |error: Error| {
        if error.kind() == ErrorKind::Undecryptable { error.with_hint(SAME_ETCD_KEY) } else { error }
    };
    op.then(move |result| result.map_err(explain))
}
