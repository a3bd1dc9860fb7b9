//! What etcd keeps through a re-encryption, and what stays behind without one.

use std::fs;

use k8s_enc::backup::{Audit, Backup, Format};
use k8s_enc::config::ProviderConfig;
use k8s_enc::rotation::{Census, RewriteOptions, Scan};
use pollster::block_on;
use serde_json::Value;
use tempfile::TempDir;

use super::holds;
use testkit::servers::*;
use testkit::snapshots::*;
use testkit::support::assert_says;
use testkit::support::configs::{gcm, registry};

const SECRET: &str = "k8s\0\n\x0c\n\x02v1\x12\x06Secret\x1a\x0cin plaintext";

fn with_secrets(backend: Backend) -> Etcd {
    let etcd = Etcd::started_as(backend, &[]);
    let secret = |i| (format!("/registry/secrets/default/s{i}"), format!("{SECRET:600}").into_bytes());
    create_all(&etcd.store(), (0..200).map(secret));
    etcd
}

fn log_holds_plaintext(etcd: &Etcd) -> bool {
    let logs = fs::read_dir(etcd.dir.path().join("data/member/wal")).unwrap();
    logs.map(|entry| entry.unwrap().path()).any(|path| holds(&path, SECRET))
}

/// Each key's revisions, version and lease.
fn keys(etcd: &Etcd) -> Value {
    let reply = etcd.ctl(&["get", "/", "--prefix", "-w", "json"], b"");
    let mut keys = serde_json::from_str::<Value>(&reply).unwrap()["kvs"].take();
    keys.as_array_mut().unwrap().iter_mut().for_each(|record| record["value"] = Value::Null);
    keys
}

fn restores_with_all_but_history(backend: Backend) {
    let (mut etcd, folder) = (with_secrets(backend), TempDir::new().unwrap());
    let lease = etcd.ctl(&["lease", "grant", "9999"], b"").split(' ').nth(1).unwrap().to_owned();
    etcd.ctl(&["put", "/registry/secrets/default/s1", "--lease", &lease], SECRET.as_bytes());
    etcd.ctl(&["role", "add", "reader"], b"");
    etcd.ctl(&["user", "add", "alice", "--no-password"], b"");
    etcd.ctl(&["user", "grant-role", "alice", "reader"], b"");
    etcd.ctl(&["del", "/registry/secrets/default/s9", "--prefix"], b"");
    let (expected, latest) = (keys(&etcd), revision(&etcd));
    save(&etcd, &folder.path().join("old"));

    etcd.process = None;
    let member = Backup::open(etcd.dir.path().join("data/member/snap/db")).unwrap();
    let backup = Backup::open(folder.path().join("old")).unwrap();
    assert_eq!(
        (member.format(), member.revision(), backup.revision()),
        (Format::EtcdDatabase, latest, latest)
    );
    assert!(member.keys(b"").eq(backup.keys(b"")));

    let (registry, new) =
        (registry("secrets", [gcm("new", 2), ProviderConfig::Identity]), folder.path().join("new"));
    block_on(Scan::new(&member).reencrypt(&registry, &new, RewriteOptions::new())).unwrap();
    assert_says(
        run(etcd_files().args(["snapshot", "status", "-w", "json"]).arg(&new), b""),
        &format!("\"revision\":{latest},"),
    );
    let mut restored = restore(backend, &new, &[]);
    restored.start();
    restored.wait();
    assert_eq!((keys(&restored), revision(&restored)), (expected, latest));
    assert_says(
        restored.ctl(&["lease", "timetolive", &lease, "--keys"], b""),
        "/registry/secrets/default/s1]",
    );
    assert_says(restored.ctl(&["user", "get", "alice"], b""), "reader");
    let from_history = output(restored.etcdctl().args(["get", "/", "--rev", &(latest - 1).to_string()]), b"");
    assert_says(String::from_utf8_lossy(&from_history.stderr), "has been compacted");
    assert!(log_holds_plaintext(&etcd) && !log_holds_plaintext(&restored));

    // etcd can take the trees apart again.
    restored.ctl(&["del", "/", "--prefix"], b"");
    compact_and_defragment(&restored);
}

#[test]
fn each_etcd_restores_a_reencrypted_file_with_all_but_history() {
    [Backend::Etcd34, Backend::Etcd36, Backend::Etcd37].into_iter().for_each(restores_with_all_but_history);
}

#[test]
fn a_bumped_revision_is_kept() {
    let folder = TempDir::new().unwrap();
    let (old, new) = (folder.path().join("old"), folder.path().join("new"));
    save(&with_secrets(Backend::Etcd36), &old);
    let bumped = restore(Backend::Etcd36, &old, &["--bump-revision=1000", "--mark-compacted"]);
    let backup = Backup::open(bumped.dir.path().join("data/member/snap/db")).unwrap();
    let registry = registry("secrets", [gcm("new", 2), ProviderConfig::Identity]);
    block_on(Scan::new(&backup).reencrypt(&registry, &new, RewriteOptions::new())).unwrap();
    let mut restored = restore(Backend::Etcd36, &new, &[]);
    restored.start();
    restored.wait();
    assert_eq!((backup.revision(), revision(&restored)), (1201, 1201));
}

#[test]
fn the_audit_finds_plaintext_until_etcd_is_compacted_and_defragmented() {
    let etcd = with_secrets(Backend::Etcd36);
    let path = etcd.dir.path().join("snapshot");
    let plain_secrets = || {
        save(&etcd, &path);
        let backup = Backup::open(&path).unwrap();
        let Audit { live, history, free_space, .. } = block_on(Scan::new(&backup).audit()).unwrap();
        let count = |census: Census| {
            census.rows.iter().filter(|row| row.provider == "identity").map(|row| row.values).sum::<u64>()
        };
        let counts = [live, history, free_space].map(count);
        assert_eq!(holds(&path, SECRET), counts != [0; 3]);
        counts
    };
    let (store, registry) = (etcd.store(), registry("secrets", [gcm("new", 2), ProviderConfig::Identity]));
    block_on(Scan::new(&store).rewrite(&registry, RewriteOptions::new())).unwrap().check().unwrap();
    assert!(matches!(plain_secrets(), [0, 200, _]));
    etcd.ctl(&["compact", "--physical", &revision(&etcd).to_string()], b"");
    assert!(matches!(plain_secrets(), [0, 0, found] if found > 0));
    etcd.ctl(&["defrag"], b"");
    assert_eq!(plain_secrets(), [0, 0, 0]);
    assert!(log_holds_plaintext(&etcd));
}
