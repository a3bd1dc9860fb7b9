use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::ErrorKind::{InvalidConfig, Unavailable};
use k8s_enc::config::{Config, ProviderConfig, Reloader};
use k8s_enc::kms::{Options, Version};
use k8s_enc::testing::{FakeKms, Fault, ManualClock};

use crate::support::configs::*;
use crate::support::*;

struct Rig {
    _dir: tempfile::TempDir,
    path: PathBuf,
    fake: FakeKms,
    clock: Arc<ManualClock>,
    reloader: Reloader,
}

impl Rig {
    fn new(first: &Config) -> Self {
        let (dir, fake, clock) = (tempfile::tempdir().unwrap(), FakeKms::new(), Arc::new(ManualClock::new()));
        let path = dir.path().join("config");
        fs::write(&path, first.file()).unwrap();
        let reloader = loader(&fake).kms_options(Options::new().clock(clock.clone())).watch(&path).unwrap();
        Self { _dir: dir, path, fake, clock, reloader }
    }

    fn reload(&self, file: &[u8]) -> k8s_enc::Result<bool> {
        fs::write(&self.path, file).unwrap();
        self.reloader.reload().wait()
    }

    fn has(&self, config: &Config) -> bool {
        self.reloader.current().config().hash() == config.hash()
    }
}

#[test]
fn a_bad_file_or_an_unhealthy_new_plugin_leaves_the_last_good_config() {
    let (old, new) =
        (config("secrets", [gcm("a", 1)]), config("secrets", [kms(Version::V2, "k"), gcm("a", 1)]));
    let rig = Rig::new(&old);
    assert!(!rig.reload(old.file()).unwrap());
    assert_eq!(kind(rig.reload(b"")), InvalidConfig);
    assert_eq!(kind(rig.reload(&new.file()[..new.file().len() - 9])), InvalidConfig);
    assert_snapshot!(message_of(
        rig.reload(config("secrets", [0, 1].map(|_| kms(Version::V1, "k"))).file()).unwrap_err(),
        ErrorKind::InvalidConfig,
    ));
    fs::remove_file(&rig.path).unwrap();
    assert_eq!(kind(rig.reloader.reload().wait()), InvalidConfig);
    rig.fake.set_fault(Some(Fault::Unhealthy));
    assert_eq!(kind(rig.reload(new.file())), Unavailable);
    assert!(rig.has(&old));

    rig.fake.set_fault(None);
    assert!(rig.reload(new.file()).unwrap() && rig.has(&new));
}

#[test]
fn an_unchanged_plugin_keeps_its_seed_and_need_not_be_up() {
    let rig = Rig::new(&config("secrets", [kms(Version::V2, "k")]));
    let chain = rig.reloader.chain("secrets");
    let stored = chain.transform_to_storage(OBJECT, &cx()).wait().unwrap();
    rig.fake.set_fault(Some(Fault::Down));
    assert!(rig.reload(config("secrets", [gcm("a", 1), kms(Version::V2, "k")]).file()).unwrap());
    assert!(chain.transform_from_storage(stored, &cx()).now().unwrap().stale);
}

#[test]
fn the_file_is_looked_at_once_a_minute_and_a_valid_half_of_it_is_not_loaded() {
    let (old, new) = (config("secrets", [gcm("a", 1)]), config("secrets", [gcm("b", 2), gcm("a", 1)]));
    let (rig, half) = (Rig::new(&old), config("secrets", [gcm("b", 2)]));
    assert!(new.file().starts_with(half.file()));
    let tick = |seconds| {
        rig.clock.advance(Duration::from_secs(seconds));
        rig.reloader.refresh().wait().unwrap();
        (rig.has(&old), rig.has(&new))
    };
    fs::write(&rig.path, half.file()).unwrap();
    assert_eq!([tick(30), tick(29), tick(1)], [(true, false); 3]);
    fs::write(&rig.path, new.file()).unwrap();
    assert_eq!([tick(1), tick(1)], [(true, false), (false, true)]);
}

#[test]
fn no_call_fails_through_100_reloads() {
    let providers =
        [gcm("a", 1), cbc("b", 2), kms(Version::V2, "c"), kms(Version::V1, "d"), ProviderConfig::Identity];
    let rotated = |by| config("secrets", providers.iter().cycle().skip(by).take(providers.len()).cloned());
    let (rig, calls, done) = (Rig::new(&rotated(0)), AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let work = || {
            let chain = rig.reloader.chain("secrets");
            while !done.load(Relaxed) {
                let stored = chain.transform_to_storage(OBJECT, &cx()).wait().unwrap();
                assert_eq!(*chain.transform_from_storage(stored, &cx()).wait().unwrap().data, *OBJECT);
                calls.fetch_add(1, Relaxed);
            }
        };
        let workers = [(); 4].map(|()| scope.spawn(work));
        let swaps = (1..=100).filter(|&round| {
            while calls.load(Relaxed) < round * 10 && !workers.iter().any(|worker| worker.is_finished()) {
                thread::yield_now();
            }
            rig.reload(rotated(round).file()).unwrap_or(false)
        });
        let swaps = swaps.count();
        done.store(true, Relaxed);
        assert_eq!(swaps, 100);
    });
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn one_task_polls_and_reloads() {
    let (rig, new) =
        (Rig::new(&config("secrets", [kms(Version::V2, "k")])), config("*.", [kms(Version::V2, "k")]));
    tokio::spawn(rig.reloader.run());
    tokio::task::yield_now().await;
    fs::write(&rig.path, new.file()).unwrap();
    rig.fake.set_key_id("kek-2");
    rig.clock.advance(Duration::from_secs(60));
    // The file is read on a thread that the paused clock does not wait for.
    for _ in 0..50 {
        tokio::time::sleep(Duration::from_secs(2)).await;
        thread::sleep(Duration::from_millis(100));
        if rig.has(&new) {
            break;
        }
        rig.clock.advance(Duration::from_secs(1));
    }
    assert!(rig.has(&new));
    assert_eq!(
        (rig.reloader.current().kms_providers()[0].key_id(), rig.fake.calls().status),
        (Some("kek-2".into()), 2)
    );
}

#[test]
fn a_file_that_changes_while_its_new_plugin_is_checked_is_not_loaded() {
    let old = config("secrets", [gcm("a", 1)]);
    let rig = Rig::new(&old);
    fs::write(&rig.path, config("secrets", [kms(Version::V2, "k")]).file()).unwrap();
    rig.fake.set_fault(Some(Fault::Hang));
    thread::scope(|scope| {
        let reload = scope.spawn(|| rig.reloader.reload().wait());
        while rig.fake.calls().status == 0 && !reload.is_finished() {
            thread::yield_now();
        }
        fs::write(&rig.path, config("secrets", [kms(Version::V2, "k"), gcm("a", 1)]).file()).unwrap();
        rig.fake.set_fault(None);
        assert_snapshot!(message_of(reload.join().unwrap().unwrap_err(), ErrorKind::InvalidConfig));
    });
    assert!(rig.has(&old));
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_registrys_task_follows_the_key_id() {
    let rig = Rig::new(&config("secrets", [kms(Version::V2, "k")]));
    let registry = rig.reloader.current();
    tokio::spawn(registry.run());
    for key_id in ["kek-2", "kek-3"] {
        rig.fake.set_key_id(key_id);
        rig.clock.advance(Duration::from_secs(60));
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(registry.kms_providers()[0].key_id().as_deref(), Some(key_id));
    }
}
