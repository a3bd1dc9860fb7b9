//! What a rewrite is asked to do.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::rotation::report::Checkpoint;

/// Settings for [`Scan::rewrite`](super::Scan::rewrite) and [`Plan::run`](crate::rotation::Plan::run).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RewriteOptions {
    pub(crate) dry_run: bool,
    pub(crate) force: bool,
    pub(crate) rate: Option<NonZeroU32>,
    pub(crate) resume: Option<Checkpoint>,
    pub(in crate::rotation) drain: Option<Duration>,
    pub(in crate::rotation) allows_unnamed_servers: bool,
}

impl RewriteOptions {
    /// Rewrites every stale value, from the first key on, as fast as it can.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes nothing, and counts what it would write as [`stale`](crate::rotation::Summary::stale).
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
    /// time runs from when the last server reports the new write key, and the rewrite runs within it. A
    /// [forced](Self::force) rewrite starts after it.
    ///
    /// The default is 45 s, since kube-apiserver gives a write 34 s. On a [`MemoryStore`](crate::rotation::MemoryStore) it is zero.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain: Some(drain), ..self }
    }

    /// Lets a plan go on although more API servers hold a lease in the store than its operator reports.
    /// A server that misses a stage cannot read what the others write.
    pub fn allow_unnamed_servers(self, allow: bool) -> Self {
        Self { allows_unnamed_servers: allow, ..self }
    }
}
