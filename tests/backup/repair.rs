//! Repairing a store in memory.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

use insta::assert_snapshot;
use k8s_enc::backup::Remedy::{self, *};
use k8s_enc::backup::{Backup, RepairOptions, RepairReport};
use k8s_enc::bytes::Bytes;
use k8s_enc::config::{KmsConfig, Loader, ProviderConfig, Registry};
use k8s_enc::kms::{Service, V1Service, Version};
use k8s_enc::rotation::{Cancel, MemoryStore, Page, Record, Scan, Scope, Store, StoreId, Swap, Verdict};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{Context, Error, ErrorKind, Result, Secret};
use pollster::block_on;

use crate::files::Folder;
use crate::kine::Kine;
use crate::support::configs::{both, cbc, config, gcm, kms, loader, new, old, registry};
use crate::support::frames::{forged, frame};
use crate::support::{message_of, path, wording};

fn key(name: &str) -> String {
    if name.starts_with('/') { name.into() } else { format!("/registry/secrets/default/{name}") }
}

fn object(text: &str) -> Vec<u8> {
    format!(r#"{{"text":"{text:100}"}}"#).into()
}

fn seal(registry: &Registry, name: &str, plain: &[u8]) -> Vec<u8> {
    registry.chain("secrets").transform_to_storage(plain, &Context::new(&key(name))).wait().unwrap()
}

fn lost() -> Registry {
    registry("*.*", [gcm("lost", 9)])
}

/// Under [`old`], with revisions from 2 on. Only `leased` has a lease.
fn backup() -> Backup {
    let kine = Kine::new();
    for name in ["good", "lost", "damaged", "twice", "absent", "leased"] {
        kine.append(&key(name), false, &seal(&old(), name, &object(&format!("old {name}"))));
    }
    kine.run("UPDATE kine SET lease = 0 WHERE id < 7");
    Backup::open(kine.checkpointed()).unwrap()
}

/// To be read under [`new`].
fn broken() -> MemoryStore {
    let (store, sealed) =
        (MemoryStore::new(), |registry: Registry, name| seal(&registry, name, &object(name)));
    // They are created at the revisions that they have in the backup.
    ["lost-too", "good", "lost", "damaged", "twice"].iter().for_each(|name| store.put(key(name), ""));
    store.put(key("good"), sealed(new(), "good"));
    store.put(key("lost"), sealed(lost(), "lost"));
    store.put(key("lost-too"), sealed(lost(), "lost-too"));
    store.put(key("damaged"), [sealed(new(), "damaged"), vec![0]].concat());
    store.put(key("twice"), seal(&new(), "twice", &sealed(new(), "twice")));
    store
}

fn in_full<'a>(folder: &Folder, backup: &'a Backup, old: &'a Registry) -> RepairOptions<'a> {
    RepairOptions::with_quarantine(folder.path("q"))
        .backup(backup, old)
        .missing("/registry/secrets/")
        .lost_key("lost")
        .delete(true)
}

fn repair(store: &impl Store, registry: &Registry, options: RepairOptions<'_>) -> Result<RepairReport> {
    block_on(Scan::new(store).page_size(2).repair(registry, options))
}

fn remedies(report: &RepairReport) -> Vec<(&str, Remedy)> {
    let name = |key| str::from_utf8(key).unwrap().rsplit('/').next().unwrap();
    report.values.iter().map(|value| (name(&value.key), value.remedy)).collect()
}

#[track_caller]
fn assert_is_repaired(store: &MemoryStore, before: &[Record], folder: &Folder) {
    let open = |Record { key, value, .. }: Record| {
        new().chain("secrets").transform_from_storage(value, &Context::new(&key)).now().unwrap().data.to_vec()
    };
    assert!(
        store
            .records()
            .into_iter()
            .map(open)
            .eq(["old absent", "old damaged", "good", "old lost", "twice"].map(object))
    );

    let mut saved = BTreeMap::new();
    for path in fs::read_dir(folder.path("q")).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let [key, value] =
            ["key", "value"].map(|suffix| Bytes::from(fs::read(path.with_extension(suffix)).unwrap()));
        saved.insert(key, value);
    }
    let (good, others): (Vec<_>, _) = before.iter().cloned().partition(|record| record.key == key("good"));
    assert_eq!(saved, others.into_iter().map(|record| (record.key, record.value)).collect());
    assert_eq!(store.get(key("good")).as_ref(), good.first());
}

