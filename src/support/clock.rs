//! Time, passed in.

use std::time::{Duration, Instant};

/// On `wasm32-unknown-unknown`, asking for the time panics.
pub(crate) const HAS_CLOCK: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// The time source for cache lifetimes, polling intervals and coasting.
///
/// The default is [`Instant::now`]. Tests pass one that they move by hand.
///
/// On `wasm32-unknown-unknown` no `Instant` can be made, so no clock is asked. There, cached seeds
/// do not expire, writes do not stop when a KMS is down, every `refresh` and every health check
/// calls the KMS, no call times out, and observers are told that each call took no time.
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

/// A point in time, or nothing on a system that has no clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(Option<Instant>);

impl Moment {
    #[inline]
    pub(crate) fn now(clock: &(impl Clock + ?Sized)) -> Self {
        Self(HAS_CLOCK.then(|| clock.now()))
    }

    /// How long after `earlier` this is. `None` if there is no clock.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Option<Duration> {
        Some(self.0?.saturating_duration_since(earlier.0?))
    }
}
