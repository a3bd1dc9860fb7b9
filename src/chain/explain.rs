//! Wording a failed read so that it leads to the fix.

use super::table::Dispatch;
use crate::error::{Error, ErrorKind};
use crate::format::header::{ENCRYPTED, Header};
use crate::support::escape::quoted;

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
        let why = match &*self.resource() {
            _ if self.is_covered => {
                return error(format!("it was written with {header}, which is not configured")).with_hint(
                    "the provider and the name must both match, in the rule that covers this value's resource",
                );
            }
            "" => "this etcd key".into(),
            resource => format!("the resource {}", quoted(resource)),
        };
        error(format!("it was written with {header}, but no rule of the config covers {why}"))
    }
}

fn without_prefix(stored: &[u8]) -> String {
    match Header::printed_form(stored) {
        Some(form) => format!("it does not start {ENCRYPTED:?}, but {form}"),
        None => "it is not encrypted, and the identity provider is not configured".into(),
    }
}
