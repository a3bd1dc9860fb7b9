//! A rate limit.

use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::cancel::Cancel;
use crate::error::Result;
use crate::support::sync::locked;

/// Hands out evenly spaced turns. Turns that nobody took are lost, so there is no burst.
pub(super) struct Pace {
    interval: Duration,
    next: Mutex<Instant>,
}

impl Pace {
    pub(super) fn new(per_second: NonZeroU32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second.get(), next: Mutex::new(Instant::now()) }
    }

    /// Fails only if the job is cancelled.
    pub(super) async fn wait_for_turn(&self, cancel: &Cancel) -> Result<()> {
        cancel.sleep_until(self.take_turn(Instant::now())).await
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
        let pace = Pace::new(NonZeroU32::new(4).unwrap());
        let start = Instant::now();
        let turn = |at| (pace.take_turn(start + Duration::from_millis(at)) - start).as_millis();
        assert_eq!([0, 0, 100, 5000, 5000].map(turn), [0, 250, 500, 5000, 5250]);
    }
}
