//! The results of a list of calls.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use super::single::{Op, State, already_taken};
use super::waiting::{Needs, Place, Waiting};
use crate::error::Result;

/// The most KMS calls that one list has under way at once.
const MAX_CALLS: usize = 32;

/// How many bytes are worked on before other tasks get a turn: about a tenth of a millisecond.
const BYTES_PER_TURN: usize = 256 << 10;

/// What a value costs beside its length, as a number of bytes that take as long.
const BYTES_PER_VALUE: usize = 1 << 10;

/// The reading or writing of many values. It starts when you `.await` it or call [`wait`](Self::wait).
///
/// It gives one result for each value, in order, so a bad value does not hide the rest. Values that
/// need a KMS wait for it side by side, in up to 32 calls. A long list gives other tasks a turn every so often, on any
/// executor. Dropping a list cancels it without harm to other callers.
///
/// Once 16 calls in a row have found a KMS down, the values that would need another call to it fail as
/// [`Unavailable`](crate::ErrorKind::Unavailable) without one. No observer is told of those.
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
    /// Starts on the next value. It is told whether to find that value's [`Needs`], which takes time.
    start_next: Box<dyn FnMut(bool) -> Option<Step<T>> + Send + 'a>,
    /// A value that is waiting has an error here, to hold its place.
    results: Vec<Result<T>>,
    /// It is made for the first value that has to wait.
    waiting: Option<Waiting<T>>,
}

/// The work on one value of a list.
pub(crate) struct Step<T> {
    pub(crate) op: Op<T>,
    pub(crate) len: usize,
    pub(crate) needs: Needs,
}

impl<'a, T> ListOp<'a, T> {
    pub(crate) fn new(len: usize, start_next: impl FnMut(bool) -> Option<Step<T>> + Send + 'a) -> Self {
        Self { start_next: Box::new(start_next), results: Vec::with_capacity(len), waiting: None }
    }

    /// Blocks this thread until every result is there, as [`Op::wait`] does for one.
    pub fn wait(self) -> Vec<Result<T>> {
        pollster::block_on(self)
    }

    /// Works on one value, and gives its length. `None` when all are done.
    #[inline]
    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<Option<usize>> {
        let (mut calls, mut is_idle) = (0, true);
        if let Some(waiting) = self.waiting.as_mut().filter(|waiting| !waiting.is_idle()) {
            if let Poll::Ready(Some((place, result))) = waiting.poll_next(cx) {
                self.results[place.index] = result;
                return Poll::Ready(Some(place.len));
            }
            (calls, is_idle) = (waiting.calls(), false);
        }
        if calls >= MAX_CALLS {
            return Poll::Pending;
        }
        let Some(Step { op, len, needs }) = (self.start_next)(!is_idle) else {
            return if calls > 0 { Poll::Pending } else { Poll::Ready(None) };
        };
        match op.into_state() {
            State::Ready(result) => self.results.push(result),
            State::Pending(future) => {
                let place = Place { index: self.results.len(), len, needs };
                let pushed = self.waiting.get_or_insert_with(Waiting::new).push(place, future);
                self.results.push(Err(pushed.err().unwrap_or_else(already_taken)));
            }
        }
        Poll::Ready(Some(len))
    }
}

impl<T> Unpin for ListOp<'_, T> {}

impl<T> Future for ListOp<'_, T> {
    type Output = Vec<Result<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(waiting) = &mut self.waiting {
            waiting.notice_fork();
        }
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
