use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Waker};
use std::time::Duration;

use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::ErrorKind::{InvalidInput, Rejected, Unavailable, Undecryptable, WouldBlock};
use k8s_enc::kms::{Kms, Options, Service, Version};
use k8s_enc::testing::{FakeKms, Fault, ManualClock, Seeded};
use k8s_enc::{Chain, Header, Op, Provider, Transformer};

use crate::support::*;

struct Rig {
    fake: FakeKms,
    clock: Arc<ManualClock>,
    kms: Kms,
    chain: Chain,
}

impl Rig {
    fn new(version: Version, options: Options) -> Self {
        let (fake, clock) = (FakeKms::new(), Arc::new(ManualClock::new()));
        let service =
            if version == Version::V1 { Service::v1(fake.clone()) } else { Service::v2(fake.clone()) };
        let kms = Kms::with_options("k", service, options.clock(clock.clone())).unwrap();
        Self { chain: chain([Ok(Provider::kms(kms.clone()))]), fake, clock, kms }
    }

    fn v2() -> Self {
        Self::new(Version::V2, Options::new())
    }

    fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    /// Lets time pass, then does what a driver would.
    fn tick(&self, seconds: u64) -> Result<(), k8s_enc::ErrorKind> {
        self.pass(seconds);
        self.chain.refresh().wait().map_err(|error| error.kind())
    }
}

/// A value from another server, under a seed or key of its own.
fn foreign(version: Version) -> Vec<u8> {
    write(&Rig::new(version, Options::new()).chain, OBJECT)
}

fn is_pending<T>(op: &mut Op<T>) -> bool {
    Pin::new(op).poll(&mut task::Context::from_waker(Waker::noop())).is_pending()
}

#[test]
fn v1_uses_a_key_for_each_write_and_keeps_the_ones_in_use() {
    let Rig { fake, chain, .. } = Rig::new(Version::V1, Options::new().cache_size(2));
    let (first, second) = (write(&chain, OBJECT), write(&chain, OBJECT));
    assert_eq!(is_stale(&chain, &first), Ok(false));
    write(&chain, OBJECT);
    assert_eq!((is_stale(&chain, &first), fake.calls().encrypt, fake.calls().decrypt), (Ok(false), 3, 0));
    assert_eq!((is_stale(&chain, &second), fake.calls().decrypt), (Ok(false), 1));

    let Rig { fake, chain, .. } = Rig::new(Version::V1, Options::new().cache_size(0));
    assert_eq!(
        (is_stale(&chain, &first), is_stale(&chain, &first), fake.calls().decrypt),
        (Ok(false), Ok(false), 2)
    );
}

#[test]
fn v1_never_turns_a_failed_gcm_read_into_garbage() {
    let chain = chain([Seeded::new(1).kms_v1("k", &FakeKms::new())]);
    for _ in 0..5000 {
        // With its nonce and tag this body is whole blocks, so it is also tried as CBC.
        let mut stored = write(&chain, &[0; 36]);
        *stored.last_mut().unwrap() ^= 1;
        assert_eq!(kind(chain.transform_from_storage(stored, &cx()).now()), Undecryptable);
    }
}

#[test]
fn health_is_kept_20_s_when_good_and_3_s_when_bad() {
    for version in [Version::V1, Version::V2] {
        let rig = Rig::new(version, Options::new());
        let healthy_after = |seconds| {
            rig.pass(seconds);
            rig.chain.check_health().wait().is_ok()
        };
        assert!(healthy_after(0));
        rig.fake.set_fault(Some(Fault::Down));
        assert_eq!([healthy_after(19), healthy_after(1)], [true, false]);
        rig.fake.set_fault(None);
        assert_eq!([healthy_after(2), healthy_after(1)], [false, true]);
    }
}

#[test]
fn v2_polls_every_60_s_and_every_10_s_after_a_failure_and_never_for_a_read() {
    let rig = Rig::v2();
    let polls_after = |seconds| {
        _ = rig.tick(seconds);
        rig.fake.calls().status
    };
    assert_eq!([polls_after(0), polls_after(59), polls_after(1)], [1, 1, 2]);
    rig.fake.set_fault(Some(Fault::Down));
    assert_eq!([polls_after(60), polls_after(9), polls_after(1)], [3, 3, 4]);
    rig.fake.set_fault(None);
    assert_eq!(
        (is_stale(&rig.chain, &foreign(Version::V2)), polls_after(0), rig.fake.calls().encrypt),
        (Ok(false), 4, 1)
    );
}

