//! The results of a list of calls.

use std::collections::HashMap;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;

use super::single::{Op, State, already_taken};
use crate::error::Result;

const DEFAULT_CONCURRENCY: usize = 32;

/// How many bytes are worked on before other tasks get a turn: about a tenth of a millisecond.
const BYTES_PER_TURN: usize = 256 << 10;

/// What a value costs beside its length, as a number of bytes that take as long.
const BYTES_PER_VALUE: usize = 1 << 10;

/// The reading or writing of many values. It starts when you `.await` it or call [`wait`](Self::wait).
///
/// It gives one result for each value, in order, so a bad value does not hide the rest. Values that
/// need a KMS wait for it side by side. A long list gives other tasks a turn every so often, on any
/// executor. Dropping a list cancels it without harm to other callers.
///
/// ```
/// use k8s_enc::{Chain, Context, Key, Provider, Secret};
///
/// let chain = Chain::new([Provider::aesgcm([Key::new("key1", Secret::generate()?)])?])?;
/// let keys = ["/registry/secrets/default/a", "/registry/secrets/default/b"].map(Context::new);
///
/// let sealed = chain.transform_list_to_storage([("first", keys[0]), ("second", keys[1])]).wait();
/// let mut stored = sealed.into_iter().collect::<Result<Vec<_>, _>>()?;
/// stored[0].pop();
///
/// let opened = chain.transform_list_from_storage(stored.into_iter().zip(keys)).wait();
/// assert!(opened[0].is_err());
/// assert_eq!(opened[1].as_ref().unwrap().data, "second");
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[must_use = "take the results with `.await` or `.wait()`"]
pub struct ListOp<'a, T> {
    /// Starts on the next value. It is told whether an earlier one is still waiting.
    start_next: Box<dyn FnMut(bool) -> Option<Step<T>> + Send + 'a>,
    /// A value that is waiting has an error here, to hold its place.
    results: Vec<Result<T>>,
    /// It is made for the first value that has to wait.
    waiting: Option<Waiting<T>>,
    concurrency: usize,
}

/// The work on one value of a list.
pub(crate) struct Step<T> {
    pub(crate) op: Op<T>,
    pub(crate) len: usize,
    /// Values that have the same number here wait for one KMS call, and so count as one.
    pub(crate) shared_call: Option<u64>,
}

impl<'a, T> ListOp<'a, T> {
    pub(crate) fn new(len: usize, start_next: impl FnMut(bool) -> Option<Step<T>> + Send + 'a) -> Self {
        Self {
            start_next: Box::new(start_next),
            results: Vec::with_capacity(len),
            waiting: None,
            concurrency: DEFAULT_CONCURRENCY,
        }
    }

    /// The most KMS calls that this list has under way at once. The default is 32, and 0 counts as 1.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.concurrency = calls.max(1);
        self
    }

    /// Blocks this thread until every result is there, as [`Op::wait`] does for one.
    pub fn wait(self) -> Vec<Result<T>> {
        pollster::block_on(self)
    }

    /// Works on one value, and gives its length. `None` when all are done.
    #[inline]
    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<Option<usize>> {
        let mut calls = 0;
        if let Some(waiting) = self.waiting.as_mut().filter(|waiting| !waiting.calls.is_empty()) {
            if let Poll::Ready(Some((place, result))) = waiting.poll_next(cx) {
                self.results[place.index] = result;
                return Poll::Ready(Some(place.len));
            }
            calls = waiting.calls.len();
        }
        if calls >= self.concurrency {
            return Poll::Pending;
        }
        let Some(Step { op, len, shared_call }) = (self.start_next)(calls > 0) else {
            return if calls > 0 { Poll::Pending } else { Poll::Ready(None) };
        };
        match op.into_state() {
            State::Ready(result) => self.results.push(result),
            State::Pending(future) => {
                let index = self.results.len();
                let call = shared_call.map_or(Call::Own(index), Call::Shared);
                self.waiting.get_or_insert_with(Waiting::new).push(Place { index, len, call }, future);
                self.results.push(Err(already_taken()));
            }
        }
        Poll::Ready(Some(len))
    }
}

impl<T> Unpin for ListOp<'_, T> {}

impl<T> Future for ListOp<'_, T> {
    type Output = Vec<Result<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut bytes = 0;
        while bytes < BYTES_PER_TURN {
            match ready!(self.advance(cx)) {
                Some(len) => bytes += len + BYTES_PER_VALUE,
                None => return Poll::Ready(mem::take(&mut self.results)),
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<T> fmt::Debug for ListOp<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListOp").field("started", &self.results.len()).finish_non_exhaustive()
    }
}

/// The values that wait for a KMS.
struct Waiting<T> {
    values: FuturesUnordered<Waiter<T>>,
    /// How many of them wait for each call.
    calls: HashMap<Call, usize>,
}

struct Waiter<T>(Place, BoxFuture<'static, Result<T>>);

#[derive(Clone, Copy)]
struct Place {
    index: usize,
    len: usize,
    call: Call,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Call {
    /// Of the value at this index alone.
    Own(usize),
    Shared(u64),
}

impl<T> Waiting<T> {
    fn new() -> Self {
        Self { values: FuturesUnordered::new(), calls: HashMap::new() }
    }

    fn push(&mut self, place: Place, future: BoxFuture<'static, Result<T>>) {
        *self.calls.entry(place.call).or_default() += 1;
        self.values.push(Waiter(place, future));
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<(Place, Result<T>)>> {
        let finished = ready!(self.values.poll_next_unpin(cx));
        if let Some((place, _)) = &finished {
            match self.calls.get_mut(&place.call) {
                Some(waiters @ 2..) => *waiters -= 1,
                _ => _ = self.calls.remove(&place.call),
            }
        }
        Poll::Ready(finished)
    }
}

impl<T> Future for Waiter<T> {
    type Output = (Place, Result<T>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.1.as_mut().poll(cx).map(|result| (self.0, result))
    }
}