#[test]
fn each_kind_of_fault_gets_its_remedy_and_a_dry_run_only_says_so() {
    let (store, folder, backup, old) = (broken(), Folder::new(), backup(), old());
    let before = store.records();
    let dry_run = RepairOptions::dry_run().backup(&backup, &old).missing("/registry/secrets/").delete(true);
    let dry_run = repair(&store, &new(), dry_run.lost_key("lost")).unwrap();
    assert!(dry_run.check().is_err() && store.records() == before);

    let report = repair(&store, &new(), in_full(&folder, &backup, &old)).unwrap();
    let expected = [
        ("absent", Created { revision: 6 }),
        ("damaged", Replaced { revision: 4 }),
        ("leased", Skipped),
        ("lost", Replaced { revision: 3 }),
        ("lost-too", Deleted),
        ("twice", Unwrapped),
    ];
    assert!(remedies(&report) == expected && remedies(&dry_run) == expected, "{report}");
    report.check().unwrap();
    assert_is_repaired(&store, &before, &folder);
    assert_snapshot!(wording(&report));
}

#[test]
fn without_a_backup_or_leave_to_delete_a_lost_value_stays_and_the_repair_fails() {
    let (store, folder) = (broken(), Folder::new());
    let report = repair(&store, &new(), RepairOptions::with_quarantine(folder.path("q"))).unwrap();
    assert_eq!(
        remedies(&report),
        [("damaged", Left), ("lost", Left), ("lost-too", Left), ("twice", Unwrapped)]
    );
    assert_eq!(report.check().unwrap_err().kind(), ErrorKind::Incomplete);
}

#[test]
fn what_is_no_loss_is_left() {
    let (fake, store, folder) = (FakeKms::new(), MemoryStore::new(), Folder::new());
    let build = |providers: &[_]| loader(&fake).build(config("*.*", providers.to_vec())).unwrap();
    let (through_kms, framed) = (build(&[kms(Version::V2, "k")]), frame(&object("framed")));
    for (name, value) in [
        ("good", seal(&new(), "good", &object("good"))),
        ("kms", seal(&through_kms, "kms", &object("kms"))),
        ("newer", b"k8s:enc:future:v1:a:bytes".to_vec()),
        ("unencrypted", object("unencrypted")),
        ("compression", seal(&new(), "compression", &forged(framed, 4, 9))),
        ("/registry/gadgets/default/a", seal(&lost(), "a", &object("a"))),
        ("/registry/example.com/others/default/a", seal(&lost(), "a", &object("a"))),
    ] {
        store.put(key(name), value);
    }
    let (before, options) =
        (store.records(), RepairOptions::with_quarantine(folder.path("q")).delete(true).trust_config(true));
    let options = ["lost", "a"].into_iter().fold(options, RepairOptions::lost_key);
    for fault in [Fault::Unhealthy, Fault::DecryptDenied] {
        fake.set_fault(Some(fault));
        let (cancel, passes) = (Cancel::new(), AtomicIsize::new(0));
        // The verification, which is the third pass, would wait for the KMS.
        let scan = Scan::new(&store).cancel_on(cancel.clone()).on_progress(|_| {
            if passes.fetch_add(1, Relaxed) == 1 {
                cancel.cancel();
            }
        });
        let report =
            block_on(scan.repair(&build(&[gcm("new", 2), kms(Version::V2, "k")]), options.clone())).unwrap();
        assert_eq!(
            remedies(&report),
            ["a", "a", "kms", "newer", "unencrypted"].map(|name| (name, Left)),
            "{report}"
        );
        assert!(report.check().is_err() && store.records() == before);
    }
}

