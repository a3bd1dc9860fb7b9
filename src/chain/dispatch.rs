//! Reading and writing through the entries of a chain.

use std::sync::Arc;

use super::best_match::BestMatch;
use super::provider::Entry;
use super::selector::{Matches, Selector};
use crate::error::{Error, ErrorKind, Result};
use crate::format::header::{ENCRYPTED, Header};
use crate::observe::{Direction, Event, Hook, Stopwatch};
use crate::op::{self, Op, State};
use crate::support::escape::quoted;
use crate::value::{Context, MAX_VALUE_LEN, Opened, Stored};

#[derive(Clone)]
pub(super) struct Dispatch {
    pub(super) table: Arc<Table>,
    pub(super) hook: Hook,
    /// For the observer only.
    pub(super) resource: Option<Arc<str>>,
}

pub(super) struct Table {
    /// Never empty. The first one writes.
    pub(super) entries: Vec<Arc<Entry>>,
    selector: Selector,
    /// Identity takes exactly the values that no other entry can, so it is not in the selector.
    identity: Option<usize>,
}

impl Dispatch {
    pub(super) fn new(entries: Vec<Arc<Entry>>) -> Self {
        let prefixes = entries.iter().map(|entry| entry.prefix.as_bytes());
        let identity = prefixes.clone().position(<[u8]>::is_empty);
        let selector = Selector::new(prefixes.zip(0..).filter(|(prefix, _)| !prefix.is_empty()));
        Self { table: Arc::new(Table { entries, selector, identity }), hook: Hook::default(), resource: None }
    }

    pub(super) fn read(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        if stored.len() > MAX_VALUE_LEN {
            return Op::ready(Err(self.refuse(Direction::FromStorage, too_long(stored.len()), cx)));
        }
        match (self.table.selector.select(&stored), self.table.identity) {
            (Matches::One(position), _) => self.read_with(position, stored, cx),
            (Matches::Many(positions), _) => self.read_with_each(positions, stored, cx),
            (Matches::None, Some(identity)) if !stored.starts_with(ENCRYPTED.as_bytes()) => {
                self.read_with(identity, stored, cx)
            }
            (Matches::None, _) => {
                Op::ready(Err(self.refuse(Direction::FromStorage, unknown_key(&stored), cx)))
            }
        }
    }

    #[inline]
    fn read_with(&self, position: usize, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let attempt = self.attempt(Direction::FromStorage, position);
        let op = self.table.entries[position].open(stored, cx);
        self.conclude(attempt, op, cx, move |opened: &mut Opened| {
            opened.stale |= position != 0;
            Ok(())
        })
    }

    /// Entries borrow the value, as a failed open may ruin it. Only the last may have the buffer.
    #[cold]
    fn read_with_each(&self, positions: Vec<usize>, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let (mut positions, mut best) = (positions.into_iter(), BestMatch::default());
        let waiting = loop {
            let Some(position) = positions.next() else {
                return Op::ready(best.finish());
            };
            if positions.len() == 0 {
                let last = self.read_with(position, stored, cx);
                return last.then(move |result| best.add(result).map_or_else(|| best.finish(), Ok));
            }
            match self.read_with(position, (&stored).into(), cx).into_state() {
                State::Ready(result) => match best.add(result) {
                    Some(opened) => return Op::ready(Ok(opened)),
                    None => continue,
                },
                State::Pending(future) => break future,
            }
        };
        let (this, stored, cx) = (self.clone(), stored.into_owned(), cx.to_buf());
        Op::new(async move {
            let mut result = waiting.await;
            loop {
                match (best.add(result), positions.next()) {
                    (Some(opened), _) => return Ok(opened),
                    (None, Some(next)) => {
                        result = this.read_with(next, (&stored).into(), &cx.as_context()).await
                    }
                    (None, None) => return best.finish(),
                }
            }
        })
    }

