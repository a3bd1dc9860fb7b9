//! What the parts of one KMS provider have in common: its name, its options, and how it reports.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_timer::Delay;
use futures_util::FutureExt;
use futures_util::future::{Either, select};

use super::options::Options;
use crate::error::{Error, ErrorKind, Result};
use crate::observe::{Direction, Event};
use crate::op::Needs;
use crate::support::clock::{HAS_CLOCK, Moment};

/// A longer one could overflow an `Instant`.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) struct Common {
    pub(super) name: String,
    pub(super) prefix: String,
    pub(super) options: Options,
    /// Whether the service ends each call in time by itself.
    pub(super) keeps_deadlines: bool,
}

impl Common {
    #[inline]
    pub(super) fn now(&self) -> Moment {
        Moment::now(&*self.options.clock)
    }

    #[inline]
    pub(super) fn emit(&self, event: Event<'_>) {
        self.options.hook.emit(event);
    }

    #[inline]
    pub(super) fn used(&self, direction: Direction, key_id: Option<&str>) {
        self.emit(Event::KmsUsed { provider: &self.name, direction, key_id });
    }

    /// Makes a call to the service, and reports it.
    pub(super) async fn call<T>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stopwatch = self.options.hook.start();
        let result = self.guard(call).await;
        let (elapsed, error) = (stopwatch.elapsed(), result.as_ref().err());
        self.emit(Event::KmsCalled { provider: &self.name, method, elapsed, error });
        result.map_err(|error| error.context(method.rsplit('/').next().unwrap_or(method)))
    }

    /// Turns a panic or a call that takes too long into a failure.
    async fn guard<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let failed = |why: &dyn fmt::Display| Err(Error::new(ErrorKind::Unavailable, why));
        let timeout = self.options.timeout.min(MAX_TIMEOUT);
        // It is polled second, so a call that ends at once sets no timer.
        let expiry = async {
            if self.keeps_deadlines || !HAS_CLOCK {
                std::future::pending::<()>().await;
            }
            Delay::new(timeout).await;
        };
        match select(pin!(AssertUnwindSafe(call).catch_unwind()), pin!(expiry)).await {
            Either::Left((Ok(result), _)) => result,
            Either::Left((Err(_), _)) => failed(&"the service panicked"),
            Either::Right(_) => failed(&format_args!("the service gave no answer within {timeout:?}")),
        }
    }

    /// What an operation needs that calls this provider.
    pub(super) fn needs(&self) -> Needs {
        Needs::call_to(self)
    }
}

/// The service answered, but not as the protocol allows.
pub(super) fn bad_answer(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Rejected, message)
}