#[test]
fn a_config_that_opens_nothing_of_a_resource_is_refused_unless_its_lost_keys_are_named() {
    let mut messages = Vec::new();
    let (store, folder) = (broken(), Folder::new());
    store.put("/registry/configmaps/default/a", seal(&lost(), "a", &object("a")));
    let (before, options) =
        (store.records(), RepairOptions::with_quarantine(folder.path("new/q")).delete(true));
    messages.push(message_of(repair(&store, &new(), options.clone()).unwrap_err(), ErrorKind::Incomplete));
    messages.push(message_of(
        repair(&store, &new(), options.clone().missing("/registry/")).unwrap_err(),
        ErrorKind::InvalidInput,
    ));
    let nowhere = RepairOptions::with_quarantine("/dev/null/folder").delete(true).trust_config(true);
    assert!(
        repair(&store, &new(), nowhere).is_err() && store.records() == before && folder.names().is_empty()
    );
    let dry_run = repair(&store, &new(), RepairOptions::dry_run()).unwrap();
    assert_eq!((dry_run.unopened_keys[0].values, Verdict::of(&dry_run.check())), (3, Verdict::Unsafe));
    assert!(repair(&store, &new(), options.clone().trust_config(true)).unwrap().check().is_err());
    repair(&store, &new(), options.lost_key("lost").delete_damaged(key("damaged"))).unwrap().check().unwrap();
    assert_eq!(store.records().len(), 2);
    assert_snapshot!(messages.join("\n"));
}

/// Calls its hook ahead of each call, and again after each write.
struct Hooked<'a, F>(&'a MemoryStore, F);

impl<F: Fn(Option<&[u8]>) -> Result<()> + Send + Sync> Hooked<'_, F> {
    async fn write(&self, key: &[u8], write: impl Future<Output = Result<Swap>>) -> Result<Swap> {
        self.1(Some(key))?;
        write.await.and_then(|swap| self.1(None).map(|()| swap))
    }
}

impl<F: Fn(Option<&[u8]>) -> Result<()> + Send + Sync> Store for Hooked<'_, F> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.1(None)?;
        self.0.range(prefix, after, limit).await
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.write(&old.key, self.0.swap(old, value)).await
    }

    async fn create_if_absent(&self, key: &[u8], value: Bytes) -> Result<Swap> {
        self.write(key, self.0.create_if_absent(key, value)).await
    }

    async fn delete_if_unchanged(&self, old: &Record) -> Result<Swap> {
        self.write(&old.key, self.0.delete_if_unchanged(old)).await
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::default())
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_repair_that_ends_at_any_call_is_finished_by_the_next() {
    let (backup, old) = (backup(), old());
    for calls in 0.. {
        let (store, folder, left) = (broken(), Folder::new(), AtomicIsize::new(calls));
        let before = store.records();
        let dying = Hooked(&store, |_: Option<&[u8]>| match left.fetch_sub(1, Relaxed) {
            1.. => Ok(()),
            _ => Err(Error::new(ErrorKind::Rejected, "killed")),
        });
        let is_whole = repair(&dying, &new(), in_full(&folder, &backup, &old))
            .is_ok_and(|report| report.check().is_ok());
        repair(&store, &new(), in_full(&folder, &backup, &old)).unwrap().check().unwrap();
        assert_is_repaired(&store, &before, &folder);
        if is_whole {
            return assert!(calls > 15);
        }
    }
}

#[test]
fn a_write_that_comes_first_is_kept() {
    let (store, folder, backup, old) = (broken(), Folder::new(), backup(), old());
    let racing = Hooked(&store, |key: Option<&[u8]>| {
        if let Some(key) = key.map(|key| str::from_utf8(key).unwrap()) {
            store.put(key.to_owned(), seal(&new(), key, &object("theirs")));
        }
        Ok(())
    });
    let report = repair(&racing, &new(), in_full(&folder, &backup, &old)).unwrap();
    assert_eq!(report.values.iter().filter(|value| value.remedy == ChangedMeanwhile).count(), 5);
    report.check().unwrap();
    assert_eq!(store.records().len(), 6);
}

