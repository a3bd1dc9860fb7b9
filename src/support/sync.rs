//! Locks that outlive a panic.

use std::sync::{LockResult, PoisonError};

/// Takes a lock even if a thread panicked while it held it.
///
/// No lock in this crate guards data that a panic can leave half changed, and a panic in one
/// caller's observer or service should not fail every later call.
pub(crate) fn locked<Guard>(result: LockResult<Guard>) -> Guard {
    result.unwrap_or_else(PoisonError::into_inner)
}
