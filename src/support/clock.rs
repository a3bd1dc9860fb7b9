//! Time, passed in.

use std::time::Instant;

/// The time source for cache lifetimes, polling intervals and coasting.
///
/// The default is [`Instant::now`]. Tests pass one that they move by hand.
pub trait Clock: Send + Sync {
    /// The current time. It must never go back.
    fn now(&self) -> Instant;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant::now()
    }
}
