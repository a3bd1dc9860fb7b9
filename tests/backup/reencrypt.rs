//! Re-encrypting into a new file, and what a KMS must allow.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicU64, Ordering};

use insta::assert_snapshot;
use k8s_enc::backup::{Backup, Format};
use k8s_enc::config::{ProviderConfig, Registry};
use k8s_enc::kms::{Options, Version};
use k8s_enc::rotation::{Cancel, RewriteOptions, Scan, Scope, Summary};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{ErrorKind, Result};
use pollster::block_on;

use crate::files::*;
use crate::kine::Kine;
use crate::support::configs::*;
use crate::support::{assert_says, kind, message_of};

fn reencrypt(scan: Scan<'_, Backup>, registry: &Registry, folder: &Folder) -> Result<Summary> {
    block_on(scan.reencrypt(registry, folder.path("new"), RewriteOptions::new()))
}

fn reencrypted(backup: &Backup, registry: &Registry) -> Backup {
    let folder = Folder::new();
    reencrypt(Scan::new(backup), registry, &folder).unwrap();
    Backup::open(folder.path("new")).unwrap()
}

#[test]
fn a_bucket_that_is_not_etcds_is_not_copied_unread() {
    let (mut bytes, folder) = (database(), Folder::new());
    while let Some(at) = bytes.windows(9).position(|name| name == b"authUsers") {
        bytes[at + 8] = b'z';
    }
    let error = reencrypt(Scan::new(&open(&bytes).unwrap()), &both(), &folder).unwrap_err();
    assert_says(&error, "authUserz");
    assert_snapshot!(message_of(error, ErrorKind::InvalidInput));
    assert!(folder.names().is_empty());
}

#[test]
fn the_new_file_has_the_same_objects_and_nothing_else() {
    let (backup, folder) = (open(&database()).unwrap(), Folder::new());
    assert_eq!(reencrypt(Scan::new(&backup), &both(), &folder).unwrap().rewritten, 22);
    assert_eq!(folder.names(), ["new"]);
    assert_eq!(fs::metadata(folder.path("new")).unwrap().permissions().mode() & 0o777, 0o600);

    let copy = Backup::open(folder.path("new")).unwrap();
    assert_eq!((copy.format(), copy.revision()), (Format::EtcdSnapshot, 48));
    let objects = |backup: &Backup, registry: Registry| -> Vec<_> {
        let open = |record| block_on(Scan::new(backup).decrypt(&registry, record)).unwrap();
        records(backup)
            .iter()
            .map(|record| (record.key.clone(), record.mod_revision, record.lease, open(record)))
            .collect()
    };
    assert_eq!(objects(&copy, new()), objects(&backup, old()));

    let (audit, bytes) = (audit(&copy), fs::read(folder.path("new")).unwrap());
    assert_eq!((rows(&audit.history), rows(&audit.free_space), audit.unerased_bytes), (vec![], vec![], 0));
    assert_eq!(
        [b"plaintext", &b":old:"[..], b"alice"].map(|part| occurrences(&bytes, part).min(1)),
        [0, 0, 1]
    );
}

#[test]
fn current_values_and_those_out_of_scope_are_copied_unless_forced() {
    let (backup, folder) = (open(&snapshot()).unwrap(), Folder::new());
    assert_eq!(records(&reencrypted(&backup, &old())), records(&backup));
    let forced = Scan::new(&backup);
    let forced = block_on(forced.reencrypt(&old(), folder.path("forced"), RewriteOptions::new().force(true)));
    assert_eq!(forced.unwrap().rewritten, 22);

    reencrypt(Scan::new(&backup).scope(Scope::whole().resources(["secrets"])), &both(), &folder).unwrap();
    let copy = Backup::open(folder.path("new")).unwrap();
    assert_eq!(rows(&audit(&copy).live), [("events", "old", 1), ("secrets", "new", 21)]);
}

