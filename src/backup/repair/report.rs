//! What a repair did.

use std::fmt;

use bytes::Bytes;

use crate::error::{Error, Result, Risk};
use crate::rotation::VerifyReport;
use crate::support::escape::quoted;

/// The result of [`Scan::repair`](crate::rotation::Scan::repair).
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a repair may have left values behind; call `check`"]
pub struct RepairReport {
    /// Each key that needed something, in order.
    pub values: Vec<Repaired>,
    /// The keys under which no value opened when the repair began.
    pub unopened_keys: Vec<UnopenedKey>,
    /// The verification at the end, or the error that kept the repair from getting there.
    pub verification: Result<VerifyReport>,
    /// Then [`values`](Self::values) says what would have been done.
    pub is_dry_run: bool,
}

/// An encryption key under which values are stored, and none opens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnopenedKey {
    /// Its provider, its name and any key ID, escaped.
    pub description: String,
    /// What to give to [`lost_key`](super::RepairOptions::lost_key). It is stored text, so escape it before you print it.
    pub name: String,
    /// How many values are under it.
    pub values: u64,
    /// Whether it has been given there.
    pub is_named_lost: bool,
    /// Whether its rule's latest encrypted value is under it. Then the servers may have a newer config, with this key in it.
    pub is_newest: bool,
}

/// How many keys got each remedy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// They needed something, and the repair has not changed them.
    pub left: u64,
    /// They have the same plaintext as before.
    pub sealed_again: u64,
    /// They have the backup's value in place of their own.
    pub replaced: u64,
    /// They are gone from the store.
    pub deleted: u64,
    /// The store lacked them.
    pub created: u64,
}

/// What became of one key. `Display` says it in one line, escaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repaired {
    /// The etcd key.
    pub key: Bytes,
    /// What was done.
    pub remedy: Remedy,
    /// Why its value did not open, and any doubt about the backup's. It does not name the key.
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
    /// Only the backup's config opened it, and it is now under the write key.
    Resealed,
}

impl RepairReport {
    /// The [`values`](Self::values), counted.
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        for value in &self.values {
            *match value.remedy {
                Remedy::Left | Remedy::Skipped | Remedy::ChangedMeanwhile => &mut tally.left,
                Remedy::Unwrapped | Remedy::Resealed => &mut tally.sealed_again,
                Remedy::Replaced { .. } => &mut tally.replaced,
                Remedy::Deleted => &mut tally.deleted,
                Remedy::Created { .. } => &mut tally.created,
            } += 1;
        }
        tally
    }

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
}

impl Repaired {
    pub(super) fn new(key: Bytes, remedy: Remedy, cause: Option<Error>) -> Self {
        // A repair takes no malformed value as it is.
        let risk = cause.as_ref().and_then(Error::risk).filter(|&risk| risk != Risk::Malformed);
        Self { key, remedy, cause: cause.map(|cause| cause.without_key().with_risk(risk)) }
    }
}

impl Remedy {
    /// When the backup's value was written, if the key now has that.
    pub fn backup_revision(self) -> Option<i64> {
        match self {
            Self::Replaced { revision } | Self::Created { revision } => Some(revision),
            _ => None,
        }
    }
}

/// In a word or two.
impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unwrapped => "unwrapped",
            Self::Resealed => "sealed again",
            Self::Replaced { .. } => "replaced",
            Self::Created { .. } => "created",
            Self::Deleted => "deleted",
            Self::Left => "left",
            Self::Skipped => "skipped",
            Self::ChangedMeanwhile => "changed meanwhile",
        })
    }
}

impl fmt::Display for Repaired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.remedy, quoted(&self.key))?;
        if let Some(revision) = self.remedy.backup_revision() {
            write!(f, " with the backup's value from revision {revision}")?;
        }
        match &self.cause {
            Some(cause) => write!(f, ": {cause:#}"),
            None if self.remedy == Remedy::Skipped => {
                f.write_str(": it had a lease, or is of no known resource")
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { left, sealed_again, replaced, deleted, created } = self;
        write!(
            f,
            "{left} left, {sealed_again} sealed again, {replaced} replaced, {deleted} deleted, {created} created"
        )
    }
}

/// A line for each key, then the verification, and then the tally.
impl fmt::Display for RepairReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mood = if self.is_dry_run { "would be " } else { "" };
        self.values.iter().try_for_each(|value| writeln!(f, "{mood}{value}"))?;
        match self.check().and(self.verification.as_ref().map_err(Error::clone)) {
            Ok(report) => writeln!(f, "Every value opens: {}", report.summary()),
            Err(error) => writeln!(f, "The repair is not complete: {error}"),
        }?;
        write!(f, "In all, there {} {}.", if self.is_dry_run { "would be" } else { "are" }, self.tally())
    }
}
