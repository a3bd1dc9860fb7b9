//! When a reloader looks at its file, where it reads it, and who may refuse it.

use std::fs;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Waker};
use std::time::Duration;

use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::ErrorKind::{Incomplete, InvalidConfig};
use k8s_enc::config::{Config, Loader, Reloader};
use k8s_enc::kms::{Options, Version};
use k8s_enc::testing::{FakeKms, Fault, ManualClock};
use k8s_enc::{Error, Event, Op, Result};

use crate::support::configs::{config, gcm, kms, loader};
use crate::support::*;

struct Rig {
    _dir: tempfile::TempDir,
    path: PathBuf,
    clock: Arc<ManualClock>,
    reloader: Reloader,
}

fn first() -> Config {
    config("secrets", [gcm("a", 1)])
}

fn second() -> Config {
    config("secrets", [gcm("b", 2), gcm("a", 1)])
}

impl Rig {
    fn new(loader: Loader) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), Arc::new(ManualClock::new()));
        let path = dir.path().join("config");
        fs::write(&path, first().file()).unwrap();
        let reloader = loader.kms_options(Options::new().clock(clock.clone())).watch(&path).unwrap();
        Self { _dir: dir, path, clock, reloader }
    }

    fn refresh_after(&self, seconds: u64) -> Op<()> {
        self.clock.advance(Duration::from_secs(seconds));
        self.reloader.refresh()
    }

    /// Whether `config` is in force after a refresh.
    fn has_after(&self, seconds: u64, config: &Config) -> Result<bool> {
        self.refresh_after(seconds).wait()?;
        Ok(self.reloader.current().config().hash() == config.hash())
    }
}

fn is_pending<T>(op: &mut Op<T>) -> bool {
    Pin::new(op).poll(&mut task::Context::from_waker(Waker::noop())).is_pending()
}

#[test]
fn a_dropped_refresh_delays_nothing() {
    let fake = FakeKms::new();
    let (rig, new) = (Rig::new(loader(&fake)), config("secrets", [kms(Version::V2, "k")]));
    fs::write(&rig.path, new.file()).unwrap();
    drop(rig.refresh_after(60));
    assert!(!rig.has_after(0, &new).unwrap());
    drop(rig.refresh_after(1));

    fake.set_fault(Some(Fault::Hang));
    let mut started = rig.refresh_after(0);
    while fake.calls().status == 0 {
        assert!(is_pending(&mut started));
        std::thread::yield_now();
    }
    assert!(!rig.has_after(0, &new).unwrap(), "a second refresh does not wait for the first");
    drop(started);
    fake.set_fault(None);
    assert!(rig.has_after(0, &new).unwrap());
}

#[test]
fn a_file_that_was_missing_has_to_settle_too() {
    let rig = Rig::new(Loader::new());
    fs::remove_file(&rig.path).unwrap();
    let look = rig.refresh_after(60);
    fs::write(&rig.path, second().file()).unwrap();
    look.wait().unwrap();
    assert!(rig.has_after(0, &first()).unwrap());

    fs::remove_file(&rig.path).unwrap();
    assert_eq!(kind(rig.refresh_after(1).wait()), InvalidConfig);
    fs::write(&rig.path, second().file()).unwrap();
    _ = rig.refresh_after(60).wait();
    assert_eq!(rig.reloader.current().config().hash(), first().hash());
    assert!(rig.has_after(1, &second()).unwrap());
}

/// Opening a named pipe blocks until it has a writer, as opening a file on a lost mount would.
#[cfg(unix)]
#[test]
fn a_file_that_blocks_its_reader_does_not_block_the_caller() {
    let rig = Rig::new(Loader::new());
    fs::remove_file(&rig.path).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&rig.path).status().unwrap().success());
    let (path, (sender, receiver)) = (rig.path.clone(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let are_pending = [is_pending(&mut rig.refresh_after(60)), is_pending(&mut rig.reloader.reload())];
        sender.send((are_pending, rig))
    });
    let (are_pending, _rig) = receiver.recv_timeout(Duration::from_secs(20)).expect("the caller is blocked");
    assert_eq!(are_pending, [true; 2]);
    fs::write(path, first().file()).unwrap();
}

#[test]
fn the_interval_can_be_set_and_a_changed_file_still_settles() {
    for interval in [0, 5, 600] {
        let rig = Rig::new(Loader::new().reload_interval(Duration::from_secs(interval)));
        fs::write(&rig.path, second().file()).unwrap();
        let loaded_at = (0..).find(|&elapsed| rig.has_after(elapsed.min(1), &second()).unwrap());
        assert_eq!(loaded_at, Some(interval + 1));
    }
    let rig = Rig::new(Loader::new().reload_interval(Duration::MAX));
    assert!(rig.refresh_after(365 * 86_400).is_ready());
}

