//! Stopping a job, and waiting in ways that can be stopped.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_timer::Delay;

use crate::error::{Error, Result};
use crate::support::sync::locked;

/// The longest that a waiter goes without looking at its cancellation.
const NAP: Duration = Duration::from_millis(100);

/// Asks jobs to stop. Clones share one flag.
///
/// Writes under way finish. A rewrite that has begun then gives its report, with a checkpoint, and any other job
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
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::incomplete("the job was cancelled")) } else { Ok(()) }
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

/// Hands out evenly spaced turns. Turns that nobody took are lost, so there is no burst.
pub(super) struct Pace {
    /// Zero if there is no limit.
    interval: Duration,
    next: Mutex<Instant>,
}

impl Pace {
    pub(super) fn new(per_second: Option<NonZeroU32>) -> Self {
        let interval = per_second.map_or(Duration::ZERO, |turns| Duration::from_secs(1) / turns.get());
        Self { interval, next: Mutex::new(Instant::now()) }
    }

    pub(super) fn is_limited(&self) -> bool {
        !self.interval.is_zero()
    }

    /// Fails only if the job is cancelled.
    pub(super) async fn wait_for_turn(&self, cancel: &Cancel) -> Result<()> {
        if self.is_limited() {
            cancel.sleep_until(self.take_turn(Instant::now())).await
        } else {
            cancel.check()
        }
    }

    fn take_turn(&self, now: Instant) -> Instant {
        let mut next = locked(self.next.lock());
        let turn = now.max(*next);
        *next = turn + self.interval;
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_are_evenly_spaced_and_not_saved_up() {
        let pace = Pace::new(NonZeroU32::new(4));
        let start = Instant::now();
        let turn = |at| (pace.take_turn(start + Duration::from_millis(at)) - start).as_millis();
        assert_eq!([0, 0, 100, 5000, 5000].map(turn), [0, 250, 500, 5000, 5250]);
    }
}
