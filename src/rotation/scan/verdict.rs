//! The one word in which JSON says how a job ended.

use crate::error::{Error, ErrorKind};

pub(in crate::rotation) const OK: &str = "ok";
pub(in crate::rotation) const STALE: &str = "stale";
pub(in crate::rotation) const UNREADABLE: &str = "unreadable";
pub(in crate::rotation) const UNREACHABLE: &str = "unreachable";
pub(in crate::rotation) const OUTDATED: &str = "outdated";
pub(in crate::rotation) const UNSAFE: &str = "unsafe";
const INCOMPLETE: &str = "incomplete";
const INVALID: &str = "invalid";

/// The verdict of a job that ended with `error`.
pub(super) fn of_error(error: &Error) -> &'static str {
    error.verdict().unwrap_or(match error.kind() {
        ErrorKind::UnknownKey | ErrorKind::Undecryptable => UNREADABLE,
        ErrorKind::Unavailable | ErrorKind::Rejected | ErrorKind::WouldBlock => UNREACHABLE,
        ErrorKind::InvalidInput | ErrorKind::InvalidConfig => INVALID,
        ErrorKind::Incomplete => INCOMPLETE,
    })
}

/// The verdict of a job in which values failed with errors of these kinds. The gravest counts.
pub(super) fn of_problems(kinds: &[ErrorKind]) -> &'static str {
    let has = |wanted: &[ErrorKind]| kinds.iter().any(|kind| wanted.contains(kind));
    // A KMS that refuses one value, while it is healthy, has lost that value's key.
    if has(&[ErrorKind::UnknownKey, ErrorKind::Undecryptable, ErrorKind::Rejected]) {
        UNREADABLE
    } else if has(&[ErrorKind::Unavailable, ErrorKind::InvalidConfig]) {
        UNREACHABLE
    } else {
        // They open, and could not be rewritten.
        STALE
    }
}