#[test]
fn a_plugin_absent_at_start_is_unavailable_until_it_comes() {
    let (rig, stored) = (Rig::v2(), foreign(Version::V2));
    rig.fake.set_fault(Some(Fault::Down));
    assert_eq!((try_write(&rig.chain), is_stale(&rig.chain, &stored)), (Err(Unavailable), Err(Unavailable)));
    rig.fake.set_fault(None);
    rig.pass(3);
    assert_eq!((try_write(&rig.chain).is_ok(), is_stale(&rig.chain, &stored)), (true, Ok(false)));
}

#[test]
fn through_any_fault_reads_coast_for_ever_and_writes_for_3_minutes() {
    for fault in
        [Fault::Down, Fault::Unhealthy, Fault::EmptyKeyId, Fault::OversizedKeyId, Fault::MismatchedKeyId]
    {
        let rig = Rig::v2();
        let stored = write(&rig.chain, OBJECT);
        rig.fake.set_key_id("kek-2");
        rig.fake.set_fault(Some(fault));
        assert_eq!([rig.tick(60), rig.tick(120)], [Err(Unavailable); 2], "{fault:?}");
        assert_eq!(Header::parse(&write(&rig.chain, OBJECT)).unwrap().kms_key_id(), Some("kek-1"));
        rig.pass(1);
        assert_eq!(try_write(&rig.chain), Err(Unavailable), "{fault:?}");
        assert_eq!((rig.tick(365 * 86_400), is_stale(&rig.chain, &stored)), (Err(Unavailable), Ok(false)));

        rig.fake.set_fault(None);
        assert_eq!((rig.tick(10), is_stale(&rig.chain, &stored)), (Ok(()), Ok(true)));
        assert_eq!(Header::parse(&write(&rig.chain, OBJECT)).unwrap().kms_key_id(), Some("kek-2"));
    }
}

#[test]
fn undriven_an_expired_write_polls_for_itself() {
    let rig = Rig::v2();
    write(&rig.chain, OBJECT);
    rig.fake.set_key_id("kek-2");
    rig.pass(181);
    assert_eq!(kind(rig.chain.transform_to_storage(OBJECT, &cx()).now()), WouldBlock);
    assert_eq!(rig.fake.calls().status, 1);
    assert_eq!(Header::parse(&write(&rig.chain, OBJECT)).unwrap().kms_key_id(), Some("kek-2"));
}

#[test]
fn staleness_follows_the_key_id_from_a_to_b_and_back() {
    let (rig, mut stored) = (Rig::v2(), Vec::new());
    for (key_id, expected) in [("a", &[false][..]), ("b", &[true, false]), ("a", &[false, true, false])] {
        rig.fake.set_key_id(key_id);
        rig.tick(60).unwrap();
        stored.push(write(&rig.chain, OBJECT));
        assert_eq!(
            stored.iter().map(|value| is_stale(&rig.chain, value).unwrap()).collect::<Vec<_>>(),
            expected
        );
    }
    assert_eq!(
        (rig.fake.calls().encrypt, rig.fake.calls().decrypt, rig.kms.key_id()),
        (3, 0, Some("a".into()))
    );
}

#[test]
fn cached_seeds_are_bounded_expire_and_can_be_purged() {
    let (rig, a, b) =
        (Rig::new(Version::V2, Options::new().cache_size(1)), foreign(Version::V2), foreign(Version::V2));
    let decrypts_after = |seconds, stored: &[u8]| {
        rig.pass(seconds);
        assert_eq!(is_stale(&rig.chain, stored), Ok(false));
        rig.fake.calls().decrypt
    };
    assert_eq!([decrypts_after(0, &a), decrypts_after(86_399, &a), decrypts_after(1, &a)], [1, 1, 2]);
    assert_eq!([decrypts_after(0, &b), decrypts_after(0, &a)], [3, 4]);

    let own = write(&rig.chain, OBJECT);
    rig.kms.purge();
    rig.fake.set_fault(Some(Fault::Down));
    assert_eq!([is_stale(&rig.chain, &a), is_stale(&rig.chain, &own)], [Err(Unavailable); 2]);
}

#[test]
fn a_refusal_is_not_corruption_and_is_not_cached() {
    for version in [Version::V1, Version::V2] {
        let (rig, stored) = (Rig::new(version, Options::new()), foreign(version));
        rig.fake.set_fault(Some(Fault::DecryptDenied));
        assert_eq!(is_stale(&rig.chain, &stored), Err(Rejected));
        rig.fake.set_fault(None);
        assert_eq!(is_stale(&rig.chain, &stored), Ok(false));
    }
}

