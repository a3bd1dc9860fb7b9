//! A rate limit.

use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_timer::Delay;

use super::settings::Cancel;
use crate::support::sync::locked;

/// The longest that a waiter goes without looking at its cancellation.
const NAP: Duration = Duration::from_millis(100);

/// Hands out evenly spaced turns. Turns that nobody took are lost, so there is no burst.
pub(super) struct Pace {
    interval: Duration,
    next: Mutex<Instant>,
}

impl Pace {
    pub(super) fn new(per_second: NonZeroU32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second.get(), next: Mutex::new(Instant::now()) }
    }

    pub(super) fn take_turn(&self, now: Instant) -> Instant {
        let mut next = locked(self.next.lock());
        let turn = now.max(*next);
        *next = turn + self.interval;
        turn
    }
}

/// False if it was cancelled first.
pub(in crate::rotation) async fn sleep_until(deadline: Instant, cancel: &Cancel) -> bool {
    while !cancel.is_cancelled() {
        match deadline.checked_duration_since(Instant::now()) {
            Some(left) => Delay::new(left.min(NAP)).await,
            None => return true,
        }
    }
    false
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