#[test]
fn a_veto_sees_both_configs_and_keeps_the_old_one_until_it_relents() {
    let (fake, new) = (FakeKms::new(), config("secrets", [kms(Version::V2, "k")]));
    let (asked, reported) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (questions, reports, caller) = (asked.clone(), reported.clone(), std::thread::current().id());
    let veto = move |old: &Config, new: &Config| {
        assert_ne!(std::thread::current().id(), caller);
        let mut questions = questions.lock().unwrap();
        questions.push([old, new].map(|config| config.hash().to_owned()));
        if questions.len() < 3 { Err(Error::new(Incomplete, "key a is in use")) } else { Ok(()) }
    };
    let observer = move |event: &Event<'_>| {
        if let Event::Reloaded { error, .. } = event {
            reports.lock().unwrap().push(error.map(Error::kind));
        }
    };
    let rig = Rig::new(loader(&fake).reload_veto(veto).observer(Arc::new(observer)));
    assert!(!rig.reloader.reload().wait().unwrap());
    fs::write(&rig.path, "not a config").unwrap();
    assert_eq!(kind(rig.reloader.reload().wait()), InvalidConfig);

    fs::write(&rig.path, new.file()).unwrap();
    assert_snapshot!(message_of(rig.reloader.reload().wait().unwrap_err(), ErrorKind::Incomplete));
    assert_eq!([60, 1, 60].map(|seconds| kind(rig.has_after(seconds, &new))), [Incomplete; 3]);
    assert_eq!((rig.reloader.current().config().hash(), fake.calls().status), (first().hash(), 0));
    assert!(rig.has_after(1, &new).unwrap());
    assert_eq!(*asked.lock().unwrap(), [[first().hash(), new.hash()]; 3]);
    assert_eq!(*reported.lock().unwrap(), [Some(InvalidConfig), Some(Incomplete), Some(Incomplete), None]);
}

/// The call blocks the only thread on which `run` could go on.
#[cfg(feature = "tokio")]
#[test]
fn a_blocking_reload_finishes_the_one_that_a_task_of_its_thread_has_begun() {
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let rig = Rig::new(Loader::new().reload_interval(Duration::ZERO));
            fs::write(&rig.path, second().file()).unwrap();
            // One poll leaves it in the middle of a look at the file.
            let mut running = Box::pin(rig.reloader.run());
            assert!(running.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending());
            done.send((rig.reloader.reload().wait(), rig.reloader.refresh().wait())).unwrap();
        });
    });
    let (reloaded, refreshed) = is_done.recv_timeout(Duration::from_secs(60)).expect("the call hangs");
    assert!(reloaded.unwrap() && refreshed.is_ok());
}

#[test]
fn a_reload_that_is_no_longer_polled_holds_up_no_other() {
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let rig = Rig::new(Loader::new());
        fs::write(&rig.path, second().file()).unwrap();
        let mut neglected = [rig.reloader.reload(), rig.reloader.reload()];
        neglected.iter_mut().for_each(|op| _ = is_pending(op));
        rig.reloader.reload().wait().unwrap();
        done.send(rig.reloader.current().config().hash() == second().hash()).unwrap();
    });
    assert!(is_done.recv_timeout(Duration::from_secs(60)).expect("the call hangs"));
}

#[test]
fn an_applied_config_keeps_its_kms_and_passes_the_veto_and_the_health_check() {
    let mut messages = Vec::new();
    let (fake, events) = (FakeKms::new(), Arc::new(Mutex::new(Vec::new())));
    let seen = events.clone();
    let observer = move |event: &Event<'_>| match event {
        Event::ConfigLoaded { hash, .. } => seen.lock().unwrap().push(hash.to_string()),
        Event::Reloaded { error, .. } => seen.lock().unwrap().push(format!("{:?}", error.map(Error::kind))),
        _ => {}
    };
    let veto = |_: &Config, new: &Config| match new.hash() == first().hash() {
        true => Err(Error::new(Incomplete, "no")),
        false => Ok(()),
    };
    let with = |others: &[_]| config("secrets", [&[kms(Version::V2, "k")], others].concat());
    let (start, next, sick) = (with(&[]), with(&[gcm("a", 1)]), with(&[kms(Version::V2, "new")]));
    let reloader =
        loader(&fake).observer(Arc::new(observer)).reload_veto(veto).reloadable(start.clone()).unwrap();
    let live = reloader.chain("secrets");
    let stored = live.transform_to_storage(OBJECT, &cx()).wait().unwrap();

    fake.set_fault(Some(Fault::Down));
    assert!(reloader.apply(next.clone()).wait().unwrap() && !reloader.apply(next.clone()).wait().unwrap());
    assert_eq!(live.transform_from_storage(&stored, &cx()).now().unwrap().data, OBJECT);
    assert_eq!(kind(reloader.apply(first()).wait()), Incomplete);
    assert_eq!(kind(reloader.apply(sick).wait()), ErrorKind::Unavailable);
    assert_eq!(reloader.current().config().hash(), next.hash());
    assert_eq!(
        *events.lock().unwrap(),
        [start.hash(), next.hash(), "None", "Some(Incomplete)", "Some(Unavailable)"]
    );

    messages.push(message_of(reloader.reload().wait().unwrap_err(), ErrorKind::InvalidInput));
    messages.push(message_of(
        Rig::new(Loader::new()).reloader.apply(second()).wait().unwrap_err(),
        ErrorKind::InvalidInput,
    ));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_config_that_cannot_be_reloaded_is_not_applied_either() {
    let twins = config("secrets", [kms(Version::V1, "k"), kms(Version::V1, "k")]);
    assert_eq!(kind(Loader::new().reloadable(twins.clone())), InvalidConfig);
    let reloader = Loader::new().reload_interval(Duration::ZERO).reloadable(first()).unwrap();
    assert!(reloader.refresh().now().is_ok());
    assert_eq!(kind(reloader.apply(twins).wait()), InvalidConfig);
}
