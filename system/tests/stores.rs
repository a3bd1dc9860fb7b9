//! The same jobs on each store that people run.

use std::collections::BTreeSet;

use k8s_enc::etcd::EtcdStore;
use k8s_enc::rotation::{RewriteOptions, Scan, Store};
use pollster::block_on;

use testkit::servers::*;
use testkit::support::configs::{both, new, old};
use testkit::support::{object, write};

const ROLES: &str = "/registry/clusterroles/";

/// Names that a role may have, and that MySQL orders in its own way. It ignores case, and compares
/// the end of a name as a space.
const AWKWARD: [&str; 19] = [
    "admin",
    "admin role",
    "admin!",
    "admin\"",
    "admin#",
    "admin-a",
    "admin.a",
    "admin:a",
    "admin_b",
    "adminA",
    "adminb",
    "adminZ",
    "admin0",
    "admin~",
    "edit",
    "Viewer",
    "view",
    "_under",
    "Zebra",
];

/// Enough keys in mixed case for a scan to narrow its ranges, and the awkward ones.
fn keys() -> BTreeSet<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut letter = || char::from(rng.choice(*b"abYZ_-.:09").unwrap());
    let many = (0..1500).map(|i| format!("/registry/secrets/{}/{}{}{i}x", letter(), letter(), letter()));
    many.chain(AWKWARD.map(|name| format!("{ROLES}{name}"))).collect()
}

fn sorted(store: &EtcdStore, prefix: &str, limit: usize) -> Vec<String> {
    let keys = keys_under(store, prefix, limit).into_iter().map(|key| String::from_utf8(key).unwrap());
    let mut keys: Vec<_> = keys.filter(|key| key != "/registry/health").collect();
    keys.sort();
    keys
}

fn no_key_is_missed_and_all_are_rotated(backend: Backend) {
    // On a busy MySQL, kine can acknowledge one of many concurrent creates and not store it.
    let at_once = if matches!(backend, Backend::KineMysql) { 1 } else { usize::MAX };
    let etcd = Etcd::started_as(backend, &[]);
    let (store, keys) = (etcd.store(), Vec::from_iter(keys()));
    // aescbc ignores the etcd key, so one value serves for all.
    let value = write(&old().chain("secrets"), &object("object"));
    for batch in keys.chunks(at_once) {
        create_all(&store, batch.iter().map(|key| (key.clone(), value.clone())));
    }

    for limit in [1, 2, 3] {
        assert_eq!(sorted(&store, ROLES, limit), keys[..AWKWARD.len()], "pages of {limit}");
    }
    for limit in [37, 1000] {
        assert!(sorted(&store, "/", limit) == keys, "pages of {limit}");
    }
    // A caller may start anywhere, even before the prefix.
    let in_order = keys_under(&store, "/registry/secrets/", 1000);
    for (i, after) in in_order.iter().enumerate().step_by(301) {
        let page = block_on(etcd.store().range("/registry/secrets/", Some(after), 100)).unwrap();
        let found = Vec::from_iter(page.records.iter().map(|record| record.key.to_vec()));
        assert!(!found.is_empty() && in_order[i + 1..].starts_with(&found), "after key {i}");
    }
    let first = block_on(store.range("/registry/secrets/", Some(b"/a"), 1)).unwrap();
    assert_eq!((&first.records[0].key[..], first.remaining), (&in_order[0][..], Some(1500)));

    let scan = Scan::new(&store);
    assert!(block_on(scan.verify(&new())).unwrap().proof().is_err());
    let report = block_on(scan.rewrite(&both(), RewriteOptions::new())).unwrap();
    report.check().unwrap();
    assert_eq!(report.summary().rewritten, keys.len() as u64);
    let verified = block_on(scan.verify(&new())).unwrap();
    assert!(verified.proof().is_ok() && verified.summary().current == keys.len() as u64);
}

#[test]
fn etcd_3_4() {
    no_key_is_missed_and_all_are_rotated(Backend::Etcd34);
}

#[test]
fn etcd_3_6() {
    no_key_is_missed_and_all_are_rotated(Backend::Etcd36);
}

#[test]
fn etcd_3_7() {
    no_key_is_missed_and_all_are_rotated(Backend::Etcd37);
}

#[test]
fn kine_on_sqlite() {
    no_key_is_missed_and_all_are_rotated(Backend::KineSqlite);
}

#[test]
fn kine_on_postgresql() {
    no_key_is_missed_and_all_are_rotated(Backend::KinePostgres);
}

#[test]
fn kine_on_mysql() {
    no_key_is_missed_and_all_are_rotated(Backend::KineMysql);
}

#[test]
fn kine_0_13() {
    no_key_is_missed_and_all_are_rotated(Backend::OldKine);
}
