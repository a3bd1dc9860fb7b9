//! Wording a failed read so that it leads to the fix.

use super::provider::Entry;
use super::view::Dispatch;
use crate::error::{Error, ErrorKind};
use crate::format::ending::{Body, Ending, Sign};
use crate::format::header::{ENCRYPTED, Header};
use crate::format::printed;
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
    match printed::recognise(stored) {
        Some(form) => format!("it does not start {ENCRYPTED:?}, but {form}"),
        None => "it is not encrypted, and the identity provider is not configured".into(),
    }
}

/// Adds what a value's `ending` suggests, if `entry` fails to decrypt it.
#[cold]
#[inline(never)]
pub(super) fn failure(op: Op<Opened>, entry: &Entry, ending: Ending) -> Op<Opened> {
    let Some((body, checks_etcd_key)) = entry.format() else { return op };
    op.then(move |result| {
        result.map_err(|error| match error.kind() {
            ErrorKind::Undecryptable => with_signs(error, ending, body, checks_etcd_key),
            _ => error,
        })
    })
}

/// Only a strong sign goes in the message, so that intact values under a wrong key all read alike.
fn with_signs(error: Error, ending: Ending, body: Body, checks_etcd_key: bool) -> Error {
    match (ending.sign(body), checks_etcd_key) {
        (Some(Sign::Strong(sign)), _) => error.followed_by(sign),
        (Some(Sign::Weak(sign)), true) => error.with_hint(format_args!("{sign}; {SAME_ETCD_KEY}")),
        (Some(Sign::Weak(sign)), false) => error.with_hint(sign),
        (None, true) => error.with_hint(SAME_ETCD_KEY),
        (None, false) => error,
    }
}
