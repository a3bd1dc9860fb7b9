//! Scans against a KMS that is limited, flaky, slow or down.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_timer::Delay;
use insta::assert_snapshot;
use k8s_enc::Secret;
use k8s_enc::kms::{Service, Status, V1Service, V2Service, Version, Wrapped};
use k8s_enc::rotation::Cancel;
use k8s_enc::testing::{FakeKms, Fault};
use tokio::sync::Mutex as FairMutex;

use super::*;
use crate::support::configs::{config, kms, loader};
use crate::support::{kind, message_of};

/// A KMS that asks a gate before each call, naming the method.
struct Gated<G>(FakeKms, Arc<G>);

trait Gate: Send + Sync + 'static {
    fn admit(&self, method: &'static str) -> impl Future<Output = Result<()>> + Send;
}

impl<G: Gate> V1Service for Gated<G> {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        self.1.admit("encrypt").await?;
        V1Service::encrypt(&self.0, key).await
    }

    async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
        // The health check wraps four bytes, and a value 32.
        self.1.admit(if ciphertext.len() < 60 { "ping" } else { "decrypt" }).await?;
        V1Service::decrypt(&self.0, ciphertext).await
    }
}

impl<G: Gate> V2Service for Gated<G> {
    async fn status(&self) -> Result<Status> {
        self.1.admit("status").await?;
        self.0.status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        self.1.admit("encrypt").await?;
        V2Service::encrypt(&self.0, seed, uid).await
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        self.1.admit("decrypt").await?;
        V2Service::decrypt(&self.0, wrapped, uid).await
    }
}

fn under(version: Version) -> Config {
    config("*.*", [kms(version, "k"), cbc("old", 1)])
}

fn gated(version: Version, gate: &Arc<impl Gate>) -> Registry {
    let gate = gate.clone();
    let connect = move |_: &_| {
        let service = Gated(FakeKms::new(), gate.clone());
        Ok(if version == Version::V1 { Service::v1(service) } else { Service::v2(service) })
    };
    Loader::new().connector(connect).build(under(version)).unwrap()
}

fn store_under(version: Version, count: usize) -> MemoryStore {
    filled(&loader(&FakeKms::new()).build(under(version)).unwrap(), count)
}

fn refusal(why: &str) -> Result<()> {
    Err(Error::new(ErrorKind::Unavailable, why))
}

/// Refuses the calls that a function picks, by their method and their number.
struct Refusing<F>(AtomicUsize, F);

fn refusing<F: Fn(&str, usize) -> bool + Send + Sync + 'static>(pick: F) -> Arc<Refusing<F>> {
    Arc::new(Refusing(AtomicUsize::new(0), pick))
}

impl<F: Fn(&str, usize) -> bool + Send + Sync + 'static> Gate for Refusing<F> {
    async fn admit(&self, method: &'static str) -> Result<()> {
        if self.1(method, self.0.fetch_add(1, Relaxed)) { refusal("not now") } else { Ok(()) }
    }
}

#[test]
fn a_kms_with_a_quota_gives_a_proof_and_is_not_hammered() {
    // 200 calls in each fifth of a second.
    let window = Mutex::new((Instant::now(), 0));
    let gate = refusing(move |_, _| {
        let mut window = window.lock().unwrap();
        if window.0.elapsed() > Duration::from_millis(200) {
            *window = (Instant::now(), 0);
        }
        window.1 += 1;
        window.1 > 200
    });
    prove(&Scan::new(&store_under(Version::V1, 2000)), &gated(Version::V1, &gate)).unwrap();
    assert!(gate.0.load(Relaxed) < 3000, "{:?}", gate.0);
}

#[test]
fn passing_errors_fail_neither_a_verification_nor_a_rewrite() {
    for version in [Version::V1, Version::V2] {
        // The first call is a health check.
        let registry = gated(version, &refusing(|_, call| call % 500 == 0 || call == 3));
        prove(&Scan::new(&store_under(version, 2000)), &registry).unwrap();
        let report = rewrite(&Scan::new(&filled(&old(), 1000)), &registry).unwrap();
        assert_eq!((report.summary().rewritten, report.check().is_ok()), (1000, true));
    }
}

/// Serves one call at a time. One that finds too many before it would pass its deadline.
#[derive(Default)]
struct Serial {
    turn: FairMutex<()>,
    waiting: AtomicUsize,
    most_waiting: AtomicUsize,
    served: AtomicUsize,
    down_after: Option<usize>,
}

impl Gate for Serial {
    async fn admit(&self, _: &'static str) -> Result<()> {
        let ahead = self.waiting.fetch_add(1, Relaxed);
        self.most_waiting.fetch_max(ahead + 1, Relaxed);
        let is_late = ahead > 10 && self.down_after.is_none();
        let turn = self.turn.lock().await;
        Delay::new(Duration::from_micros(200)).await;
        let served = self.served.fetch_add(1, Relaxed);
        self.waiting.fetch_sub(1, Relaxed);
        drop(turn);
        if is_late || self.down_after.is_some_and(|calls| served >= calls) {
            refusal("too late")
        } else {
            Ok(())
        }
    }
}

