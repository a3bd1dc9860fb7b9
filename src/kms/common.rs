//! What the parts of one KMS provider have in common: its name, its options, and how it reports.

use std::fmt;

use super::options::Options;
use crate::error::{Error, ErrorKind, Result};
use crate::observe::{Direction, Event};
use crate::support::clock::Moment;

pub(super) struct Common {
    pub(super) name: String,
    pub(super) prefix: String,
    pub(super) options: Options,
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
        let result = call.await;
        let (elapsed, error) = (stopwatch.elapsed(), result.as_ref().err());
        self.emit(Event::KmsCalled { provider: &self.name, method, elapsed, error });
        result.map_err(|error| error.context(method.rsplit('/').next().unwrap_or(method)))
    }
}

/// The service answered, but not as the protocol allows.
pub(super) fn bad_answer(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Rejected, message)
}