#[test]
fn decrypt_only_calls_nothing_else() {
    for version in [Version::V1, Version::V2] {
        let rig = Rig::new(version, Options::new().decrypt_only(true));
        rig.fake.set_key_id("kek-2");
        assert_eq!(
            (is_stale(&rig.chain, &foreign(version)), try_write(&rig.chain)),
            (Ok(false), Err(InvalidInput))
        );
        assert_eq!((rig.tick(60), rig.chain.check_health().now().is_ok()), (Ok(()), true));
        let calls = rig.fake.calls();
        assert_eq!((calls.status, calls.encrypt, calls.decrypt), (0, 0, 1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_cold_reads_make_one_decrypt_even_if_its_starter_is_cancelled() {
    for version in [Version::V1, Version::V2] {
        let (rig, stored) = (Rig::new(version, Options::new()), foreign(version));
        rig.chain.refresh().await.unwrap();
        let own = rig.chain.transform_to_storage(OBJECT, &cx()).await.unwrap();
        rig.fake.set_fault(Some(Fault::Hang));
        let mut starter = rig.chain.transform_from_storage(&stored, &cx());
        assert!(is_pending(&mut starter));
        let reads: Vec<_> =
            (0..1100).map(|_| tokio::spawn(rig.chain.transform_from_storage(&stored, &cx()))).collect();
        drop(starter);
        reads[..100].iter().for_each(|read| read.abort());
        assert!(
            rig.chain.transform_from_storage(own, &cx()).now().is_ok(),
            "a cached read waited for the hung one"
        );

        rig.fake.set_fault(None);
        for read in reads.into_iter().skip(100) {
            assert_eq!(*read.await.unwrap().unwrap().data, *OBJECT);
        }
        assert_eq!(rig.fake.calls().decrypt, 1);
    }
}

/// Gives the answers that it is told to.
struct Scripted(std::sync::Mutex<Vec<&'static str>>, k8s_enc::kms::Wrapped);

impl k8s_enc::kms::V2Service for Scripted {
    async fn status(&self) -> k8s_enc::Result<k8s_enc::kms::Status> {
        let mut status = k8s_enc::kms::Status::healthy("id");
        status.version = self.0.lock().unwrap().remove(0).into();
        Ok(status)
    }

    async fn encrypt(&self, _: &k8s_enc::Secret, _: &str) -> k8s_enc::Result<k8s_enc::kms::Wrapped> {
        Ok(self.1.clone())
    }

    async fn decrypt(&self, _: &k8s_enc::kms::Wrapped, _: &str) -> k8s_enc::Result<k8s_enc::Secret> {
        Ok([0; 31].into())
    }
}

#[test]
fn answers_that_break_the_protocol_are_named() {
    let mut messages = Vec::new();
    let kms = |versions: &[&'static str], len, annotation: (&str, usize)| {
        let mut wrapped = k8s_enc::kms::Wrapped::new("id", vec![1; len]);
        wrapped.annotations.insert(annotation.0.into(), vec![0; annotation.1]);
        Kms::new("k", Service::v2(Scripted(versions.to_vec().into(), wrapped))).unwrap()
    };
    let fault = |kms: &Kms| kms.poll().wait().unwrap_err();
    messages.push(message_of(fault(&kms(&["v3"], 1, ("a.b", 0))), ErrorKind::Unavailable));
    messages.push(message_of(fault(&kms(&["v2"], 0, ("a.b", 0))), ErrorKind::Rejected));
    messages.push(message_of(fault(&kms(&["v2"], 1025, ("a.b", 0))), ErrorKind::Rejected));
    messages.push(message_of(fault(&kms(&["v2"], 1, ("a/b", 0))), ErrorKind::Rejected));
    messages.push(message_of(fault(&kms(&["v2"], 1, ("a.b", 32_766))), ErrorKind::Rejected));

    let kms = kms(&["v2beta1", "v2"], 1024, ("a.b", 32_765));
    kms.poll().wait().unwrap();
    messages.push(message_of(fault(&kms), ErrorKind::Unavailable));
    let error = chain([Ok(Provider::kms(kms))])
        .transform_from_storage(foreign(Version::V2), &cx())
        .wait()
        .unwrap_err();
    messages.push(message_of(error, ErrorKind::Rejected));
    assert_snapshot!(messages.join("\n"));
}
