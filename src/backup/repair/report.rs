//! What a repair did.

use std::fmt;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::rotation::VerifyReport;
use crate::rotation::report::verdict::with_verdict;
use crate::support::escape::quoted;

/// The result of [`Scan::repair`](crate::rotation::Scan::repair).
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a repair may have left values behind; call `check`"]
pub struct RepairReport {
    /// Each key that needed something, in the order in which they were met.
    pub values: Vec<Repaired>,
    /// The verification at the end, or the error that kept the repair from getting there.
    pub verification: Result<VerifyReport>,
    /// Then [`values`](Self::values) says what would have been done.
    pub is_dry_run: bool,
}

/// What became of one key. `Display` says it in one line, escaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repaired {
    /// The etcd key.
    pub key: Bytes,
    /// What was done.
    pub remedy: Remedy,
    /// Why its value did not open, and any doubt about the backup's.
    pub cause: Option<Error>,
}

/// What a repair does with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// It was encrypted more than once, and is now encrypted once.
    Unwrapped,
    /// It now has the backup's value.
    Replaced {
        /// When that value was written.
        revision: i64,
    },
    /// The store lacked it, and now has the backup's value.
    Created {
        /// When that value was written.
        revision: i64,
    },
    /// It is gone from the store.
    Deleted,
    /// It still does not open, or is still missing.
    Left,
    /// It is missing and was not created, because it had a lease or is of no known resource.
    Skipped,
    /// Someone else wrote or deleted it first, so nothing was done.
    ChangedMeanwhile,
}

impl RepairReport {
    /// Whether every value in the store opens, and nothing is left to do.
    ///
    /// # Errors
    ///
    /// The verification's, or [`Incomplete`](crate::ErrorKind::Incomplete) if a missing key was left or a dry run found
    /// one to create.
    pub fn check(&self) -> Result<()> {
        self.verification.as_ref().map_err(Error::clone)?.check_opens()?;
        let is_undone = |value: &&Repaired| match value.remedy {
            Remedy::Left => true,
            Remedy::Created { .. } => self.is_dry_run,
            _ => false,
        };
        self.values.iter().find(is_undone).map_or(Ok(()), |value| {
            Err(Error::incomplete(format_args!("{} has not been repaired", quoted(&value.key))))
        })
    }

    /// Each key with its `remedy`, the verification's summary as `scan`, and a [verdict](crate::rotation::error_to_json).
    /// The verdict is `stale` if the repair is complete and some value still needs an old key.
    pub fn to_json(&self) -> String {
        let values = self.values.iter().map(|Repaired { key, remedy, cause }| {
            let (remedy, revision) = remedy.parts();
            let cause = cause.as_ref().map(Error::without_key);
            json!({"key": String::from_utf8_lossy(key), "remedy": remedy, "backup_revision": revision, "cause": cause})
        });
        let scan = self.verification.as_ref().ok().map(|report| report.summary().json_fields());
        let fields = json!({"values": values.collect::<Value>(), "dry_run": self.is_dry_run, "scan": scan});
        let verdict = self
            .check()
            .and_then(|()| self.verification.as_ref().map_err(Error::clone)?.proof_with_nothing_stale());
        with_verdict(fields, &verdict.map(drop))
    }
}

impl Remedy {
    fn parts(self) -> (&'static str, Option<i64>) {
        match self {
            Self::Unwrapped => ("unwrapped", None),
            Self::Replaced { revision } => ("replaced", Some(revision)),
            Self::Created { revision } => ("created", Some(revision)),
            Self::Deleted => ("deleted", None),
            Self::Left => ("left", None),
            Self::Skipped => ("skipped", None),
            Self::ChangedMeanwhile => ("changed_meanwhile", None),
        }
    }
}

impl fmt::Display for Repaired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (remedy, revision) = self.remedy.parts();
        write!(f, "{} {}", remedy.replace('_', " "), quoted(&self.key))?;
        revision
            .iter()
            .try_for_each(|revision| write!(f, " with the backup's value from revision {revision}"))?;
        match &self.cause {
            Some(cause) => write!(f, ": {}", cause.without_key()),
            None if self.remedy == Remedy::Skipped => {
                f.write_str(": it had a lease, or is of no known resource")
            }
            None => Ok(()),
        }
    }
}

/// A line for each key, and then the verification.
impl fmt::Display for RepairReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mood = if self.is_dry_run { "would be " } else { "" };
        self.values.iter().try_for_each(|value| writeln!(f, "{mood}{value}"))?;
        match self.check().and(self.verification.as_ref().map_err(Error::clone)) {
            Ok(report) => write!(f, "Every value opens: {}", report.summary()),
            Err(error) => write!(f, "The repair is not complete: {error}"),
        }
    }
}
