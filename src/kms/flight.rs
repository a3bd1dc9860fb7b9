//! One call for many waiters.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};

use crate::error::Result;
use crate::sync::locked;

type Call<T> = BoxFuture<'static, Result<T>>;

/// A call that any of its clones can drive. It is dropped only when they all are.
pub(super) type Flight<T> = Shared<Call<T>>;

/// The calls under way, by key. A result is forgotten as soon as it is there.
pub(super) struct Flights<T> {
    table: Arc<Table<T>>,
    next_id: AtomicU64,
}

type Table<T> = Mutex<HashMap<Vec<u8>, (u64, WeakShared<Call<T>>)>>;

impl<T: Clone + Send + Sync + 'static> Flights<T> {
    pub(super) fn new() -> Self {
        Self { table: Arc::default(), next_id: AtomicU64::new(0) }
    }

    /// Joins the call under way for `key`. If there is none, `call` becomes it, not yet started.
    pub(super) fn join(
        &self,
        key: &[u8],
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Flight<T> {
        let mut table = locked(self.table.lock());
        if let Some(flight) = table.get(key).and_then(|(_, flight)| flight.upgrade()) {
            return flight;
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let landing = Landing { table: Arc::clone(&self.table), key: key.to_vec(), id };
        let call = async move {
            let _landing = landing;
            call.await
        };
        let flight = call.boxed().shared();
        table.extend(flight.downgrade().map(|flight| (key.to_vec(), (id, flight))));
        flight
    }
}

/// Takes a call out of the table when it ends, panics or is abandoned.
struct Landing<T> {
    table: Arc<Table<T>>,
    key: Vec<u8>,
    id: u64,
}

impl<T> Drop for Landing<T> {
    fn drop(&mut self) {
        let mut table = locked(self.table.lock());
        // An abandoned call may already have a successor.
        if table.get(&self.key).is_some_and(|(id, _)| *id == self.id) {
            table.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[test]
    fn finished_and_abandoned_calls_leave_nothing_behind() {
        let flights = Flights::new();
        drop(flights.join(b"abandoned", pending()));
        let (first, second) = (flights.join(b"k", ready(Ok(1))), flights.join(b"k", ready(Ok(2))));
        assert_eq!(pollster::block_on(second).unwrap(), 1);
        assert!(flights.table.lock().unwrap().is_empty());
        assert_eq!(pollster::block_on(flights.join(b"k", ready(Ok(3)))).unwrap(), 3);
        assert_eq!(pollster::block_on(first).unwrap(), 1);
    }
}
