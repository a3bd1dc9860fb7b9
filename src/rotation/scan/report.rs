//! What a rewrite is asked to do, and what it says that it did.

use std::num::NonZeroU32;
use std::time::Duration;

use super::checkpoint::Checkpoint;
use super::json;
use super::sample::Sample;
use super::summary::Summary;
use crate::error::Result;
use crate::rotation::store::StoreId;

/// Settings for [`Scan::rewrite`](super::Scan::rewrite) and [`Plan::run`](crate::rotation::Plan::run).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RewriteOptions {
    pub(in crate::rotation) dry_run: bool,
    pub(in crate::rotation) force: bool,
    pub(super) rate: Option<NonZeroU32>,
    pub(super) resume: Option<Checkpoint>,
    pub(in crate::rotation) drain: Option<Duration>,
    pub(in crate::rotation) allows_unnamed_servers: bool,
}

impl RewriteOptions {
    /// Rewrites every stale value, from the first key on, as fast as it can.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes nothing, and counts what it would write as [`Summary::stale`].
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Rewrites values that are not stale too. KMS v1 needs it: a new key there changes no prefix.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Writes at most this many values a second. 0 lifts the limit.
    pub fn rate_limit(self, per_second: u32) -> Self {
        Self { rate: NonZeroU32::new(per_second), ..self }
    }

    /// Goes on from `checkpoint`, unless it is of another store or a KMS key ID has changed since.
    ///
    /// The values before it are read again, and are written only if they need it. A forced rewrite
    /// does not write again what it has written.
    pub fn resume(self, checkpoint: impl Into<Option<Checkpoint>>) -> Self {
        Self { resume: checkpoint.into(), ..self }
    }

    /// How long a plan lets writes land that were sealed with the old key, before it trusts a scan. The
    /// time runs from when the last server reports the new write key, and the rewrite runs within it.
    ///
    /// The default is 45 s on etcd and kine, since kube-apiserver gives a write 34 s. **On any other store
    /// it is zero**, so set it for a store of your own that a live server writes to.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain: Some(drain), ..self }
    }

    /// Lets a plan go on although more API servers hold a lease in the store than its operator reports.
    /// A server that misses a stage cannot read what the others write.
    pub fn allow_unnamed_servers(self, allow: bool) -> Self {
        Self { allows_unnamed_servers: allow, ..self }
    }
}

/// The result of [`Scan::rewrite`](super::Scan::rewrite). It is no proof: only a fresh [`Scan::verify`](super::Scan::verify) gives one.
#[derive(Clone, Debug)]
#[must_use = "a rewrite may have left values behind; call `check`"]
pub struct RewriteReport {
    pub(super) summary: Summary,
    pub(super) checkpoint: Option<Checkpoint>,
    pub(super) verdict: Result<()>,
    pub(in crate::rotation) config_hash: String,
    pub(in crate::rotation) is_whole: bool,
    /// Of the last page.
    pub(in crate::rotation) revision: i64,
    pub(in crate::rotation) store: StoreId,
    pub(in crate::rotation) sample: Sample,
}

impl RewriteReport {
    /// What this run did. Of the values before its checkpoint, a resumed run counts only those that
    /// [still needed writing](Summary::caught_up) or that failed.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Where to resume, if the run got anywhere.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// Whether the job is complete.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if it was cancelled, a value failed, no object was
    /// seen, a KMS key ID changed, the store is nearly full, or a dry run found work to do.
    pub fn check(&self) -> Result<()> {
        self.verdict.clone()
    }

    /// The summary, with a [verdict](super::error_to_json).
    pub fn to_json(&self) -> String {
        json::with_verdict(json::summary(&self.summary), &self.verdict)
    }
}