#[test]
fn a_kms_that_serves_one_call_at_a_time_gives_a_proof_with_few_calls_wasted() {
    let gate = Arc::new(Serial::default());
    prove(&Scan::new(&store_under(Version::V1, 1000)), &gated(Version::V1, &gate)).unwrap();
    assert!(gate.served.load(Relaxed) < 1400, "{:?}", gate.served);
}

#[test]
fn a_healthy_kms_gets_as_many_calls_at_once_as_the_scan_allows() {
    let gate = Arc::new(Serial { down_after: Some(usize::MAX), ..Serial::default() });
    prove(&Scan::new(&store_under(Version::V1, 200)).concurrency(20), &gated(Version::V1, &gate)).unwrap();
    assert_eq!(gate.most_waiting.load(Relaxed), 20);
}

/// Fails the test if `job` does not end, instead of hanging it.
fn unless_stuck<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(job()));
    receiver.recv_timeout(Duration::from_secs(90)).expect("the job is stuck")
}

#[test]
fn a_kms_behind_a_fair_lock_that_goes_down_ends_the_scan() {
    let gate = Arc::new(Serial { down_after: Some(100), ..Serial::default() });
    let result =
        unless_stuck(move || prove(&Scan::new(&store_under(Version::V1, 1000)), &gated(Version::V1, &gate)));
    assert_eq!(kind(result), ErrorKind::Unavailable);
}

#[test]
fn a_cancellation_ends_the_wait_for_a_kms_that_never_answers() {
    let mut messages = Vec::new();
    for hang_at_start in [true, false] {
        let (fake, cancel) = (FakeKms::new(), Cancel::new());
        let registry = loader(&fake).build(under(Version::V1)).unwrap();
        fake.set_fault(hang_at_start.then_some(Fault::Hang));
        let (job_fake, job_cancel) = (fake.clone(), cancel.clone());
        std::thread::spawn(move || {
            while fake.calls().encrypt < if hang_at_start { 1 } else { 12 } {
                std::thread::yield_now();
            }
            cancel.cancel();
        });
        let report = unless_stuck(move || {
            let store = filled(&old(), 20);
            let scan = Scan::new(&store).page_size(10).cancel_on(job_cancel);
            rewrite(&scan.on_progress(|_| job_fake.set_fault(Some(Fault::Hang))), &registry)
        });
        assert_eq!(report.as_ref().ok().map(|report| report.summary().failed), (!hang_at_start).then_some(0));
        messages
            .push(message_of(report.and_then(|report| report.check()).unwrap_err(), ErrorKind::Incomplete));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_seed_that_cannot_be_unwrapped_is_not_asked_for_again_and_again() {
    let gate = refusing(|method, _| method == "decrypt");
    let store = store_under(Version::V2, 3000);
    let report = block_on(Scan::new(&store).verify(&gated(Version::V2, &gate))).unwrap();
    assert_eq!(report.summary().failed, 3000);
    assert!(gate.0.load(Relaxed) < 100, "{:?}", gate.0);
}

#[test]
fn values_under_a_disabled_v1_key_are_all_listed_with_few_retries() {
    let gate = refusing(|method, _| method == "decrypt");
    let store = store_under(Version::V1, 3000);
    let report = block_on(Scan::new(&store).verify(&gated(Version::V1, &gate))).unwrap();
    assert_eq!(report.summary().failed, 3000);
    assert!(gate.0.load(Relaxed) < 3200, "{:?}", gate.0);
}

#[test]
fn a_failure_to_write_is_not_blamed_on_the_seed_that_a_value_was_read_with() {
    let store = store_under(Version::V2, 100);
    // A KMS v1 wraps once for each value, and once for each health check.
    let writer = FakeKms::new();
    struct NoValues(FakeKms);
    impl V1Service for NoValues {
        async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
            if key.expose().len() == 32 {
                refusal("no wrapping today")?;
            }
            V1Service::encrypt(&self.0, key).await
        }

        async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
            V1Service::decrypt(&self.0, ciphertext).await
        }
    }
    let loader = Loader::new().connector(move |entry| {
        Ok(match entry.version {
            Version::V1 => Service::v1(NoValues(writer.clone())),
            _ => Service::v2(FakeKms::new()),
        })
    });
    let registry = loader.build(config("*.*", [kms(Version::V1, "new"), kms(Version::V2, "k")])).unwrap();
    let report = rewrite(&Scan::new(&store), &registry).unwrap();
    assert_eq!((report.summary().failed, report.summary().causes.len()), (100, 1));
}
