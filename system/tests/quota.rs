//! A rewrite on an etcd that is nearly full.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use k8s_enc::ErrorKind;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::{Record, RewriteOptions, Scan, Store};
use pollster::block_on;

use testkit::grpc::{Action, Proxy, field};
use testkit::servers::*;
use testkit::support::configs::{both, new, old};
use testkit::support::{assert_says, object, write};

const VALUES: usize = 2000;

/// The values take 25 MiB of the 40, so a rewrite cannot finish in one go.
fn two_thirds_full(backend: Backend) -> Etcd {
    let etcd = Etcd::started_as(backend, &[&format!("--quota-backend-bytes={}", 40 << 20)]);
    fill(&etcd, VALUES);
    etcd
}

fn fill(etcd: &Etcd, count: usize) {
    let value = write(&old().chain("secrets"), &object([0; 12_000]));
    load(etcd, (0..count).map(|i| (format!("/registry/secrets/a/s{i:05}").into(), value.clone())));
}

fn make_room(etcd: &Etcd) {
    let revision = block_on(etcd.store().range("/none/", None, 1)).unwrap().revision;
    etcd.ctl(&["compact", "--physical", &revision.to_string()], b"");
    etcd.ctl(&["defrag", "--command-timeout=60s"], b"");
}

#[test]
fn a_rewrite_stops_short_of_the_quota_that_etcd_tells_and_resumes() {
    let etcd = two_thirds_full(Backend::Etcd36);
    let (store, mut checkpoint, mut stops) = (etcd.store(), None, 0);
    loop {
        let options = RewriteOptions::new().resume(checkpoint);
        let report = block_on(Scan::new(&store).rewrite(&both(), options)).unwrap();
        assert_eq!(etcd.ctl(&["alarm", "list"], b""), "");
        let Err(error) = report.check() else { break };
        assert!(error.kind() == ErrorKind::Incomplete && report.summary().rewritten > 500, "{error}");
        assert_says(error, "of its quota of 40.0 MiB");
        etcd.ctl(&["put", "compact_rev_key", "others can still write"], b"");
        make_room(&etcd);
        (checkpoint, stops) = (Some(report.checkpoint().unwrap().clone()), stops + 1);
    }
    assert!(stops > 0);
    assert_eq!(block_on(Scan::new(&store).verify(&new())).unwrap().summary().current, VALUES as u64);
}

#[test]
fn the_program_finds_the_quota_that_etcd_3_4_tells_only_in_its_metrics() {
    let etcd = two_thirds_full(Backend::Etcd34);
    fs::write(etcd.dir.path().join("config"), both().config().file()).unwrap();
    let mut rotate = k8s_enc("rotate");
    rotate.current_dir(etcd.dir.path()).args(["rewrite", "--etcd", &etcd.url, "--config=config"]);
    let result = output(rotate.arg("--checkpoint=checkpoint"), b"");
    assert_says(String::from_utf8_lossy(&result.stderr), "of its quota of 40.0 MiB");
    assert!(result.status.code() == Some(1) && etcd.dir.path().join("checkpoint").exists());
    assert_eq!(etcd.ctl(&["alarm", "list"], b""), "");
}

#[test]
fn on_the_alarm_a_write_is_not_repeated_and_the_way_out_is_named() {
    let etcd = two_thirds_full(Backend::Etcd34);
    let store = EtcdStore::new([&etcd.url], &Options::new().quota(0)).unwrap();
    let report = block_on(Scan::new(&store).rewrite(&both(), RewriteOptions::new())).unwrap();
    assert!(report.checkpoint().is_some());
    for step in ["compact", "defragment", "alarm disarm"] {
        assert_says(report.check().unwrap_err(), step);
    }
    let transactions = || {
        let metrics = etcd.metrics();
        let line =
            metrics.lines().find(|line| line.starts_with("grpc_server_started_total{grpc_method=\"Txn"));
        line.unwrap().rsplit(' ').next().unwrap().parse::<u64>().unwrap()
    };
    make_room(&etcd);
    let before = transactions();
    let error = block_on(store.swap(&Record::new("/k", "", 0), "v".into())).unwrap_err();
    assert_eq!((error.kind(), transactions() - before), (ErrorKind::Incomplete, 1));

    etcd.ctl(&["alarm", "disarm"], b"");
    let options = RewriteOptions::new().resume(report.checkpoint().cloned());
    block_on(Scan::new(&store).rewrite(&both(), options)).unwrap().check().unwrap();
}

#[test]
fn a_store_that_does_not_tell_its_size_is_rewritten_only_without_the_check() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    fill(&etcd, 50);
    // Unknown, PermissionDenied, Unimplemented, and no answer at all.
    for code in [Some(2), Some(7), Some(12), None] {
        let proxy = Proxy::start(&etcd.url, move |method, _| match code {
            _ if !method.ends_with("Status") => Action::Forward,
            Some(code) => Action::Refuse(code),
            None => Action::Hang,
        });
        let store = EtcdStore::new([&proxy.url], &Options::new()).unwrap();
        assert_says(block_on(store.check_writable(b"/k")).unwrap_err(), "--quota");
        let store = EtcdStore::new([&proxy.url], &Options::new().quota(0)).unwrap();
        let report = block_on(Scan::new(&store).rewrite(&both(), RewriteOptions::new().force(true))).unwrap();
        assert!(report.check().is_ok() && report.summary().rewritten == 50);
    }
}

/// Rewrites through a proxy that tells this version, a size of 1.9 GiB, and a quota of 0.
/// Gives how that ends, and how often the size was asked for.
fn rewrite_nearly_full(etcd: &Etcd, version: &str) -> (k8s_enc::Result<()>, usize) {
    let (mut status, polls) = (field(2, version.as_bytes()), Arc::new(AtomicUsize::new(0)));
    prost::encoding::int64::encode(3, &(1950 << 20), &mut status);
    prost::encoding::int64::encode(12, &0, &mut status);
    let counter = Arc::clone(&polls);
    let proxy = Proxy::start(&etcd.url, move |method, _| {
        if !method.ends_with("Status") {
            return Action::Forward;
        }
        counter.fetch_add(1, Relaxed);
        Action::Append(status.clone())
    });
    let store = EtcdStore::new([&proxy.url], &Options::new()).unwrap();
    let report = block_on(Scan::new(&store).rewrite(&both(), RewriteOptions::new().force(true))).unwrap();
    (report.check(), polls.load(Relaxed))
}

#[test]
fn the_first_releases_of_3_6_tell_the_default_quota_as_0() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    fill(&etcd, 100);
    let (ending, polls) = rewrite_nearly_full(&etcd, "3.6.4");
    assert_says(ending.unwrap_err(), "of its quota of 2048.0 MiB");
    assert!(polls < 20, "the writes that were waiting asked {polls} times");
    assert_says(rewrite_nearly_full(&etcd, "3.5.21").0.unwrap_err(), "--quota");
}
