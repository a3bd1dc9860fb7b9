//! Stopping a job, and waiting in a way that can be stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_timer::Delay;

use super::summary::incomplete;
use crate::error::Result;

/// The longest that a waiter goes without looking at its cancellation.
const NAP: Duration = Duration::from_millis(100);

/// Asks jobs to stop. Clones share one flag.
///
/// Writes under way finish. A rewrite then gives its report, with a checkpoint, and any other job
/// fails as [`Incomplete`](crate::ErrorKind::Incomplete).
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// A flag that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the flag, for good.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether the flag is set.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails if the flag is set.
    pub(in crate::rotation) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(incomplete("the job was cancelled")) } else { Ok(()) }
    }

    /// Fails if the flag is set before `deadline`.
    pub(in crate::rotation) async fn sleep_until(&self, deadline: Instant) -> Result<()> {
        loop {
            self.check()?;
            match deadline.checked_duration_since(Instant::now()) {
                Some(left) => Delay::new(left.min(NAP)).await,
                None => return Ok(()),
            }
        }
    }

    pub(in crate::rotation) async fn sleep(&self, duration: Duration) -> Result<()> {
        self.sleep_until(Instant::now() + duration).await
    }
}
