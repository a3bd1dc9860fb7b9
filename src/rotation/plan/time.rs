//! The time that a run goes by. A simulation has its own.

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::rotation::scan::Cancel;

pub(in crate::rotation) trait Time: Sync {
    fn now(&self) -> Instant;

    /// Fails if the run is cancelled meanwhile.
    fn sleep(&self, duration: Duration, cancel: &Cancel) -> impl Future<Output = Result<()>> + Send;
}

/// The system's monotonic clock, which setting the date does not move.
pub(in crate::rotation) struct RealTime;

impl Time for RealTime {
    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn sleep(&self, duration: Duration, cancel: &Cancel) -> Result<()> {
        cancel.sleep(duration).await
    }
}