#[test]
fn nothing_is_deleted_for_a_wrong_config_of_the_backup_and_nothing_is_decrypted_for_a_missing_rule() {
    let (store, folder, backup, wrong) =
        (broken(), Folder::new(), backup(), registry("*.*", [gcm("other", 7)]));
    let report = repair(&store, &new(), in_full(&folder, &backup, &wrong)).unwrap();
    assert_eq!(
        remedies(&report),
        [
            ("absent", Left),
            ("damaged", Left),
            ("leased", Left),
            ("lost", Left),
            ("lost-too", Deleted),
            ("twice", Unwrapped)
        ]
    );

    let (store, old) = (broken(), old());
    let (before, options) = (store.records(), in_full(&folder, &backup, &old).trust_config(true));
    let report = repair(&store, &registry("pods", [gcm("new", 2)]), options).unwrap();
    assert!(report.check().is_err() && store.records() == before, "{report}");
}

#[test]
fn nothing_is_deleted_while_the_backup_has_it_under_a_key_that_was_not_given() {
    let (kine, store, folder, old) = (Kine::new(), broken(), Folder::new(), old());
    kine.append(&key("good"), false, &seal(&old, "good", &object("good")));
    kine.append(&key("lost"), false, &seal(&registry("*.*", [gcm("other", 7)]), "lost", &object("lost")));
    let backup = Backup::open(kine.checkpointed()).unwrap();
    let report = repair(&store, &new(), in_full(&folder, &backup, &old)).unwrap();
    assert_eq!(remedies(&report)[1], ("lost", Left));
}

#[test]
fn a_value_that_the_store_refuses_is_left_and_the_others_are_repaired() {
    let (store, folder, backup, old) = (broken(), Folder::new(), backup(), old());
    let picky = Hooked(&store, |written: Option<&[u8]>| match written {
        Some(written) if written == key("damaged").as_bytes() => {
            Err(Error::new(ErrorKind::InvalidInput, "too large"))
        }
        _ => Ok(()),
    });
    let report = repair(&picky, &new(), in_full(&folder, &backup, &old)).unwrap();
    assert_eq!(
        remedies(&report)[1..4],
        [("damaged", Left), ("leased", Skipped), ("lost", Replaced { revision: 3 })]
    );
    assert!(report.check().is_err());
}

