//! The values of a list that wait for a KMS.

use std::collections::HashMap;
use std::mem;
use std::num::NonZero;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::needs::Needs;
use super::single::Op;
use crate::error::{Error, Result};
use crate::support::process;

/// A list gives up on a KMS once this many calls in a row have found it down. Each may take a whole timeout.
const MAX_FAILED_CALLS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) index: usize,
    pub(super) len: usize,
    pub(super) needs: Needs,
}

pub(super) struct Waiting<T> {
    values: FuturesUnordered<Waiter<T>>,
    /// How many of them wait for each call.
    calls: HashMap<Call, usize>,
    /// For each provider whose latest call found it down: how many in a row did, and the last one's error.
    outages: HashMap<NonZero<usize>, (usize, Error)>,
    /// The process that polled the values last.
    process: u32,
}

struct Waiter<T>(Place, Op<T>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Call {
    /// Of the value at this index alone.
    Own(usize),
    Shared(NonZero<u64>),
}

impl<T> Waiting<T> {
    pub(super) fn new() -> Self {
        Self {
            values: FuturesUnordered::new(),
            calls: HashMap::new(),
            outages: HashMap::new(),
            process: process::id(),
        }
    }

    /// How many calls are under way.
    pub(super) fn calls(&self) -> usize {
        self.calls.len()
    }

    /// Fails, and drops `op` unstarted, if its provider has been given up on.
    pub(super) fn push(&mut self, place: Place, op: Op<T>) -> Result<()> {
        if let Some((MAX_FAILED_CALLS.., error)) =
            place.needs.provider.and_then(|provider| self.outages.get(&provider))
        {
            return Err(error
                .clone()
                .context("not tried, as the KMS is down for earlier values of the list"));
        }
        *self.calls.entry(place.call()).or_default() += 1;
        self.values.push(Waiter(place, op));
        Ok(())
    }

    /// Nothing wakes the values in a forked child. This has each polled again, so that it sees the fork.
    pub(super) fn notice_fork(&mut self) {
        let process = process::id();
        if process != self.process {
            self.process = process;
            self.values = mem::take(&mut self.values).into_iter().collect();
        }
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<(Place, Result<T>)>> {
        let finished = ready!(self.values.poll_next_unpin(cx));
        if let Some((place, result)) = &finished {
            match self.calls.get_mut(&place.call()) {
                Some(waiters @ 2..) => *waiters -= 1,
                _ => self.end_call(place, result.as_ref().err()),
            }
        }
        Poll::Ready(finished)
    }

    fn end_call(&mut self, place: &Place, error: Option<&Error>) {
        self.calls.remove(&place.call());
        let Some(provider) = place.needs.provider else { return };
        let earlier = self.outages.remove(&provider).map_or(0, |(calls, _)| calls);
        if let Some(error) = error.filter(|error| shows_an_outage(error)) {
            self.outages.insert(provider, (earlier + 1, error.clone()));
        }
    }
}

/// A plugin that is up gives these codes for one damaged key, or for one call too many.
fn shows_an_outage(error: &Error) -> bool {
    use crate::error::GrpcCode::{Aborted, Internal, ResourceExhausted, Unknown};

    error.is_retryable()
        && !matches!(error.grpc_code(), Some(Unknown | Internal | Aborted | ResourceExhausted))
}

impl Place {
    fn call(&self) -> Call {
        self.needs.shared_call.map_or(Call::Own(self.index), Call::Shared)
    }
}

impl<T> Future for Waiter<T> {
    type Output = (Place, Result<T>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.1).poll(cx).map(|result| (self.0, result))
    }
}
