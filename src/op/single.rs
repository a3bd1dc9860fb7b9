//! The result of one call.

use std::pin::Pin;
use std::{fmt, task};

use futures_util::future::{BoxFuture, join_all};

use crate::error::{Error, ErrorKind, Result};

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

pub(crate) enum State<T> {
    Ready(Result<T>),
    Pending(BoxFuture<'static, Result<T>>),
}

impl<T> Op<T> {
    /// An operation that has finished.
    #[inline]
    pub fn ready(result: Result<T>) -> Self {
        Self(Some(State::Ready(result)))
    }

    /// An operation that runs `future` when it is awaited.
    pub fn new(future: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(Some(State::Pending(Box::pin(future))))
    }

    /// Whether the result is there, so that [`now`](Self::now) would return it.
    #[inline]
    pub fn is_ready(&self) -> bool {
        !matches!(self.0, Some(State::Pending(_)))
    }

    /// The result if it is there. This never polls and never blocks.
    ///
    /// So it never warms a KMS provider either. [`refresh`](crate::Transformer::refresh) fetches the
    /// seed that writes, and [`try_now`](Self::try_now) lets you fetch an older one.
    ///
    /// # Errors
    ///
    /// The operation's own error, or [`WouldBlock`](ErrorKind::WouldBlock) if it has to wait.
    #[inline]
    pub fn now(self) -> Result<T> {
        match self.0 {
            Some(State::Ready(result)) => result,
            Some(State::Pending(_)) => Err(would_block()),
            None => Err(already_taken()),
        }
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
    /// The operation, unchanged, if it has to wait.
    #[inline]
    pub fn try_now(self) -> Result<Result<T>, Self> {
        if self.is_ready() { Ok(self.now()) } else { Err(self) }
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
    pub fn wait(mut self) -> Result<T> {
        if !self.is_ready() {
            self.block();
        }
        self.now()
    }

    /// Out of line, so that taking a result that is there stays cheap.
    #[inline(never)]
    fn block(&mut self) {
        *self = Self::ready(pollster::block_on(&mut *self));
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
        match self.into_state() {
            State::Ready(result) => Op::ready(next(result)),
            State::Pending(future) => Op::new(async move { next(future.await) }),
        }
    }

    #[inline]
    pub(crate) fn success_mut(&mut self) -> Option<&mut T> {
        match &mut self.0 {
            Some(State::Ready(Ok(value))) => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn into_state(self) -> State<T> {
        self.0.unwrap_or_else(|| State::Ready(Err(already_taken())))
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
        if let Some(State::Pending(future)) = &mut self.0 {
            let result = task::ready!(future.as_mut().poll(cx));
            *self = Self::ready(result);
        }
        task::Poll::Ready(Self(self.0.take()).now())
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
