//! The results of a list of calls.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use super::single::{Op, already_taken};
use super::waiting::{Place, Waiting};
use crate::error::Result;
use crate::support::block::block_on;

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
    run: Box<Run<'a, T>>,
    /// A value that is waiting has an error here, to hold its place.
    results: Vec<Result<T>>,
    /// It is made for the first value that has to wait.
    waiting: Option<Waiting<T>>,
}

/// Appends the results of the next values, and takes their cost off a budget of bytes.
type Run<'a, T> = dyn FnMut(&mut Vec<Result<T>>, &mut usize) -> Stop<T> + Send + 'a;

/// Why a [`Run`] has stopped.
enum Stop<T> {
    Spent,
    /// At a value of this length, which has not finished.
    Unfinished(Op<T>, usize),
    End,
}

impl<'a, T> ListOp<'a, T> {
    /// `start` is called for each of `values`, and tells the value's length through its second argument.
    #[inline]
    pub(crate) fn new<V>(
        mut values: impl ExactSizeIterator<Item = V> + Send + 'a,
        mut start: impl FnMut(V, &mut usize) -> Op<T> + Send + 'a,
    ) -> Self {
        let count = values.len();
        let run = move |results: &mut Vec<Result<T>>, budget: &mut usize| {
            while *budget > 0 {
                let (Some(value), mut len) = (values.next(), 0) else { return Stop::End };
                let op = start(value, &mut len);
                spend(budget, len);
                match op.finished() {
                    Ok(result) => results.push(result),
                    Err(op) => return Stop::Unfinished(op, len),
                }
            }
            Stop::Spent
        };
        Self { run: Box::new(run), results: Vec::with_capacity(count), waiting: None }
    }

    /// Blocks this thread until every result is there, as [`Op::wait`] does for one.
    pub fn wait(self) -> Vec<Result<T>> {
        block_on(self)
    }

    /// Takes the results that have come, and tells how many calls are still under way.
    fn collect(&mut self, cx: &mut Context<'_>, budget: &mut usize) -> usize {
        let Some(waiting) = &mut self.waiting else { return 0 };
        while *budget > 0
            && let Poll::Ready(Some((place, result))) = waiting.poll_next(cx)
        {
            self.results[place.index] = result;
            spend(budget, place.len);
        }
        waiting.calls()
    }

    fn set_aside(&mut self, op: Op<T>, len: usize) {
        let result = op.start(true).finished().unwrap_or_else(|op| {
            let place = Place { index: self.results.len(), len, needs: op.needs() };
            self.waiting.get_or_insert_with(Waiting::new).push(place, op)?;
            Err(already_taken())
        });
        self.results.push(result);
    }
}

#[inline]
fn spend(budget: &mut usize, len: usize) {
    *budget = budget.saturating_sub(len + BYTES_PER_VALUE);
}

impl<T> Unpin for ListOp<'_, T> {}

impl<T> Future for ListOp<'_, T> {
    type Output = Vec<Result<T>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (this, mut budget) = (self.get_mut(), BYTES_PER_TURN);
        if let Some(waiting) = &mut this.waiting {
            waiting.notice_fork();
        }
        loop {
            let calls = this.collect(cx, &mut budget);
            if budget == 0 {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            if calls >= MAX_CALLS {
                return Poll::Pending;
            }
            match (this.run)(&mut this.results, &mut budget) {
                Stop::Spent => {}
                Stop::Unfinished(op, len) => this.set_aside(op, len),
                Stop::End if calls > 0 => return Poll::Pending,
                Stop::End => return Poll::Ready(mem::take(&mut this.results)),
            }
        }
    }
}

impl<T> fmt::Debug for ListOp<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListOp").field("started", &self.results.len()).finish_non_exhaustive()
    }
}
