//! One call for many waiters.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use futures_util::task::AtomicWaker;

use crate::error::Result;
use crate::support::sync::locked;

type Call<T> = BoxFuture<'static, Result<T>>;

/// The calls under way, by key. A result is forgotten as soon as it is there.
pub(super) struct Flights<T>(Arc<Table<T>>);

type Table<T> = Mutex<HashMap<Vec<u8>, (WeakShared<Call<T>>, WakeAll)>>;

/// Wakes every waiter of one call. Its address also tells that call from a later one.
type WakeAll = Arc<AtomicWaker>;

impl<T: Clone + Send + Sync + 'static> Flights<T> {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// Joins the call under way for `key`. If there is none, `call` becomes it, not yet started.
    pub(super) fn join(
        &self,
        key: &[u8],
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Flight<T> {
        let mut table = locked(self.0.lock());
        if let Some((call, wake_all)) =
            table.get(key).and_then(|(call, wake_all)| Some((call.upgrade()?, wake_all.clone())))
        {
            return Flight { call, wake_all, is_waiting: false };
        }
        let wake_all = WakeAll::default();
        let entry =
            RemoveOnDrop { table: Arc::clone(&self.0), key: key.to_vec(), wake_all: wake_all.clone() };
        let call = async move {
            let (entry, mut call) = (entry, pin!(call));
            poll_fn(|cx| {
                entry.wake_all.register(cx.waker());
                call.as_mut().poll(cx)
            })
            .await
        };
        let call = call.boxed().shared();
        table.extend(call.downgrade().map(|call| (key.to_vec(), (call, wake_all.clone()))));
        Flight { call, wake_all, is_waiting: false }
    }
}

/// One waiter. Any of them can drive the call, which is dropped only when they all are.
pub(super) struct Flight<T> {
    call: Shared<Call<T>>,
    wake_all: WakeAll,
    is_waiting: bool,
}

impl<T: Clone> Future for Flight<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        self.is_waiting = true;
        let poll = self.call.poll_unpin(cx);
        self.is_waiting = poll.is_pending();
        poll
    }
}

/// A waiter that leaves may be the only one that the call has woken, so the others must look again.
impl<T> Drop for Flight<T> {
    fn drop(&mut self) {
        if self.is_waiting {
            self.wake_all.wake();
        }
    }
}

/// Takes a call out of the table when it ends, panics or is abandoned.
struct RemoveOnDrop<T> {
    table: Arc<Table<T>>,
    key: Vec<u8>,
    wake_all: WakeAll,
}

impl<T> Drop for RemoveOnDrop<T> {
    fn drop(&mut self) {
        let mut table = locked(self.table.lock());
        // An abandoned call may already have a successor.
        if table.get(&self.key).is_some_and(|(_, wake_all)| Arc::ptr_eq(wake_all, &self.wake_all)) {
            table.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::task::{Wake, Waker};

    use super::*;

    #[derive(Default)]
    struct Flag(AtomicBool);

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::SeqCst);
        }
    }

    #[test]
    fn a_waiter_that_came_during_a_poll_is_woken_when_the_poller_leaves() {
        let (flights, woken) = (Flights::<()>::new(), Arc::new(Flag::default()));
        let second: Arc<Mutex<Option<Flight<()>>>> = Arc::default();
        let (joiner, waker) = (second.clone(), Waker::from(woken.clone()));
        let call = poll_fn(move |cx| {
            // The call's wake-up comes first, and then the second waiter.
            cx.waker().wake_by_ref();
            _ = joiner.lock().unwrap().as_mut().unwrap().poll_unpin(&mut Context::from_waker(&waker));
            Poll::Pending
        });
        let mut first = flights.join(b"k", call);
        *second.lock().unwrap() = Some(flights.join(b"k", pending()));
        assert!(first.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(first);
        assert!(woken.0.load(Ordering::SeqCst));
    }

    #[test]
    fn finished_and_abandoned_calls_leave_nothing_behind() {
        let flights = Flights::new();
        drop(flights.join(b"abandoned", pending()));
        let (first, second) = (flights.join(b"k", ready(Ok(1))), flights.join(b"k", ready(Ok(2))));
        assert_eq!(pollster::block_on(second).unwrap(), 1);
        assert!(flights.0.lock().unwrap().is_empty());
        assert_eq!(pollster::block_on(flights.join(b"k", ready(Ok(3)))).unwrap(), 3);
        assert_eq!(pollster::block_on(first).unwrap(), 1);
    }
}
