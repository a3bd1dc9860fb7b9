//! How a KMS provider behaves.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::observe::{Hook, Observer};
use crate::support::clock::{Clock, SystemClock};
use crate::support::random::Random;

/// Settings for a [`Kms`](super::Kms). The defaults are kube-apiserver's, where it has one.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) cache_size: usize,
    pub(crate) timeout: Duration,
    pub(crate) decrypt_only: bool,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) hook: Hook,
    pub(crate) random: Random,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            cache_size: 1000,
            timeout: Duration::from_secs(3),
            decrypt_only: false,
            clock: Arc::new(SystemClock),
            hook: Hook::default(),
            random: Random::System,
        }
    }

    /// How many unwrapped data keys (v1) or seeds (v2) to keep: 1,000 by default, and 0 for none.
    pub fn cache_size(mut self, entries: usize) -> Self {
        self.cache_size = entries;
        self
    }

    /// How long one call to a service of your own may take: 3 s by default. It is real time, whatever the clock.
    ///
    /// A config's entry has its own `timeout`, and so does the service that `grpc::connect` gives.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Calls nothing but Decrypt, for backup tools whose KMS rights end there.
    ///
    /// Writes fail, health checks pass, and a changed v2 key ID does not make a value stale.
    pub fn decrypt_only(mut self, decrypt_only: bool) -> Self {
        self.decrypt_only = decrypt_only;
        self
    }

    /// Takes the time from `clock`.
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.clock = clock;
        self
    }

    /// Reports calls, key IDs and cache use to `observer`.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.hook = Hook::new(observer);
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("cache_size", &self.cache_size)
            .field("timeout", &self.timeout)
            .field("decrypt_only", &self.decrypt_only)
            .finish_non_exhaustive()
    }
}