#[test]
fn a_failure_leaves_no_file() {
    let mut messages = Vec::new();
    let (backup, folder, problems) = (open(&snapshot()).unwrap(), Folder::new(), AtomicU64::new(0));
    let scan = Scan::new(&backup).on_problem(|_| _ = problems.fetch_add(1, Ordering::Relaxed));
    // The one Event is under a key that this config has only for Secrets.
    let error = reencrypt(scan, &registry("secrets", [gcm("new", 2), cbc("old", 1)]), &folder).unwrap_err();
    messages.push(message_of(error, ErrorKind::Incomplete));
    assert_eq!(problems.into_inner(), 1);

    let wrong_key = registry("*.*", [gcm("new", 2), cbc("old", 9)]);
    messages.push(message_of(
        reencrypt(Scan::new(&backup), &wrong_key, &folder).unwrap_err(),
        ErrorKind::Incomplete,
    ));

    let cancel = Cancel::new();
    let scan = Scan::new(&backup).cancel_on(cancel.clone()).on_progress(|_| cancel.cancel());
    messages.push(message_of(reencrypt(scan, &both(), &folder).unwrap_err(), ErrorKind::Incomplete));

    let (scan, dry_run) = (Scan::new(&backup), RewriteOptions::new().dry_run(true));
    assert_eq!(kind(block_on(scan.reencrypt(&old(), folder.path("new"), dry_run))), ErrorKind::InvalidInput);
    assert_eq!(folder.names(), [""; 0]);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn nothing_is_overwritten_even_if_it_appears_meanwhile() {
    let mut messages = Vec::new();
    let (backup, folder) = (open(&snapshot()).unwrap(), Folder::new());
    let racing = Scan::new(&backup).on_progress(|_| _ = folder.write("new", b"theirs"));
    for scan in [racing, Scan::new(&backup)] {
        messages.push(message_of(reencrypt(scan, &both(), &folder).unwrap_err(), ErrorKind::InvalidInput));
        assert_eq!((fs::read(folder.path("new")).unwrap(), folder.names().len()), (b"theirs".into(), 1));
    }
    let with_link = Folder::new();
    symlink("elsewhere", with_link.path("new")).unwrap();
    messages.push(message_of(
        reencrypt(Scan::new(&backup), &both(), &with_link).unwrap_err(),
        ErrorKind::InvalidInput,
    ));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn another_servers_plaintext_is_left_alone_as_by_a_rewrite() {
    let kine = Kine::new();
    for key in [
        "example.com/widgets/a",
        "karmada.io/clusters/b",
        "apiextensions.k8s.io/customresourcedefinitions/widgets.example.com",
    ] {
        kine.append(&format!("/registry/{key}"), false, b"{}");
    }
    let copy = reencrypted(&kine.backup(), &registry("*.*", [gcm("new", 2), ProviderConfig::Identity]));
    assert_eq!(copy.get("/registry/karmada.io/clusters/b").unwrap().unwrap().value, "{}");
    assert!(
        copy.get("/registry/example.com/widgets/a").unwrap().unwrap().value.starts_with(b"k8s:enc:aesgcm")
    );
}

#[test]
fn a_kms_that_only_decrypts_opens_a_backup_but_cannot_call_it_fresh() {
    let mut messages = Vec::new();
    let (fake, vault) = (FakeKms::new(), || kms(Version::V2, "vault"));
    let writer = loader(&fake).build(config("*.*", [vault(), cbc("old", 1)])).unwrap();
    let backup = reencrypted(&open(&snapshot()).unwrap(), &writer);
    fake.set_key_id("later");
    let calls = fake.calls();

    let loader = loader(&fake).kms_options(Options::new().decrypt_only(true));
    let as_writer = loader.build(config("*.*", [vault()])).unwrap();
    let report = block_on(Scan::new(&backup).verify(&as_writer)).unwrap();
    report.check_opens().unwrap();
    messages.push(message_of(report.proof_with_nothing_stale().unwrap_err(), ErrorKind::Incomplete));
    messages.push(message_of(
        reencrypt(Scan::new(&backup), &as_writer, &Folder::new()).unwrap_err(),
        ErrorKind::Incomplete,
    ));

    // Under another write key, its values are stale whatever their key ID.
    let as_reader = loader.build(config("*.*", [gcm("new", 2), vault()])).unwrap();
    assert_eq!(block_on(Scan::new(&backup).verify(&as_reader)).unwrap().proof().unwrap().stale(), 22);
    block_on(Scan::new(&reencrypted(&backup, &as_reader)).verify(&new())).unwrap().proof().unwrap();
    assert_eq!((fake.calls().status, fake.calls().encrypt), (calls.status, calls.encrypt));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_kms_that_cannot_unwrap_what_it_wraps_leaves_no_file() {
    let (fake, folder) = (FakeKms::new(), Folder::new());
    fake.set_fault(Some(Fault::DecryptDenied));
    let writer = loader(&fake).build(config("*.*", [kms(Version::V2, "vault"), cbc("old", 1)])).unwrap();
    assert_snapshot!(message_of(
        reencrypt(Scan::new(&open(&snapshot()).unwrap()), &writer, &folder).unwrap_err(),
        ErrorKind::Incomplete,
    ));
    assert_eq!(folder.names(), [""; 0]);
}