    pub(super) fn write(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        if plain.len() > MAX_VALUE_LEN {
            return Op::ready(Err(self.refuse(Direction::ToStorage, too_long(plain.len()), cx)));
        }
        let (attempt, start) = (self.attempt(Direction::ToStorage, 0), out.len());
        let op = self.table.entries[0].seal(plain, cx, out);
        // What could not be read back is not written.
        self.conclude(attempt, op, cx, move |out: &mut Vec<u8>| match out.len().saturating_sub(start) {
            ..=MAX_VALUE_LEN => Ok(()),
            len => Err(too_long(len)),
        })
    }

    pub(super) fn for_each_entry(&self, op: impl Fn(&Entry) -> Option<Op<()>>) -> Op<()> {
        op::all(self.table.entries.iter().filter_map(|entry| op(entry)))
    }

    #[inline]
    fn attempt(&self, direction: Direction, position: usize) -> Attempt {
        Attempt { direction, position: Some(position), stopwatch: self.hook.start() }
    }

    /// Applies `check` to an entry's success, and reports the outcome, now or when it comes.
    #[inline]
    fn conclude<T: 'static>(
        &self,
        attempt: Attempt,
        mut op: Op<T>,
        cx: &Context<'_>,
        check: impl Check<T>,
    ) -> Op<T> {
        // The usual case leaves the result where it is, which saves about 10 ns of copying.
        let is_done = match op.success_mut() {
            Some(value) if !self.hook.is_set() => check(value).is_ok(),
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
        let finish = move |this: &Self, result: Result<T>, cx: &Context<'_>| {
            let result = result.and_then(|mut value| check(&mut value).map(|()| value));
            result.inspect(|_| this.report(attempt, None)).map_err(|error| this.fail(attempt, error, cx))
        };
        match op.into_state() {
            State::Ready(result) => Op::ready(finish(self, result, cx)),
            State::Pending(future) => {
                let (this, cx) = (self.clone(), cx.to_buf());
                Op::new(async move { finish(&this, future.await, &cx.as_context()) })
            }
        }
    }

    /// Fails before any entry is tried.
    #[cold]
    fn refuse(&self, direction: Direction, error: Error, cx: &Context<'_>) -> Error {
        self.fail(Attempt { direction, position: None, stopwatch: self.hook.start() }, error, cx)
    }

    #[cold]
    fn fail(&self, attempt: Attempt, error: Error, cx: &Context<'_>) -> Error {
        let verb = match attempt.direction {
            Direction::FromStorage => "read",
            Direction::ToStorage => "write",
        };
        let with = self.entry(attempt).map(|entry| format!(" with {entry}")).unwrap_or_default();
        let error = error.context(format_args!("cannot {verb} {}{with}", quoted(cx.key())));
        self.report(attempt, Some(&error));
        error
    }

    fn report(&self, attempt: Attempt, error: Option<&Error>) {
        let entry = self.entry(attempt);
        self.hook.emit(Event::Transformed {
            resource: self.resource.as_deref().unwrap_or_default(),
            direction: attempt.direction,
            prefix: entry.map(|entry| &entry.prefix[..]),
            key_name: entry.and_then(Entry::key_name),
            elapsed: attempt.stopwatch.elapsed(),
            error,
        });
    }

    fn entry(&self, attempt: Attempt) -> Option<&Entry> {
        attempt.position.map(|position| &*self.table.entries[position])
    }
}

/// The last word on an entry's success. It may be asked twice.
trait Check<T>: Fn(&mut T) -> Result<()> + Send + Sync + 'static {}

impl<T, F: Fn(&mut T) -> Result<()> + Send + Sync + 'static> Check<T> for F {}

#[derive(Clone, Copy)]
struct Attempt {
    direction: Direction,
    position: Option<usize>,
    stopwatch: Stopwatch,
}

#[cold]
fn too_long(len: usize) -> Error {
    Error::invalid_input(format_args!(
        "the value has {len} bytes, over the limit of {} MiB",
        MAX_VALUE_LEN >> 20
    ))
}

#[cold]
fn unknown_key(stored: &[u8]) -> Error {
    let message = match Header::parse(stored) {
        Ok(header) if header.is_encrypted() => {
            format!("it was written with {header}, which is not configured")
        }
        Ok(_) => "it is not encrypted, and the identity provider is not configured".into(),
        Err(error) => error.to_string(),
    };
    Error::new(ErrorKind::UnknownKey, message)
}
