//! What a rewrite is asked to do.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::config::Config;
use crate::rotation::report::Checkpoint;
use crate::rotation::store::StoreId;

/// kube-apiserver gives a write 34 s at most.
const USUAL_DRAIN: Duration = Duration::from_secs(45);

/// Settings for [`Scan::rewrite`](super::Scan::rewrite) and [`Plan::run`](crate::rotation::Plan::run).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RewriteOptions {
    pub(crate) dry_run: bool,
    pub(crate) force: bool,
    pub(crate) rate: Option<NonZeroU32>,
    pub(crate) resume: Option<Checkpoint>,
    pub(in crate::rotation) drain: Option<Duration>,
    /// The config that the servers wrote with before a plan began.
    pub(in crate::rotation) before: Option<Config>,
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
    /// [forced](Self::force) rewrite starts after it, and so does one outside a plan if its config has a KMS v1.
    ///
    /// The default is 45 s, since kube-apiserver gives a write 34 s. On a [`MemoryStore`](crate::rotation::MemoryStore) it is zero.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain: Some(drain), ..self }
    }

    pub(in crate::rotation) fn drain_on(&self, store: &StoreId) -> Duration {
        self.drain.unwrap_or(if store.is_in_memory { Duration::ZERO } else { USUAL_DRAIN })
    }
}
