//! How a job ended, in one word.

use std::fmt;

use crate::error::{Error, ErrorKind, Result, Verdict};

impl Verdict {
    /// The verdict of a job that ended with `result`, such as that of [`RewriteReport::check`](crate::rotation::RewriteReport::check).
    pub fn of<T>(result: &Result<T>) -> Self {
        result.as_ref().err().map_or(Self::Ok, Error::verdict)
    }

    /// The verdict of a job in which values failed with errors of these kinds. The gravest counts.
    pub(super) fn of_problems(kinds: &[ErrorKind]) -> Self {
        use ErrorKind::*;

        let has = |wanted: &[ErrorKind]| kinds.iter().any(|kind| wanted.contains(kind));
        // A KMS that refuses one value, while it is healthy, has lost that value's key.
        if has(&[UnknownKey, Undecryptable, Rejected, DamagedFrame, MalformedFrame]) {
            Self::Unreadable
        } else if has(&[Unavailable, InvalidConfig]) {
            Self::Unreachable
        } else {
            // They open, and could not be rewritten.
            Self::Stale
        }
    }
}

impl Error {
    /// The verdict of a job that ended with this error.
    pub fn verdict(&self) -> Verdict {
        use ErrorKind::*;

        self.given_verdict().unwrap_or(match self.kind() {
            UnknownKey | Undecryptable | DamagedFrame | MalformedFrame | UnknownCompression => {
                Verdict::Unreadable
            }
            Unavailable | Rejected | WouldBlock => Verdict::Unreachable,
            InvalidInput | InvalidConfig => Verdict::Invalid,
            Incomplete => Verdict::Incomplete,
        })
    }
}

/// Its name in lower case.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
