//! Real files, damaged at random, and judged by etcd's tools, by SQLite and by a server that is started on them.
//!
//! `K8S_ENC_CASES` sets how many each test tries, and `K8S_ENC_SEED` which.
//!
//! A key may be lost unseen in a file without a hash, if one bit of its name is flipped or the file has become an
//! earlier state.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::Context;
use k8s_enc::backup::Backup;
use k8s_enc::config::Registry;
use k8s_enc::rotation::{Scan, Store, Swap};
use pollster::block_on;
use serde_json::Value;
use tempfile::TempDir;

use testkit::servers::*;
use testkit::snapshots::*;
use testkit::support::configs::{cbc, registry};

const PAGE: usize = 4096;

type Keys = Vec<Vec<u8>>;

/// Only Secrets are encrypted, and not so that a changed key would show.
fn config() -> Registry {
    registry("secrets", [cbc("old", 1)])
}

/// Creates, replaces and deletes values of many sizes.
fn churn(etcd: &Etcd, random: &mut fastrand::Rng, writes: usize) {
    let store = etcd.store();
    for _ in 0..writes {
        let resource = ["secrets", "pods"][random.usize(..2)];
        let key = format!("/registry/{resource}/default/o{}", random.usize(..250));
        let plain = format!(r#"{{"k":"{}"}}"#, "v".repeat(random.usize(..1 << 12) >> random.usize(..8)));
        let value = config()
            .chain(resource)
            .transform_to_storage(plain.as_bytes(), &Context::new(&key))
            .now()
            .unwrap();
        if let Swap::Conflict(old) =
            block_on(store.create_if_absent(key.as_bytes(), value.clone().into())).unwrap()
        {
            let change = if random.u8(..4) == 0 {
                block_on(store.delete_if_unchanged(&old))
            } else {
                block_on(store.swap(&old, value.into()))
            };
            assert!(matches!(change.unwrap(), Swap::Done));
        }
    }
}

/// One file at two times, without a hash.
fn earlier_and_later(backend: Backend, random: &mut fastrand::Rng) -> [Vec<u8>; 2] {
    let etcd = Etcd::started_as(backend, if backend.is_kine() { &[] } else { &["--unsafe-no-fsync"] });
    churn(&etcd, random, 400);
    if !backend.is_kine() {
        compact_and_defragment(&etcd);
    }
    [150, 60].map(|writes| {
        churn(&etcd, random, writes);
        let path = etcd.dir.path().join("state.db");
        if backend.is_kine() {
            etcd.sqlite("PRAGMA wal_checkpoint(TRUNCATE)")
        } else {
            save(&etcd, &path)
        }
        let bytes = fs::read(path).unwrap();
        bytes[..bytes.len() / PAGE * PAGE].to_vec()
    })
}

fn damaged([earlier, later]: &[Vec<u8>; 2], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = later.clone();
    let [page, other] = [(); 2].map(|()| random.usize(..earlier.len() / PAGE) * PAGE);
    match random.u8(..10) {
        0..=1 => bytes[random.usize(..later.len())] ^= 1 << random.u8(..8),
        // A page's header, and its first elements.
        2..=4 => bytes[page + random.usize(..16)] ^= 1 << random.u8(..8),
        5..=6 => bytes[page + random.usize(..64)] ^= 1 << random.u8(..8),
        7 => bytes[page..][..PAGE].fill(0),
        8 => bytes.copy_within(other..other + PAGE, page),
        // A copy that was taken while the server wrote.
        _ => {
            let part = page.min(other)..page.max(other) + PAGE;
            bytes[part.clone()].copy_from_slice(&earlier[part]);
        }
    }
    bytes
}

/// The keys that we count, if we pass the file.
fn ours(path: &Path) -> Option<Keys> {
    let backup = Backup::open(path).ok()?;
    let report = block_on(Scan::new(&backup).verify(&config())).ok()?;
    report.check_opens().ok()?;
    assert!(report.summary().warnings[0].contains("no hash"));
    Some(
        backup
            .keys(if backup.format() == k8s_enc::backup::Format::Kine { b"/" } else { b"" })
            .map(Vec::from)
            .collect(),
    )
}

fn passes(command: &mut Command) -> Option<Vec<u8>> {
    Some(output(command, b"")).filter(|result| result.status.success()).map(|result| result.stdout)
}

/// What `bbolt check` reads, if that and `etcdutl snapshot status` pass the file.
fn bbolt_dump(path: &Path) -> Option<Value> {
    passes(etcd_files().args(["snapshot", "status"]).arg(path))?;
    serde_json::from_slice(&passes(etcd_files().arg("dump").arg(path))?).ok()
}

fn passes_integrity_check(path: &Path) -> bool {
    let script = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('PRAGMA integrity_check').fetchone())";
    passes(Command::new(tool("python")).args(["-S", "-c", script]).arg(path))
        .is_some_and(|said| said == b"ok\n")
}

