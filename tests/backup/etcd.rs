//! Reading and auditing etcd's file.

use std::fs::OpenOptions;
use std::io::Write;

use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::Result;
use k8s_enc::backup::{Backup, Format};
use k8s_enc::config::{Config, Loader};
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::rotation::{Cancel, ClusterState, Operator, Plan, RewriteOptions, Scan, Scope, Verdict};
use pollster::block_on;

use crate::files::*;
use crate::support::configs::{both, cbc, new, old, registry};
use crate::support::{kind, message_of};

#[test]
fn a_snapshot_and_a_members_database_hold_the_live_keys() {
    for (bytes, format) in [(snapshot(), Format::EtcdSnapshot), (database(), Format::EtcdDatabase)] {
        let backup = open(&bytes).unwrap();
        assert_eq!((backup.format(), backup.revision()), (format, 48));
        for page_size in [1, 7, 1000] {
            let census = block_on(Scan::new(&backup).page_size(page_size).census()).unwrap();
            assert_eq!(rows(&census), [("events", "old", 1), ("secrets", "old", 21)]);
        }
        assert_eq!(backup.get("/registry/secrets/default/s0").unwrap().unwrap().mod_revision, 46);
        assert_ne!(backup.get("/registry/events/default/leased").unwrap().unwrap().lease, 0);
        assert_eq!(backup.keys(b"/registry/secrets/default/s1").count(), 11);
    }
}

#[test]
fn it_verifies_only_under_its_own_key() {
    let backup = open(&snapshot()).unwrap();
    let verify = |registry| block_on(Scan::new(&backup).verify(&registry)).unwrap();
    assert_eq!(verify(old()).proof().unwrap().stale(), 0);
    assert_eq!(verify(both()).proof().unwrap().stale(), 22);
    for wrong in [new(), registry("*.*", [cbc("old", 9)])] {
        let report = verify(wrong);
        assert_eq!((report.summary().failed, kind(report.check_opens())), (22, ErrorKind::Incomplete));
    }
}

#[test]
fn it_is_read_only_and_says_that_it_is_a_backup() {
    let backup = open(&snapshot()).unwrap();
    assert_snapshot!(message_of(
        block_on(Scan::new(&backup).rewrite(&both(), RewriteOptions::new())).unwrap_err(),
        ErrorKind::Rejected,
    ));
}

#[test]
fn a_deleted_key_is_found_only_when_asked_for() {
    let (backup, key) = (open(&snapshot()).unwrap(), "/registry/secrets/default/deleted");
    assert_eq!(backup.deleted_keys(b"/").collect::<Vec<_>>(), [key.as_bytes()]);
    assert_eq!(backup.get(key).unwrap(), None);
    assert_eq!(backup.get_deleted("/registry/secrets/default/s0").unwrap(), None);

    let (record, scan) = (backup.get_deleted(key).unwrap().unwrap(), Scan::new(&backup));
    assert!(
        block_on(scan.decrypt(&old(), &record)).unwrap().starts_with(&[SECRET, b"\x22\x07deleted"].concat())
    );
    // Some of these keys pass the padding check.
    for fill in 2..=255 {
        let wrong = registry("*.*", [cbc("old", fill)]);
        assert_eq!(kind(block_on(scan.decrypt(&wrong, &record))), ErrorKind::Undecryptable);
    }
}

#[test]
fn the_audit_accounts_for_every_value_in_the_file() {
    let (bytes, backup) = (snapshot(), open(&snapshot()).unwrap());
    let audit = audit(&backup);
    assert_eq!(rows(&audit.live), [("events", "old", 1), ("secrets", "old", 21)]);
    assert_eq!(rows(&audit.history), [("secrets", "old", 2), ("secrets", "identity", 1)]);
    assert_eq!(rows(&audit.old_values), []);

    let free = rows(&audit.free_space);
    let found = |wanted| free.iter().filter(|(_, name, _)| *name == wanted).map(|row| row.2).sum::<u64>();
    assert!(found("identity") > 0 && audit.unerased_bytes > 600, "{audit:?}");
    assert_eq!(found("identity") + 1, occurrences(&bytes, SECRET));
    assert_eq!(found("old") + 24, occurrences(&bytes, b"k8s:enc:aescbc:v1:old:"));
    assert!(free.iter().all(|(resource, ..)| ["secrets", "events"].contains(resource)), "{free:?}");
}

#[test]
fn an_audit_under_the_wrong_root_is_not_clean() {
    let backup = open(&snapshot()).unwrap();
    let audit = block_on(Scan::new(&backup).layout(KubernetesLayout::new().root("/other")).audit()).unwrap();
    assert_eq!(rows(&audit.history), [("(unmapped)", "old", 2), ("secrets", "identity", 1)]);
    assert_snapshot!(message_of(audit.check().unwrap_err(), ErrorKind::Incomplete));
}

#[test]
fn an_audit_keeps_to_its_scope_and_can_be_cancelled() {
    let (backup, cancel) = (open(&snapshot()).unwrap(), Cancel::new());
    let scan =
        |resource| Scan::new(&backup).scope(Scope::whole().resources([resource])).cancel_on(cancel.clone());
    let events = block_on(scan("events").audit()).unwrap();
    assert_eq!((rows(&events.live), rows(&events.history)), (vec![("events", "old", 1)], vec![]));
    assert_eq!(Verdict::of(&block_on(scan("pods").audit()).unwrap().check()), Verdict::Incomplete);
    cancel.cancel();
    assert_eq!(kind(block_on(scan("events").audit())), ErrorKind::Incomplete);
}

#[test]
fn a_file_that_changes_gives_no_result() {
    let mut messages = Vec::new();
    let folder = Folder::new();
    let backup = Backup::open(folder.write("db", &database())).unwrap();
    OpenOptions::new().append(true).open(folder.path("db")).unwrap().write_all(&[0; 4096]).unwrap();
    let scan = Scan::new(&backup);
    messages.push(message_of(block_on(scan.verify(&old())).unwrap_err(), ErrorKind::Incomplete));
    messages.push(message_of(block_on(scan.audit()).unwrap_err(), ErrorKind::Incomplete));
    messages.push(message_of(
        block_on(scan.reencrypt(&both(), folder.path("new"), RewriteOptions::new())).unwrap_err(),
        ErrorKind::Incomplete,
    ));
    assert_eq!(folder.names(), ["db"]);
    assert_snapshot!(messages.join("\n"));
}

struct Unused;

impl Operator for Unused {
    async fn save(&mut self, _: &Plan) -> Result<()> {
        panic!("saved")
    }

    async fn roll_out(&mut self, _: &Config) -> Result<()> {
        panic!("rolled out")
    }

    async fn look(&mut self) -> Result<ClusterState> {
        ClusterState::of_hashes([old().config().hash()])
    }

    async fn snapshot(&mut self) -> Result<()> {
        panic!("took a snapshot")
    }
}

#[test]
fn no_plan_runs_on_a_backup() {
    let (backup, mut plan) = (open(&snapshot()).unwrap(), Plan::new(old().config(), new().config()).unwrap());
    let ending = block_on(plan.run(&Scan::new(&backup), &Loader::new(), RewriteOptions::new(), &mut Unused));
    assert_snapshot!(message_of(ending.unwrap_err(), ErrorKind::Incomplete));
}
