//! Services that refuse, answer wrongly or serve one call at a time, and callers that give up.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{self, Poll, Wake, Waker};

use k8s_enc::ErrorKind::{self, InvalidConfig, Rejected, Unavailable, Undecryptable, UnknownKey};
use k8s_enc::kms::{Kms, Service, Status, V1Service, V2Service, Wrapped};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{Chain, Error, Op, Provider, Result, Secret, Transformer};

use crate::support::*;

fn kms_chain(services: impl IntoIterator<Item = Service>) -> Chain {
    chain(services.into_iter().map(|service| Kms::new("k", service).map(Provider::kms)))
}

fn poll<T>(op: &mut Op<T>, waker: &Waker) -> Poll<Result<T>> {
    Pin::new(op).poll(&mut task::Context::from_waker(waker))
}

/// Says that it is healthy, and fails every other call with this kind.
struct Failing(ErrorKind);

impl V1Service for Failing {
    async fn encrypt(&self, _: &Secret) -> Result<Vec<u8>> {
        Err(Error::new(self.0, "no"))
    }

    async fn decrypt(&self, _: &[u8]) -> Result<Secret> {
        Err(Error::new(self.0, "no"))
    }
}

impl V2Service for Failing {
    async fn status(&self) -> Result<Status> {
        Ok(Status::healthy("id"))
    }

    async fn encrypt(&self, _: &Secret, _: &str) -> Result<Wrapped> {
        Err(Error::new(self.0, "no"))
    }

    async fn decrypt(&self, _: &Wrapped, _: &str) -> Result<Secret> {
        Err(Error::new(self.0, "no"))
    }
}

#[test]
fn a_refused_encrypt_is_no_outage_and_says_nothing_of_a_value() {
    let stored = write(&kms_chain([Service::v2(FakeKms::new())]), OBJECT);
    for (given, expected) in [
        (Rejected, Rejected),
        (Unavailable, Unavailable),
        (InvalidConfig, InvalidConfig),
        (Undecryptable, Rejected),
    ] {
        let [v1, v2] = [Service::v1(Failing(given)), Service::v2(Failing(given))].map(|one| kms_chain([one]));
        assert_eq!((try_write(&v2), is_stale(&v2, &stored)), (Err(expected), Err(expected)));
        assert_eq!(
            [v1.check_health(), v2.check_health(), v2.refresh()].map(|op| kind(op.wait())),
            [expected; 3]
        );
    }
}

#[test]
fn among_overlapping_entries_a_value_is_bad_only_if_all_of_them_say_so() {
    let stored = write(&kms_chain([Service::v1(FakeKms::new())]), OBJECT);
    for (kinds, expected) in [
        ([Undecryptable, Rejected], Rejected),
        ([Undecryptable, InvalidConfig], InvalidConfig),
        ([UnknownKey, Rejected], Rejected),
        ([Rejected, Unavailable], Unavailable),
        ([Undecryptable, Undecryptable], Undecryptable),
    ] {
        for order in [kinds, [kinds[1], kinds[0]]] {
            let chain = kms_chain(order.map(|kind| Service::v1(Failing(kind))));
            assert_eq!(is_stale(&chain, &stored), Err(expected), "{order:?}");
        }
    }
}

/// Wraps every key in this many bytes.
struct WrapsTo(usize);

impl V1Service for WrapsTo {
    async fn encrypt(&self, _: &Secret) -> Result<Vec<u8>> {
        Ok(vec![1; self.0])
    }

    async fn decrypt(&self, _: &[u8]) -> Result<Secret> {
        Ok(Secret::from(*b"ping"))
    }
}

#[test]
fn v1_takes_a_wrapped_key_of_1_to_65535_bytes() {
    for (len, expected) in [(0, Err(Rejected)), (1, Ok(())), (65_535, Ok(())), (65_536, Err(Rejected))] {
        let chain = kms_chain([Service::v1(WrapsTo(len))]);
        let health = chain.check_health().wait().map_err(|error| error.kind());
        assert_eq!((try_write(&chain).map(drop), health), (expected, expected), "{len} bytes");
    }
}

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_waiter_that_gives_up_wakes_no_other() {
    let stored = write(&kms_chain([Service::v1(FakeKms::new())]), OBJECT);
    let (fake, wakes) = (FakeKms::new(), Arc::new(WakeCount::default()));
    let (chain, waker) = (kms_chain([Service::v1(fake.clone())]), Waker::from(wakes.clone()));
    fake.set_fault(Some(Fault::Hang));
    let mut reads: Vec<_> = (0..4000).map(|_| chain.transform_from_storage(&stored, &cx())).collect();
    assert!(reads.iter_mut().all(|read| poll(read, &waker).is_pending()));
    reads.truncate(1);
    assert_eq!(wakes.0.load(Relaxed), 0);

    fake.set_fault(None);
    assert_eq!(wakes.0.load(Relaxed), 1);
    assert!(matches!(poll(&mut reads[0], &waker), Poll::Ready(Ok(_))));
    assert_eq!(fake.calls().decrypt, 1);
}

/// Serves one call at a time, in the order of their coming.
struct InTurn(tokio::sync::Mutex<FakeKms>);

impl V2Service for InTurn {
    async fn status(&self) -> Result<Status> {
        self.0.lock().await.status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        V2Service::encrypt(&*self.0.lock().await, seed, uid).await
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        V2Service::decrypt(&*self.0.lock().await, wrapped, uid).await
    }
}

#[test]
fn a_read_that_waits_for_status_does_not_hold_a_decrypt_that_nobody_polls() {
    let stored = write(&kms_chain([Service::v2(FakeKms::new())]), OBJECT);
    let fake = FakeKms::new();
    let kms = Kms::new("k", Service::v2(InTurn(fake.clone().into()))).unwrap();
    let chain = chain([Ok(Provider::kms(kms.clone()))]);
    kms.poll().wait().unwrap();
    fake.set_fault(Some(Fault::Hang));
    let mut first = chain.transform_from_storage(&stored, &cx());
    assert!(poll(&mut first, Waker::noop()).is_pending());
    kms.purge();
    let mut second = chain.transform_from_storage(&stored, &cx());
    assert!(poll(&mut second, Waker::noop()).is_pending());

    drop(first);
    fake.set_fault(None);
    assert!(matches!(poll(&mut second, Waker::noop()), Poll::Ready(Ok(_))));
}