/// The keys of a server that is started on the file, if it starts.
fn served(backend: Backend, path: &Path) -> Option<Keys> {
    let mut etcd = if backend.is_kine() {
        Etcd::new(backend)
    } else {
        try_restore(backend, path, &["--skip-hash-check"])?
    };
    if backend.is_kine() {
        fs::copy(path, etcd.dir.path().join("state.db")).unwrap();
        etcd.start();
    } else {
        etcd.start_with("", &["--unsafe-no-fsync", "--heartbeat-interval=5", "--election-timeout=50"]);
    }
    let deadline = Instant::now() + Duration::from_secs(60);
    while Instant::now() < deadline && etcd.process.as_mut()?.0.try_wait().unwrap().is_none() {
        let range: &[_] = if backend.is_kine() { &["/", "--prefix"] } else { &["", "--from-key"] };
        if std::net::TcpStream::connect(etcd.url.trim_start_matches("http://")).is_ok()
            && let Some(reply) = passes(etcd.etcdctl().args(["get", "-w=json"]).args(range))
        {
            let reply: Value = serde_json::from_slice(&reply).unwrap();
            return Some(
                reply["kvs"]
                    .as_array()?
                    .iter()
                    .map(|kv| BASE64.decode(kv["key"].as_str().unwrap()).unwrap())
                    .collect(),
            );
        }
        thread::sleep(Duration::from_millis(10));
    }
    None
}

fn is_judged_as_by_the_real_tools(backend: Backend) {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (mut random, folder) = (fastrand::Rng::with_seed(number("K8S_ENC_SEED", 1)), TempDir::new().unwrap());
    let (files, path) = (earlier_and_later(backend, &mut random), folder.path().join("file"));
    let sound = files.each_ref().map(|file| {
        fs::write(&path, file).unwrap();
        (
            ours(&path).expect("a sound file is refused"),
            (!backend.is_kine()).then(|| bbolt_dump(&path).unwrap()),
        )
    });
    assert_eq!(served(backend, &path).as_ref(), Some(&sound[1].0));

    let latest = Backup::open(&path).unwrap().revision();
    let mut counts = BTreeMap::<_, u32>::new();
    for case in 0..number("K8S_ENC_CASES", 60) {
        let bytes =
            std::iter::repeat_with(|| damaged(&files, &mut random)).find(|bytes| *bytes != files[1]).unwrap();
        let is_one_bit = bytes.iter().zip(&files[1]).filter(|(a, b)| a != b).count() == 1;
        fs::write(&path, bytes).unwrap();
        let outcome = ours(&path).map_or("refused", |keys| {
            let dump = (!backend.is_kine())
                .then(|| bbolt_dump(&path).unwrap_or_else(|| panic!("bbolt refuses case {case}")));
            assert!(!backend.is_kine() || passes_integrity_check(&path), "SQLite refuses case {case}");
            match served(backend, &path) {
                Some(served) => assert!(served == keys, "the server has other keys in case {case}"),
                // Our verdict says that a changed lease, user or member would not show.
                None if dump
                    .is_some_and(|dump| dump["buckets"] != sound[1].1.as_ref().unwrap()["buckets"]) =>
                {
                    return "passed, with damage that the verdict excepts and that stops a server";
                }
                None => panic!("no server starts on case {case}"),
            }
            if sound.iter().any(|(sound, _)| *sound == keys) {
                "passed, with all keys"
            } else {
                // The last pages of an earlier state leave no gap.
                let is_earlier = Backup::open(&path).unwrap().revision() < latest;
                assert!(is_one_bit || is_earlier, "case {case} loses a key in another way");
                "passed, and a key is lost unseen"
            }
        });
        *counts.entry(outcome).or_default() += 1;
    }
    println!("{backend:?}: {counts:?}");
    assert!(counts["refused"] > 0 && counts["passed, with all keys"] > 0);
}

#[test]
fn of_etcd() {
    is_judged_as_by_the_real_tools(Backend::Etcd36);
}

#[test]
fn of_kine() {
    is_judged_as_by_the_real_tools(Backend::KineSqlite);
}

#[test]
fn no_sound_file_is_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for backend in [Backend::Etcd34, Backend::Etcd36, Backend::Etcd37, Backend::KineSqlite, Backend::OldKine]
    {
        let mut etcd = Etcd::started_as(backend, &[]);
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("saved");
        let check = |etcd: &Etcd, path: &Path| {
            _ = fs::remove_file(path);
            etcd.save(path);
            let (backup, live) = (Backup::open(path).unwrap(), keys_under(&etcd.store(), "/registry/", 1000));
            assert_eq!(backup.keys(b"/registry/").count(), live.len(), "{backend:?}");
        };
        for _ in 0..3 {
            churn(&etcd, &mut random, 150);
            check(&etcd, &path);
            if !backend.is_kine() {
                etcd.ctl(&["del", "--prefix", "/registry/pods/default/o1"], b"");
                etcd.ctl(&["compact", "--physical", &(revision(&etcd) - random.i64(0..20)).to_string()], b"");
                check(&etcd, &path);
            }
        }
        if !backend.is_kine() {
            compact_and_defragment(&etcd);
            check(&etcd, &path);
            let flags: &[_] =
                if backend == Backend::Etcd34 { &[] } else { &["--bump-revision=1000", "--mark-compacted"] };
            etcd = restore(backend, &path, flags);
            Backup::open(etcd.dir.path().join("data")).unwrap();
            etcd.start();
            etcd.wait();
            churn(&etcd, &mut random, 20);
            check(&etcd, &path);
        }
        etcd.process = None;
        Backup::open(etcd.dir.path()).unwrap();
    }
}
