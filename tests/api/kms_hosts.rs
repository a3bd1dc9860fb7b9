//! KMS providers in a host that drives nothing, blocks in a task, or has a service that hangs or panics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use k8s_enc::kms::{Kms, Options, Service, Status, V2Service, Wrapped};
use k8s_enc::testing::{FakeKms, Fault, ManualClock};
use k8s_enc::{Chain, ErrorKind, Provider, Result, Secret};

use crate::support::*;

/// A chain that nothing refreshes, and a value of its own, a minute after the KMS has got a new key.
fn after_a_new_key_id() -> (Chain, Vec<u8>, FakeKms, Arc<ManualClock>) {
    let (fake, clock) = (FakeKms::new(), Arc::new(ManualClock::new()));
    let kms = Kms::with_options("k", Service::v2(fake.clone()), Options::new().clock(clock.clone()));
    let chain = chain([kms.map(Provider::kms)]);
    let stored = write(&chain, OBJECT);
    fake.set_key_id("kek-2");
    clock.advance(Duration::from_secs(59));
    assert_eq!((is_stale(&chain, &stored), fake.calls().status), (Ok(false), 1));
    clock.advance(Duration::from_secs(1));
    (chain, stored, fake, clock)
}

/// Fails the test if `work` hangs.
#[cfg(feature = "config")]
fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    receiver.recv_timeout(Duration::from_secs(20)).expect("the call hangs or panics")
}

#[test]
fn reads_learn_of_a_new_key_id() {
    let (chain, stored, fake, _) = after_a_new_key_id();
    let stale = (0..100).filter(|_| is_stale(&chain, &stored).unwrap()).count();
    assert_eq!((stale, fake.calls().status), (100, 2));
}

#[test]
fn the_reads_of_a_list_share_one_status() {
    let (chain, stored, fake, _) = after_a_new_key_id();
    fake.set_fault(Some(Fault::Hang));
    let mut list = chain.transform_list_from_storage([(&stored, cx()); 100]);
    assert!((&mut list).now_or_never().is_none());
    fake.set_fault(None);
    assert!(list.wait().into_iter().all(|opened| opened.unwrap().stale));
    assert_eq!(fake.calls().status, 2);
}

#[test]
fn a_read_that_cannot_wait_takes_the_last_key_id() {
    let (chain, stored, fake, _) = after_a_new_key_id();
    let read = || chain.transform_from_storage(&stored, &cx()).and_then(|opened| Ok(opened.stale));
    assert!(!read().now().unwrap() && !read().try_now().unwrap().unwrap());
    assert_eq!(fake.calls().status, 1);
}

#[test]
fn reads_ask_a_plugin_that_is_down_every_10_s() {
    let (chain, stored, fake, clock) = after_a_new_key_id();
    let read_after = |seconds| {
        clock.advance(Duration::from_secs(seconds));
        (is_stale(&chain, &stored).unwrap(), fake.calls().status)
    };
    fake.set_fault(Some(Fault::Down));
    assert_eq!([0, 0, 9, 1].map(read_after), [(false, 2), (false, 2), (false, 2), (false, 3)]);
    fake.set_fault(None);
    assert_eq!(read_after(10), (true, 4));
}

#[test]
fn one_read_alone_waits_for_a_plugin_that_has_failed() {
    let (chain, stored, fake, clock) = after_a_new_key_id();
    fake.set_fault(Some(Fault::Down));
    assert_eq!(is_stale(&chain, &stored), Ok(false));
    fake.set_fault(Some(Fault::Hang));
    clock.advance(Duration::from_secs(10));
    let mut reads = [(); 3].map(|()| chain.transform_from_storage(&stored, &cx()));
    assert_eq!(reads.each_mut().map(|read| read.now_or_never().is_some()), [false, true, true]);
}

/// Takes a tokio lock for each call, which draws on the task's budget.
#[cfg(feature = "config")]
struct Locked(tokio::sync::Mutex<FakeKms>);

#[cfg(feature = "config")]
impl k8s_enc::kms::V1Service for Locked {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        k8s_enc::kms::V1Service::encrypt(&*self.0.lock().await, key).await
    }

    async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
        k8s_enc::kms::V1Service::decrypt(&*self.0.lock().await, ciphertext).await
    }
}

#[cfg(feature = "config")]
fn in_a_task(work: fn(Chain)) {
    in_time(move || {
        let chain = chain([Kms::new("k", Service::v1(Locked(FakeKms::new().into()))).map(Provider::kms)]);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(runtime.spawn(async move { work(chain) })).unwrap();
    });
}

#[cfg(feature = "config")]
#[test]
fn waiting_outlasts_a_tokio_tasks_budget() {
    in_a_task(|chain| (0..300).for_each(|_| _ = write(&chain, OBJECT)));
}

#[cfg(feature = "config")]
#[test]
fn waiting_for_a_list_outlasts_a_tokio_tasks_budget() {
    in_a_task(|chain| {
        assert!(chain.transform_list_to_storage([(OBJECT, cx()); 300]).wait().iter().all(Result::is_ok));
    });
}

/// Its first Status never ends, or panics.
struct FirstStatus {
    panics: bool,
    has_begun: AtomicBool,
    fake: FakeKms,
}

impl FirstStatus {
    fn service(panics: bool) -> Service {
        Service::v2(Self { panics, has_begun: false.into(), fake: FakeKms::new() })
    }
}

impl V2Service for FirstStatus {
    async fn status(&self) -> Result<Status> {
        if !self.has_begun.swap(true, Relaxed) {
            assert!(!self.panics, "the service panics");
            std::future::pending::<()>().await;
        }
        self.fake.status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        V2Service::encrypt(&self.fake, seed, uid).await
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        V2Service::decrypt(&self.fake, wrapped, uid).await
    }
}

#[test]
fn a_service_that_panics_fails_that_call_alone() {
    let kms = Kms::new("k", FirstStatus::service(true)).unwrap();
    assert_eq!(kind(kms.poll().wait()), ErrorKind::Unavailable);
    kms.poll().wait().unwrap();
}

#[cfg(feature = "config")]
#[test]
fn a_service_that_hangs_is_held_to_the_entrys_timeout() {
    use k8s_enc::config::{KmsConfig, Loader, ProviderConfig};

    let mut entry = KmsConfig::new(k8s_enc::kms::Version::V2, "k", "unix:///unused");
    entry.timeout = Duration::from_millis(20);
    let loader = Loader::new().connector(|_| Ok(FirstStatus::service(false)));
    let registry = loader.build(configs::config("secrets", [ProviderConfig::Kms(entry)])).unwrap();
    let kms = registry.kms_providers()[0].clone();
    let [first, second] = in_time(move || [kms.poll().wait(), kms.poll().wait()]);
    assert_says(first.as_ref().unwrap_err(), "20ms");
    assert!(kind(first) == ErrorKind::Unavailable && second.is_ok());
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn run_outlives_a_panic() {
    use k8s_enc::Event;

    let observer =
        |event: &Event<'_>| assert!(!matches!(event, Event::KmsCalled { .. }), "the observer panics");
    let loader = k8s_enc::config::Loader::new().connector(|_| Ok(FirstStatus::service(true)));
    let config = configs::config("secrets", [configs::kms(k8s_enc::kms::Version::V2, "k")]);
    for loader in [loader.clone(), loader.observer(Arc::new(observer))] {
        let task = tokio::spawn(loader.build(config.clone()).unwrap().run());
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert!(!task.is_finished());
    }
}
