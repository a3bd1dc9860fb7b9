//! Asking a plugin how it is, no more often than it needs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::common::Common;
use super::flight::Flights;
use crate::error::{ErrorKind, Result};
use crate::op::Op;
use crate::support::clock::Moment;
use crate::support::escape::quoted;
use crate::support::sync::locked;

/// How long a good answer and a bad one may be reused.
#[derive(Clone, Copy)]
pub(super) struct MaxAge {
    pub(super) good: Duration,
    pub(super) bad: Duration,
}

impl MaxAge {
    pub(super) const POLL: Self = Self::seconds(60, 10);
    pub(super) const HEALTH: Self = Self::seconds(20, 3);
    /// For a caller that needs a seed now: a good answer that left none is no use.
    pub(super) const NEEDED: Self = Self { good: Duration::ZERO, ..Self::HEALTH };
    pub(super) const NONE: Self = Self::seconds(0, 0);

    const fn seconds(good: u64, bad: u64) -> Self {
        Self { good: Duration::from_secs(good), bad: Duration::from_secs(bad) }
    }
}

/// The latest answer, and the one check under way.
pub(super) struct Probe {
    common: Arc<Common>,
    latest: Mutex<Option<(Moment, Result<()>)>>,
    flights: Flights<()>,
}

impl Probe {
    pub(super) fn new(common: Arc<Common>) -> Arc<Self> {
        Arc::new(Self { common, latest: Mutex::new(None), flights: Flights::default() })
    }

    /// The latest answer if it is young enough, or else that of `check`.
    ///
    /// Reads wait for this too, so a failure never has a kind that speaks of a value.
    pub(super) fn ask(
        self: &Arc<Self>,
        max_age: MaxAge,
        check: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Op<()> {
        if self.common.options.decrypt_only {
            return Op::ready(Ok(()));
        }
        if let Some(answer) = self.reusable(max_age) {
            return Op::ready(answer);
        }
        let this = Arc::clone(self);
        Op::new(self.flights.join(&[], async move {
            let answer = check.await.map_err(|error| {
                let context = format!("KMS {} is not healthy", quoted(&this.common.name));
                let kind = match error.kind() {
                    kind @ (ErrorKind::Unavailable | ErrorKind::InvalidConfig) => kind,
                    _ => ErrorKind::Rejected,
                };
                error.with_kind(kind).context(context)
            });
            *locked(this.latest.lock()) = Some((this.common.now(), answer.clone()));
            answer
        }))
    }

    pub(super) fn forget(&self) {
        *locked(self.latest.lock()) = None;
    }

    fn reusable(&self, max_age: MaxAge) -> Option<Result<()>> {
        let (at, answer) = locked(self.latest.lock()).clone()?;
        let max_age = if answer.is_ok() { max_age.good } else { max_age.bad };
        (self.common.now().since(at)? < max_age).then_some(answer)
    }
}