#[test]
fn a_missing_prefix_in_another_namespace_than_the_scans_is_refused() {
    let (store, folder, backup, old) = (broken(), Folder::new(), backup(), old());
    store.put("/registry/secrets/other/a", seal(&new(), "/registry/secrets/other/a", &object("a")));
    let scan = Scan::new(&store).scope(Scope::whole().namespaces(["other"]));
    let error = block_on(scan.repair(&new(), in_full(&folder, &backup, &old))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_value_that_is_only_stale_needs_no_repair() {
    let store = MemoryStore::new();
    store.put(key("a"), seal(&old(), "a", &object("a")));
    let report = repair(&store, &both(), RepairOptions::dry_run()).unwrap();
    report.check().unwrap();
    assert_eq!((report.values.len(), report.verification.unwrap().summary().stale), (0, 1));
}

/// A KMS v1 that fails every fifth call to unwrap a key for a moment.
struct Flaky(FakeKms, AtomicIsize);

impl V1Service for Flaky {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        V1Service::encrypt(&self.0, key).await
    }

    async fn decrypt(&self, wrapped: &[u8]) -> Result<Secret> {
        // The health check wraps four bytes, and a value 32.
        if wrapped.len() >= 60 && self.1.fetch_add(1, Relaxed) % 5 == 0 {
            return Err(Error::new(ErrorKind::Unavailable, "not now"));
        }
        V1Service::decrypt(&self.0, wrapped).await
    }
}

#[test]
fn a_kms_that_fails_for_a_moment_is_asked_again() {
    let (store, folder, config) = (MemoryStore::new(), Folder::new(), config("*.*", [kms(Version::V1, "k")]));
    let writer = loader(&FakeKms::new()).build(config.clone()).unwrap();
    for name in (0..10).map(|i| i.to_string()) {
        store.put(key(&name), seal(&writer, &name, &seal(&writer, &name, &object(&name))));
    }
    let flaky = Loader::new().connector(|_| Ok(Service::v1(Flaky(FakeKms::new(), AtomicIsize::new(0)))));
    let options = RepairOptions::with_quarantine(folder.path("q"));
    let report = block_on(Scan::new(&store).repair(&flaky.build(config).unwrap(), options)).unwrap();
    assert!(report.values.iter().map(|value| value.remedy).eq([Unwrapped; 10]), "{report}");
    report.check().unwrap();
}

/// Its key is in another region, say, so it answers every call with `NotFound`.
struct Misdirected;

impl V1Service for Misdirected {
    async fn encrypt(&self, _: &Secret) -> Result<Vec<u8>> {
        Err(Error::new(ErrorKind::UnknownKey, "no such key"))
    }

    async fn decrypt(&self, _: &[u8]) -> Result<Secret> {
        Err(Error::new(ErrorKind::UnknownKey, "no such key"))
    }
}

#[test]
fn a_failed_health_check_is_no_loss() {
    let (store, folder) = (MemoryStore::new(), Folder::new());
    let socket = folder.path("kms.sock");
    let _server = k8s_enc::grpc::Server::start(&socket, [Service::v1(Misdirected)]).unwrap();
    let plugin = KmsConfig::new(Version::V1, "k", format!("unix://{}", socket.display()));
    let writer = loader(&FakeKms::new()).build(config("*.*", [kms(Version::V1, "k")])).unwrap();
    store.put(key("good"), seal(&new(), "good", &object("good")));
    store.put(key("kms"), seal(&writer, "kms", &object("kms")));

    let config = config("*.*", [gcm("new", 2), ProviderConfig::Kms(plugin)]);
    let registry = Loader::new().connector(k8s_enc::grpc::connect).build(config).unwrap();
    let report = repair(
        &store,
        &registry,
        RepairOptions::with_quarantine(folder.path("q")).lost_key("k").delete(true),
    )
    .unwrap();
    assert_eq!(remedies(&report), [("kms", Left)], "{report}");
    assert!(store.get(key("kms")).is_some());
}

/// A store whose swaps take a moment. It counts how many are under way, and the most that were.
struct Slow<'a>(&'a MemoryStore, [AtomicIsize; 2]);

impl Store for Slow<'_> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.0.range(prefix, after, limit).await
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        let [under_way, most] = &self.1;
        most.fetch_max(under_way.fetch_add(1, Relaxed) + 1, Relaxed);
        futures_timer::Delay::new(Duration::from_millis(50)).await;
        under_way.fetch_sub(1, Relaxed);
        self.0.swap(old, value).await
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::default())
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

fn encrypted_twice(count: usize) -> MemoryStore {
    let store = MemoryStore::new();
    for name in (0..count).map(|i| i.to_string()) {
        store.put(key(&name), seal(&new(), &name, &seal(&new(), &name, &object(&name))));
    }
    store
}

#[test]
fn values_are_written_side_by_side() {
    let (store, folder) = (encrypted_twice(12), Folder::new());
    let (slow, options) =
        (Slow(&store, Default::default()), RepairOptions::with_quarantine(folder.path("q")));
    block_on(Scan::new(&slow).concurrency(4).repair(&new(), options)).unwrap().check().unwrap();
    assert_eq!(slow.1[1].load(Relaxed), 4);
}

#[test]
fn a_cancelled_repair_reports_just_what_it_wrote() {
    let (store, folder, cancel) = (encrypted_twice(12), Folder::new(), Cancel::new());
    let (before, options) = (store.records(), RepairOptions::with_quarantine(folder.path("q")));
    let cancelling = Hooked(&store, |key: Option<&[u8]>| {
        key.iter().for_each(|_| cancel.cancel());
        Ok(())
    });
    let report = block_on(Scan::new(&cancelling).cancel_on(cancel.clone()).repair(&new(), options)).unwrap();
    let written = store.records().iter().filter(|record| !before.contains(record)).count();
    assert_eq!((written, report.values.len(), Verdict::of(&report.check())), (1, 1, Verdict::Incomplete));
}

