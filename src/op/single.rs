//! The result of one call.

use std::pin::Pin;
use std::{fmt, task};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::needs::Needs;
use crate::error::{Error, ErrorKind, Result};
use crate::support::block::block_on;

/// A finished result, or a future that has not started.
///
/// Local ciphers and cached KMS keys finish at once and allocate no future. Take the result in one
/// of four ways:
///
/// | Caller | Call | If a KMS has to be asked |
/// |---|---|---|
/// | async | `op.await` | waits |
/// | sync | [`op.wait()`](Self::wait) | blocks the thread |
/// | sync, must not block | [`op.now()`](Self::now) | fails with [`WouldBlock`](ErrorKind::WouldBlock) |
/// | sync, can hand work off | [`op.try_now()`](Self::try_now) | gives the `Op` back |
///
/// An `Op` borrows nothing, and dropping it cancels it without harm to other callers.
#[must_use = "take the result with `.await`, `.wait()` or `.now()`"]
pub struct Op<T>(Option<State<T>>);

enum State<T> {
    Ready(Result<T>),
    /// It gives the next operation, so that a long run of them does not nest.
    Pending(BoxFuture<'static, Op<T>>, Needs),
    /// What to do depends on whether the caller may wait, which the function is told.
    Deferred(Box<dyn FnOnce(bool) -> Op<T> + Send>),
}

impl<T> Op<T> {
    /// An operation that has finished.
    #[inline]
    pub fn ready(result: Result<T>) -> Self {
        Self(Some(State::Ready(result)))
    }

