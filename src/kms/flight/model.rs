//! The single flight, model-checked: loom runs each test under every order of its threads' steps.
//!
//! A lost wake-up leaves a thread asleep for good, which loom reports as a deadlock.

use std::future::{pending, poll_fn, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use loom::future::block_on;
use loom::sync::Mutex;
use loom::thread::spawn;

use super::{Flight, Flights};
use crate::error::{ErrorKind, Result};

/// A service that answers when it is told to.
#[derive(Default)]
struct Service {
    state: Mutex<(bool, Option<Waker>)>,
    running: AtomicUsize,
}

impl Service {
    fn call(self: &Arc<Self>) -> impl Future<Output = Result<u8>> + use<> {
        let this = Arc::clone(self);
        poll_fn(move |cx| {
            assert_eq!(this.running.fetch_add(1, SeqCst), 0, "two waiters polled the call at once");
            let mut state = this.state.lock().unwrap();
            state.1 = Some(cx.waker().clone());
            let has_answered = state.0;
            drop(state);
            // Another thread can run here, between the look and the return.
            drop(this.state.lock());
            this.running.fetch_sub(1, SeqCst);
            if has_answered { Poll::Ready(Ok(7)) } else { Poll::Pending }
        })
    }

    fn answer(&self) {
        let (_, waker) = std::mem::replace(&mut *self.state.lock().unwrap(), (true, None));
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

fn is_empty(flights: &Flights<u8>) -> bool {
    flights.0.lock().unwrap().is_empty()
}

fn poll_once(flight: &mut Flight<u8>) {
    _ = flight.poll_unpin(&mut Context::from_waker(Waker::noop()));
}

/// With three threads, only orders that interrupt a running thread at most this often are tried.
fn bounded(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(test);
}

/// Two waiters of one call, and a thread that answers it. `first` has the first waiter.
fn race(first: fn(Flight<u8>) -> Option<Flight<u8>>) {
    let (flights, service) = (Flights::default(), Arc::new(Service::default()));
    let (one, other) = (flights.join(b"k", service.call()), flights.join(b"k", pending()));
    let one = spawn(move || first(one));
    let answer = spawn(move || service.answer());
    assert_eq!(block_on(other).unwrap(), 7);
    assert!(is_empty(&flights));
    one.join().unwrap();
    answer.join().unwrap();
}

#[test]
fn every_waiter_gets_the_answer() {
    bounded(|| {
        race(|flight| {
            assert_eq!(block_on(flight).unwrap(), 7);
            None
        });
    });
}

#[test]
fn a_waiter_that_leaves_takes_no_wake_up_with_it() {
    bounded(|| {
        race(|mut flight| {
            poll_once(&mut flight);
            None
        });
    });
}

#[test]
fn a_waiter_that_is_never_polled_again_holds_up_no_other() {
    bounded(|| {
        race(|mut flight| {
            poll_once(&mut flight);
            Some(flight)
        });
    });
}

#[test]
fn an_abandoned_call_does_not_remove_its_successor() {
    loom::model(|| {
        let flights = Flights::default();
        let abandoned = flights.join(b"k", ready(Ok(1)));
        let leaver = spawn(move || drop(abandoned));
        let second = flights.join(b"k", ready(Ok(2)));
        leaver.join().unwrap();
        let third = flights.join(b"k", ready(Ok(3)));
        assert_eq!(block_on(third).unwrap(), block_on(second).unwrap());
        assert!(is_empty(&flights));
    });
}

#[test]
fn a_call_is_dropped_with_its_last_waiter() {
    loom::model(|| {
        let (flights, service) = (Flights::default(), Arc::new(Service::default()));
        let [mut one, mut other] = [(); 2].map(|()| flights.join(b"k", service.call()));
        let leaver = spawn(move || poll_once(&mut one));
        poll_once(&mut other);
        drop(other);
        leaver.join().unwrap();
        assert!(is_empty(&flights) && Arc::strong_count(&service) == 1);
    });
}

#[test]
fn a_panic_reaches_the_waiter_that_polled_and_fails_the_others() {
    loom::model(|| {
        let flights = Flights::default();
        let mut one = flights.join(b"k", poll_fn(|_| std::panic::resume_unwind(Box::new(()))));
        let other = flights.join(b"k", pending());
        assert!(catch_unwind(AssertUnwindSafe(|| poll_once(&mut one))).is_err());
        assert_eq!(block_on(other).unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!(block_on(flights.join(b"k", ready(Ok(1)))).unwrap(), 1);
    });
}
