//! Files that once passed although keys were gone, or in which an audit saw too little or too much.

use insta::assert_snapshot;
use k8s_enc::backup::Backup;
use k8s_enc::rotation::{RewriteOptions, Risk, Scan, Summary};
use pollster::block_on;

use crate::bad_etcd::{PAGE, branch_and_leaf, edited, number};
use crate::files::*;
use crate::kine::Kine;
use crate::support::configs::{both, old};
use crate::support::{assert_says, wording};

fn verification(backup: &Backup) -> Summary {
    block_on(Scan::new(backup).verify(&both())).unwrap().summary().clone()
}

#[test]
fn no_lower_count_in_a_page_passes() {
    let (branch, leaf) = branch_and_leaf();
    for page in [branch, leaf] {
        for count in 0..number(&database(), page + 10, 2) as u16 {
            assert_says(open(&edited(page + 10, &count.to_le_bytes())).unwrap_err(), "bbolt surgery");
        }
    }
}

#[test]
fn a_gap_in_the_revisions_is_refused_unless_it_was_compacted() {
    let mut bytes = database();
    for mark in [&b"finishedCompactRev"[..], b"scheduledCompactRev"] {
        for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, mark)) {
            bytes[at + mark.len()..][..8].copy_from_slice(&2_u64.to_be_bytes());
        }
    }
    assert_snapshot!(refusal_of(open(&bytes)));
}

#[test]
fn a_meta_page_with_another_header_is_refused() {
    let mut messages = Vec::new();
    for at in [0, 8, PAGE, PAGE + 8] {
        messages.push(refusal_of(open(&edited(at, &[9]))));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_verdict_says_when_the_file_has_no_hash() {
    assert!(verification(&open(&snapshot()).unwrap()).warnings.is_empty());
    let backup = open(&database()).unwrap();
    for said in [
        verification(&backup).warnings,
        block_on(Scan::new(&backup).census()).unwrap().warnings,
        audit(&backup).live.warnings,
    ] {
        assert_says(said.concat(), "--skip-hash-check");
    }
}

#[test]
fn an_index_that_disagrees_with_kines_table_is_refused() {
    let kine = Kine::new();
    (0..50).for_each(|i| kine.put_secret(i, Some(&old())));
    let mut bytes = std::fs::read(kine.checkpointed()).unwrap();
    open(&bytes).unwrap();
    let last = memchr::memmem::rfind(&bytes, b"/default/s7").unwrap();
    bytes[last + 1] = b'D';
    assert_says(open(&bytes).unwrap_err(), ".recover");
}

#[test]
fn a_secret_under_a_key_without_a_slash_is_seen_by_an_audit_and_named_by_a_verification() {
    let kine = Kine::new();
    kine.put_secret(0, Some(&old()));
    kine.append("stray", false, SECRET);
    kine.append("stray-json", false, br#"{"kind":"Secret","apiVersion":"v1","data":{}}"#);
    let backup = Backup::open(kine.checkpointed()).unwrap();
    assert_eq!(rows(&audit(&backup).live), [("secrets", "old", 1), ("secrets", "identity", 2)]);
    assert_says(verification(&backup).warnings.concat(), "stray");
}

#[test]
fn a_nonce_is_never_taken_for_an_object() {
    let kine = Kine::new();
    kine.put_secret(0, Some(&old()));
    kine.run("PRAGMA secure_delete = OFF");
    for nonce in [&b"\xd9\xd9\xf7\xa3\x44kind..."[..], br#"{"kind":"..."#] {
        kine.append(
            "/registry/secrets/default/gone",
            false,
            &[b"k8s:enc:aesgcm:v1:k:", nonce, &[7; 99]].concat(),
        );
    }
    kine.run("CREATE TABLE left_behind AS SELECT * FROM kine");
    let free_space = audit(&Backup::open(kine.checkpointed()).unwrap()).free_space;
    assert!(free_space.rows.iter().any(|row| row.provider == "aesgcm"), "{free_space:?}");
    assert!(free_space.rows.iter().all(|row| row.provider != "identity"), "{free_space:?}");
}

#[test]
fn a_reencrypted_file_of_kine_has_nothing_unerased() {
    let (kine, folder) = (Kine::new(), Folder::new());
    (0..600).for_each(|i| kine.put_secret(i * 7919 % 600, Some(&old())));
    let backup = Backup::open(kine.checkpointed()).unwrap();
    block_on(Scan::new(&backup).reencrypt(&both(), folder.path("new"), RewriteOptions::new())).unwrap();
    assert_eq!(audit(&Backup::open(folder.path("new")).unwrap()).unerased_bytes, 0);
}

#[test]
fn unauthenticated_values_are_counted_and_those_that_do_not_parse_are_listed() {
    let protobuf = b"k8s\0\n\x0c\n\x02v1\x12\x06Secret\x12\x09\x0a\x03\x0a\x01a\x12\x02ab";
    let (kine, json) = (Kine::new(), br#"{"kind":"Secret","data":[1,2,3]}"#);
    // A flipped bit of the IV flips the same bit of the plaintext.
    for (name, plain, flipped) in
        [("a", &protobuf[..], None), ("b", protobuf, Some(7)), ("c", json, None), ("d", json, Some(7))]
    {
        let mut stored = crate::support::write(&old().chain("secrets"), plain);
        flipped.iter().for_each(|at| stored["k8s:enc:aescbc:v1:old:".len() + at] ^= 0x10);
        kine.append(&format!("/registry/secrets/default/{name}"), false, &stored);
    }
    let report = verification(&Backup::open(kine.checkpointed()).unwrap());
    assert_eq!((report.unauthenticated, report.failed), (2, 2), "{report}");
    let backup = Backup::open(kine.checkpointed()).unwrap();
    let allowed =
        block_on(Scan::new(&backup).allow([Risk::Malformed]).verify(&both())).unwrap().summary().clone();
    assert_eq!((allowed.unauthenticated, allowed.malformed, allowed.failed), (4, 2, 0));
    assert_eq!(report.malformed_keys, ["/registry/secrets/default/b", "/registry/secrets/default/d"]);
    assert_snapshot!(wording(&report.warnings[0]));
}

#[test]
fn plaintext_in_a_log_beside_the_database_is_found() {
    let log = [b"\0\0/registry/secrets/default/db\x12\x40", SECRET].concat();
    let audit = audit(&open(&zip(&[("member/snap/db", &database()), ("member/wal/0.wal", &log)])).unwrap());
    assert_eq!(audit.other_files.rows[0].provider, "identity");
}