#[test]
fn an_object_that_is_gone_again_does_not_count_as_created() {
    let (store, folder, backup, old) = (broken(), Folder::new(), backup(), old());
    let collecting = Hooked(&store, |_: Option<&[u8]>| {
        store.delete(key("absent"));
        Ok(())
    });
    let report = repair(&collecting, &new(), in_full(&folder, &backup, &old)).unwrap();
    assert!(remedies(&report)[0] == ("absent", Left) && report.check().is_err(), "{report}");
}

#[test]
fn a_malformed_aescbc_value_is_replaced_if_others_open_under_its_key() {
    let (store, folder, backup, old) = (MemoryStore::new(), Folder::new(), backup(), old());
    ["/x", "good", "lost"].iter().for_each(|name| store.put(key(name), "{}"));
    store.delete("/x");
    store.delete(key("good"));
    store.put(key("lost"), seal(&old, "lost", br#"{"text":"cut off}"#));
    let options = RepairOptions::with_quarantine(folder.path("q")).backup(&backup, &old).trust_config(true);
    assert_eq!(remedies(&repair(&store, &old, options.clone()).unwrap()), [("lost", Left)]);
    store.put(key("sound"), seal(&old, "sound", &object("sound")));
    assert_eq!(remedies(&repair(&store, &old, options).unwrap()), [("lost", Replaced { revision: 3 })]);
}

#[test]
fn a_key_whose_name_has_a_colon_is_named_whole() {
    let (store, folder) = (MemoryStore::new(), Folder::new());
    for name in ["team:1", "team:2", "team:3"] {
        store.put(key(name), seal(&registry("*.*", [gcm(name, 1)]), name, &object(name)));
    }
    let options = RepairOptions::with_quarantine(folder.path("q")).lost_key("team:2").delete(true);
    let report = repair(&store, &registry("*.*", [gcm("team:1", 1)]), options).unwrap();
    assert_eq!(remedies(&report), [("team:2", Deleted), ("team:3", Left)]);
}

/// The folder holds what the first release with a quarantine saved. Never change it.
#[test]
fn a_quarantine_has_the_files_that_it_always_had() {
    let files = |folder| {
        let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
        BTreeMap::from_iter(entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())))
    };
    let (fixture, store, folder) =
        (files(path("tests/fixtures/quarantine")), MemoryStore::new(), Folder::new());
    let [key, value] = Vec::from_iter(fixture.values().cloned()).try_into().unwrap();
    let chain = registry("secrets", [cbc("key1", 1)]).chain("secrets");
    assert_eq!(
        *chain.transform_from_storage(&value, &Context::new(&key)).now().unwrap().data,
        *crate::support::OBJECT
    );
    store.put(key.clone(), "");
    store.put(key, value);
    let options = RepairOptions::with_quarantine(folder.path("q")).lost_key("key1").delete(true);
    assert_eq!(repair(&store, &new(), options).unwrap().tally().deleted, 1);
    assert_eq!(files(folder.path("q")), fixture);
}

#[test]
fn a_kms_v1_that_has_lost_one_of_its_keys_is_named_by_its_provider() {
    let (store, folder) = (MemoryStore::new(), Folder::new());
    let registry = loader(&FakeKms::new()).build(config("*.*", [kms(Version::V1, "k")])).unwrap();
    let mut refused = seal(&registry, "old", &object("old"));
    refused["k8s:enc:kms:v1:k:".len() + 2] ^= 1;
    store.put(key("old"), refused);
    store.put(key("sound"), seal(&registry, "sound", &object("sound")));
    let options = RepairOptions::with_quarantine(folder.path("q")).delete(true);
    let report = repair(&store, &registry, options.clone()).unwrap();
    assert!(remedies(&report) == [("old", Left)] && report.unopened_keys.len() == 1, "{report}");
    assert_eq!(remedies(&repair(&store, &registry, options.lost_key("k")).unwrap()), [("old", Deleted)]);
}
