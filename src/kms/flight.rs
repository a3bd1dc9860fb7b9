//! One call for many waiters.
//!
//! Any waiter that is polled drives the call. Whenever the call can go on and nobody is polling it,
//! every waiter has been woken. So a waiter that leaves owes the others nothing, and wakes none.
//!
//! In unit tests the mutex is loom's, with which `model` tries every order of the steps. That mutex works only
//! within a model, so other tests of a KMS or a reloader belong in `tests/api`.

#[cfg(test)]
mod model;

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
#[cfg(not(test))]
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::BoxFuture;
#[cfg(test)]
use loom::sync::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::support::process;
use crate::support::sync::locked;

/// The calls under way, by key. A result is forgotten as soon as it is there.
pub(crate) struct Flights<T>(Arc<Table<T>>);

type Table<T> = Mutex<HashMap<Key, Weak<Call<T>>>>;

/// With the process ID, so that a forked child never waits for a call of its parent's.
type Key = (u32, Vec<u8>);

impl<T> Default for Flights<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Flights<T> {
    /// Joins the call under way for `key`. If there is none, `work` becomes it, not yet started.
    ///
    /// Await the flight before anything else. It keeps a call alive that another waiter has started and
    /// left, and that call may hold a lock in the service.
    pub(crate) fn join(
        &self,
        key: &[u8],
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Flight<T> {
        let key = (process::id(), key.to_vec());
        let mut table = locked(self.0.lock());
        let call = table.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let call = Arc::new(Call {
                table: Arc::clone(&self.0),
                key: key.clone(),
                stage: Mutex::new(Stage::Idle(Box::pin(work))),
                waiters: Arc::default(),
                next_waiter: AtomicU64::new(0),
            });
            table.insert(key, Arc::downgrade(&call));
            call
        });
        Flight { id: call.next_waiter.fetch_add(1, Ordering::Relaxed), call }
    }
}

/// One waiter. The call is dropped only when they all are.
pub(crate) struct Flight<T> {
    call: Arc<Call<T>>,
    id: u64,
}

impl<T> Flight<T> {
    /// Whether the call is this waiter's own work.
    #[allow(dead_code, reason = "only a reloader asks")]
    pub(crate) fn is_first(&self) -> bool {
        self.id == 0
    }
}

impl<T: Clone> Future for Flight<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.call.waiters.set(self.id, Some(cx.waker().clone()));
        let mut stage = locked(self.call.stage.lock());
        if let Stage::Done(result) = &*stage {
            return Poll::Ready(result.clone());
        }
        let Stage::Idle(work) = mem::replace(&mut *stage, Stage::BeingPolled) else {
            return Poll::Pending;
        };
        drop(stage);
        self.call.drive(work, self.id)
    }
}

impl<T> Drop for Flight<T> {
    fn drop(&mut self) {
        self.call.waiters.set(self.id, None);
    }
}

struct Call<T> {
    table: Arc<Table<T>>,
    key: Key,
    stage: Mutex<Stage<T>>,
    waiters: Arc<Waiters>,
    next_waiter: AtomicU64,
}

enum Stage<T> {
    Idle(BoxFuture<'static, Result<T>>),
    BeingPolled,
    Done(Result<T>),
}

impl<T> Call<T> {
    fn drive(&self, mut work: BoxFuture<'static, Result<T>>, driver: u64) -> Poll<Result<T>>
    where
        T: Clone,
    {
        locked(self.waiters.0.lock()).was_woken = false;
        let waker = Waker::from(Arc::clone(&self.waiters));
        match panic::catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(&mut Context::from_waker(&waker)))) {
            Ok(Poll::Pending) => {
                *locked(self.stage.lock()) = Stage::Idle(work);
                // Those that were woken during the poll, or came during it, found nothing to drive.
                let was_woken = locked(self.waiters.0.lock()).was_woken;
                if was_woken {
                    self.waiters.wake_all();
                }
                Poll::Pending
            }
            Ok(Poll::Ready(result)) => {
                self.finish(result.clone(), driver);
                Poll::Ready(result)
            }
            Err(cause) => {
                self.finish(Err(Error::new(ErrorKind::Unavailable, "the call panicked")), driver);
                panic::resume_unwind(cause)
            }
        }
    }

    fn finish(&self, result: Result<T>, driver: u64) {
        self.leave_table();
        *locked(self.stage.lock()) = Stage::Done(result);
        self.waiters.set(driver, None);
        self.waiters.wake_all();
    }

    fn leave_table(&self) {
        let mut table = locked(self.table.lock());
        // The call may already have a successor.
        if table.get(&self.key).is_some_and(|call| std::ptr::eq(call.as_ptr(), self)) {
            table.remove(&self.key);
        }
    }
}

impl<T> Drop for Call<T> {
    fn drop(&mut self) {
        self.leave_table();
    }
}

/// The waker of a call. Wakers are woken and dropped outside its lock, since either can run any code.
#[derive(Default)]
struct Waiters(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    wakers: BTreeMap<u64, Waker>,
    /// Since the call's latest poll began.
    was_woken: bool,
}

impl Waiters {
    fn set(&self, id: u64, waker: Option<Waker>) {
        let mut waiting = locked(self.0.lock());
        let _replaced = match waker {
            Some(waker) => waiting.wakers.insert(id, waker),
            None => waiting.wakers.remove(&id),
        };
        drop(waiting);
    }

    fn wake_all(&self) {
        let mut waiting = locked(self.0.lock());
        waiting.was_woken = true;
        let wakers = mem::take(&mut waiting.wakers);
        drop(waiting);
        wakers.into_values().for_each(Waker::wake);
    }
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        self.wake_all();
    }
}