    /// An operation that runs `future` when it is awaited.
    pub fn new(future: impl Future<Output = Result<T>> + Send + 'static) -> Self
    where
        T: 'static,
    {
        Self(Some(State::Pending(Box::pin(future.map(Self::ready)), Needs::default())))
    }

    /// The operation that `start` gives, once it is known whether the caller may wait.
    pub(crate) fn deferred(start: impl FnOnce(bool) -> Self + Send + 'static) -> Self {
        Self(Some(State::Deferred(Box::new(start))))
    }

    /// Whether it has finished, so that no way of taking the result waits.
    #[inline]
    pub fn is_ready(&self) -> bool {
        matches!(self.0, Some(State::Ready(_)) | None)
    }

    /// The result if it is there. This never polls and never blocks.
    ///
    /// So it never warms a KMS provider either. [`refresh`](crate::Transformer::refresh) fetches the
    /// seed that writes, and [`try_now`](Self::try_now) lets you fetch an older one. A KMS v2 read whose
    /// Status is out of date does not fail here: it takes the last known key ID.
    ///
    /// # Errors
    ///
    /// The operation's own error, or [`WouldBlock`](ErrorKind::WouldBlock) if it has to wait.
    #[inline]
    pub fn now(self) -> Result<T> {
        match self.0 {
            Some(State::Ready(result)) => result,
            _ => self.unfinished_now(),
        }
    }

    #[cold]
    #[inline(never)]
    fn unfinished_now(self) -> Result<T> {
        self.start(false).finished().unwrap_or_else(|_| Err(would_block()))
    }

    /// The result if it is there, or else the operation itself. This never polls and never blocks.
    ///
    /// Run the operation elsewhere, and the key that it waits for is cached for the next call. That does
    /// not help a KMS v1 write, which needs a new key each time, or a provider whose cache is off. There,
    /// use the result of the operation that was given back.
    ///
    /// ```
    /// use k8s_enc::{Chain, Context, Opened, Result};
    ///
    /// /// `None` means "ask again in a moment".
    /// fn read(chain: &Chain, stored: &[u8], cx: &Context<'_>) -> Option<Result<Opened>> {
    ///     match chain.transform_from_storage(stored, cx).try_now() {
    ///         Ok(result) => Some(result),
    ///         Err(pending) => {
    ///             tokio::spawn(pending);
    ///             None
    ///         }
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The operation, if it has to wait.
    #[inline]
    pub fn try_now(self) -> Result<Result<T>, Self> {
        self.finished().or_else(|op| op.start(false).finished())
    }

    /// Blocks this thread until the result is there.
    ///
    /// This crate's own KMS client needs no runtime of yours, but a service that you wrote on
    /// tokio does. In async code, use `.await`.
    ///
    /// # Errors
    ///
    /// The operation's own error.
    #[inline]
    pub fn wait(self) -> Result<T> {
        match self.0 {
            Some(State::Ready(result)) => result,
            _ => self.block(),
        }
    }

    /// Out of line, so that taking a result that is there stays cheap.
    #[cold]
    #[inline(never)]
    fn block(self) -> Result<T> {
        block_on(self)
    }

    /// Applies `next` to a success: at once if the result is there, otherwise when it comes.
    #[inline]
    pub fn and_then<U>(self, next: impl FnOnce(T) -> Result<U> + Send + 'static) -> Op<U>
    where
        T: 'static,
    {
        self.then(|result| result.and_then(next))
    }

    /// Like [`and_then`](Self::and_then), but `next` sees a failure too.
    #[inline]
    pub fn then<U>(self, next: impl FnOnce(Result<T>) -> Result<U> + Send + 'static) -> Op<U>
    where
        T: 'static,
    {
        self.then_op(|result| Op::ready(next(result)))
    }

    /// Goes on with the operation that `next` makes of a success. If neither has to wait, nor does the whole.
    ///
    /// ```
    /// use k8s_enc::{Chain, Context, Op};
    ///
    /// fn reencrypt(old: &Chain, new: Chain, stored: Vec<u8>, etcd_key: String) -> Op<Vec<u8>> {
    ///     let read = old.transform_from_storage(stored, &Context::new(&etcd_key));
    ///     read.and_then_op(move |opened| new.transform_to_storage(&opened.data, &Context::new(&etcd_key)))
    /// }
    /// ```
    #[inline]
    pub fn and_then_op<U>(self, next: impl FnOnce(T) -> Op<U> + Send + 'static) -> Op<U>
    where
        T: 'static,
    {
        self.then_op(|result| result.map_or_else(|error| Op::ready(Err(error)), next))
    }

    /// Like [`and_then_op`](Self::and_then_op), but `next` sees a failure too.
    #[inline]
    pub fn then_op<U>(self, next: impl FnOnce(Result<T>) -> Op<U> + Send + 'static) -> Op<U>
    where
        T: 'static,
    {
        match self.0 {
            Some(State::Ready(result)) => next(result),
            Some(State::Pending(future, needs)) => {
                Op(Some(State::Pending(Box::pin(future.map(|op| op.then_op(next))), needs)))
            }
            Some(State::Deferred(start)) => Op::deferred(|may_wait| start(may_wait).then_op(next)),
            None => next(Err(already_taken())),
        }
    }

    /// Tells a list what this waits for, if it waits.
    pub(crate) fn needing(mut self, what: Needs) -> Self {
        if let Some(State::Pending(_, needs)) = &mut self.0 {
            *needs = what;
        }
        self
    }

    pub(super) fn needs(&self) -> Needs {
        match self.0 {
            Some(State::Pending(_, needs)) => needs,
            _ => Needs::default(),
        }
    }

    /// Settles an operation that is deferred.
    pub(super) fn start(mut self, may_wait: bool) -> Self {
        while let Some(State::Deferred(start)) = self.0 {
            self = start(may_wait);
        }
        self
    }

    #[inline]
    pub(crate) fn success_mut(&mut self) -> Option<&mut T> {
        match &mut self.0 {
            Some(State::Ready(Ok(value))) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    /// The result, or the operation unchanged.
    #[inline]
    pub(crate) fn finished(self) -> Result<Result<T>, Self> {
        match self.0 {
            Some(State::Ready(result)) => Ok(result),
            None => Ok(Err(already_taken())),
            _ => Err(self),
        }
    }
}

#[cold]
pub(super) fn already_taken() -> Error {
    Error::invalid_input("the operation's result was already taken")
}

#[cold]
fn would_block() -> Error {
    Error::new(
        ErrorKind::WouldBlock,
        "the operation has to wait for a KMS; use `.await`, `.wait()` or `.try_now()`",
    )
}

impl<T> Unpin for Op<T> {}

impl<T> Future for Op<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> task::Poll<Result<T>> {
        loop {
            if let Some(State::Pending(future, _)) = &mut self.0 {
                *self = task::ready!(future.as_mut().poll(cx));
            }
            match self.take().start(true).finished() {
                Ok(result) => return task::Poll::Ready(result),
                Err(next) => *self = next,
            }
        }
    }
}

impl<T> fmt::Debug for Op<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Op").field("ready", &self.is_ready()).finish()
    }
}

/// Runs `ops` side by side to their ends, and gives the first failure.
pub(crate) fn all(ops: impl IntoIterator<Item = Op<()>>) -> Op<()> {
    let ops: Vec<_> = ops.into_iter().collect();
    if ops.iter().all(Op::is_ready) {
        return Op::ready(ops.into_iter().try_for_each(Op::now));
    }
    Op::new(async { join_all(ops).await.into_iter().collect() })
}
