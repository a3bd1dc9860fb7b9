//! A clock that tests move by hand.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::clock::Clock;
use crate::support::sync::locked;

/// A [`Clock`] that stands still until it is advanced.
#[derive(Debug)]
pub struct ManualClock(Mutex<Instant>);

impl ManualClock {
    /// A clock stopped at the present.
    pub fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    /// Moves the clock on. A step past the end of time is ignored.
    pub fn advance(&self, by: Duration) {
        let mut now = locked(self.0.lock());
        *now = now.checked_add(by).unwrap_or(*now);
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Instant {
        *locked(self.0.lock())
    }
}
