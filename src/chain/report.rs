//! How a read or a write ends: its error gets a context, and the observer is told.

use std::time::Duration;

use super::provider::Entry;
use super::table::Dispatch;
use crate::error::{Error, ErrorKind, Result};
use crate::observe::{Direction, Event, Stopwatch};
use crate::op::Op;
use crate::value::Context;

const SAME_ETCD_KEY: &str = "this provider also checks the etcd key, which must be exactly the one that the \
                             value was written under, with its prefix such as /registry";

/// One entry's try at one value, or a refusal before any entry is tried.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    direction: Direction,
    position: Option<usize>,
    timing: Timing,
}

#[derive(Clone, Copy)]
enum Timing {
    Running(Stopwatch),
    Took(Duration),
}

/// The last word on an entry's success. It may be asked twice.
pub(super) trait Check<T>: Fn(&mut T) -> Result<()> + Send + Sync + 'static {}

impl<T, F: Fn(&mut T) -> Result<()> + Send + Sync + 'static> Check<T> for F {}

impl Dispatch<'_> {
    #[inline]
    pub(super) fn attempt(&self, direction: Direction, position: usize) -> Attempt {
        let timing =
            if self.is_covered { Timing::Running(self.hook.start()) } else { Timing::Took(Duration::ZERO) };
        Attempt { direction, position: Some(position), timing }
    }

    /// Applies `check` to an entry's success, and reports the outcome, now or when it comes.
    #[inline]
    pub(super) fn conclude<T: 'static>(
        &self,
        attempt: Attempt,
        mut op: Op<T>,
        cx: &Context<'_>,
        check: impl Check<T>,
    ) -> Op<T> {
        // The usual case leaves the result where it is, which saves about 10 ns of copying.
        let is_done = match op.success_mut() {
            Some(value) if !self.reports_success() => check(value).is_ok(),
            _ => false,
        };
        if is_done { op } else { self.conclude_in_full(attempt, op, cx, check) }
    }

    #[inline(never)]
    fn conclude_in_full<T: 'static>(
        &self,
        attempt: Attempt,
        op: Op<T>,
        cx: &Context<'_>,
        check: impl Check<T>,
    ) -> Op<T> {
        let finish = move |this: &Dispatch<'_>, result: Result<T>, cx: &Context<'_>| {
            let result = result.and_then(|mut value| check(&mut value).map(|()| value));
            result.inspect(|_| this.report(attempt, None, cx)).map_err(|error| this.fail(attempt, error, cx))
        };
        match op.finished() {
            Ok(result) => Op::ready(finish(self, result, cx)),
            Err(op) => {
                let (this, etcd_key) = (self.keep(), cx.key().to_vec());
                op.then(move |result| finish(&this.dispatch(), result, &Context::new(&etcd_key)))
            }
        }
    }

    /// Fails before any entry is tried.
    #[cold]
    pub(crate) fn refuse<T>(&self, direction: Direction, error: Error, cx: &Context<'_>) -> Op<T> {
        let attempt = Attempt { direction, position: None, timing: Timing::Took(Duration::ZERO) };
        Op::ready(Err(self.fail(attempt, error, cx)))
    }

    #[cold]
    pub(super) fn fail(&self, attempt: Attempt, mut error: Error, cx: &Context<'_>) -> Error {
        let verb = match attempt.direction {
            Direction::FromStorage => "cannot read",
            Direction::ToStorage => "cannot write",
        };
        if error.kind() == ErrorKind::Undecryptable && self.entry(attempt).is_some_and(Entry::checks_etcd_key)
        {
            error = error.with_hint(SAME_ETCD_KEY);
        }
        let with = self.entry(attempt).map(|entry| format!(" with {entry}")).unwrap_or_default();
        let error = error.about_key(verb, cx.key(), &with);
        self.report(attempt, Some(&error), cx);
        error
    }

    fn report(&self, attempt: Attempt, error: Option<&Error>, cx: &Context<'_>) {
        if !self.hook.is_set() || (error.is_none() && !self.is_covered) {
            return;
        }
        let entry = self.entry(attempt);
        self.hook.emit(Event::Transformed {
            elapsed: attempt.elapsed(),
            resource: &self.resource(),
            etcd_key: cx.key(),
            direction: attempt.direction,
            prefix: entry.map(|entry| &entry.prefix[..]),
            key_name: entry.and_then(Entry::key_name),
            error,
        });
    }

    #[inline]
    pub(super) fn reports_success(&self) -> bool {
        self.hook.is_set() && self.is_covered
    }

    fn entry(&self, attempt: Attempt) -> Option<&Entry> {
        attempt.position.map(|position| &*self.table.entries[position])
    }
}

impl Attempt {
    /// Ends the timing, and gives each of `count` values an equal share of it.
    pub(super) fn shared_by(self, count: usize) -> Self {
        let share = u32::try_from(count).ok().and_then(|count| self.elapsed().checked_div(count));
        Self { timing: Timing::Took(share.unwrap_or_default()), ..self }
    }

    fn elapsed(self) -> Duration {
        match self.timing {
            Timing::Running(stopwatch) => stopwatch.elapsed(),
            Timing::Took(elapsed) => elapsed,
        }
    }
}
