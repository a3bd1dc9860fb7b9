use std::sync::Mutex;

use insta::assert_snapshot;
use k8s_enc::ErrorKind::{Incomplete, InvalidInput, Unavailable, UnknownKey};
use k8s_enc::Secret;
use k8s_enc::kms::{Service, Status, V2Service, Version, Wrapped};
use k8s_enc::resource::{KcpLayout, KubernetesLayout};
use k8s_enc::rotation::{Cancel, Checkpoint, Scope};
use k8s_enc::testing::{FakeKms, Fault};

use super::*;
use crate::support::configs::{config, kms, loader};
use crate::support::{assert_says, kind, message_of, wording};

#[test]
fn stale_values_are_rewritten_one_by_one_with_their_leases_and_nothing_else_is_touched() {
    let (store, event) = (filled(&old(), 10), "/registry/events/a/b");
    put(&store, &old(), event);
    let mut leased = store.get(event).unwrap();
    leased.lease = 77;
    block_on(store.swap(&leased, leased.value.clone())).unwrap();
    put(&store, &new(), "/registry/secrets/a/fresh");
    let others = [
        "/registry/ranges/servicenodeports",
        "/registry/masterleases/a",
        "/elsewhere/1",
        "/registry/secrets/a/fresh",
    ];
    others[..3].iter().for_each(|key| store.put(*key, "{}"));
    let before = others.map(|key| store.get(key));

    let report = rewrite(&Scan::new(&store).page_size(4), &both()).unwrap();
    let summary = report.summary();
    assert_eq!(
        (summary.rewritten, summary.current, summary.internal, &summary.unmapped_keys[..]),
        (11, 1, 2, &[Bytes::from("/elsewhere/1")][..])
    );
    assert_eq!((report.check().is_ok(), intact(&store, &new())), (true, 12));
    assert_eq!((store.get(event).unwrap().lease, others.map(|key| store.get(key))), (77, before));
}

#[test]
fn a_dry_run_writes_nothing_and_force_writes_everything() {
    let store = filled(&old(), 5);
    let (before, scan) = (store.records(), Scan::new(&store));
    let report = block_on(scan.rewrite(&both(), RewriteOptions::new().dry_run(true))).unwrap();
    assert_eq!(
        (report.summary().stale, kind(report.check()), report.checkpoint(), store.records()),
        (5, Incomplete, None, before)
    );
    let report = block_on(scan.rewrite(&old(), RewriteOptions::new().force(true))).unwrap();
    assert_eq!((report.summary().rewritten, intact(&store, &old())), (5, 5));
}

#[test]
fn a_rate_limit_holds_writes_back_and_a_cancellation_ends_their_wait() {
    let (store, cancel, start) = (filled(&old(), 64), Cancel::new(), std::time::Instant::now());
    let report = std::thread::scope(|scope| {
        let job = scope.spawn(|| {
            let scan = Scan::new(&store).cancel_on(cancel.clone());
            block_on(scan.rewrite(&both(), RewriteOptions::new().rate_limit(1))).unwrap()
        });
        while intact(&store, &new()) < 2 && !job.is_finished() {
            std::thread::yield_now();
        }
        cancel.cancel();
        job.join().unwrap()
    });
    assert!((2..64).contains(&report.summary().rewritten), "{report:?}");
    // The second write waits a second. Only this least time is asserted, which a slow machine cannot miss.
    assert!(start.elapsed().as_secs() >= 1);
    assert_snapshot!(message_of(report.check().unwrap_err(), ErrorKind::Incomplete));
}

#[test]
fn a_checkpoint_is_dropped_when_a_kms_key_id_has_changed() {
    let (fake, cancel) = (FakeKms::new(), Cancel::new());
    let registry = loader(&fake).build(config("*.*", [kms(Version::V2, "k"), cbc("old", 1)])).unwrap();
    let store = filled(&old(), 10);
    let halfway = Scan::new(&store).page_size(5).cancel_on(cancel.clone()).on_progress(|_| cancel.cancel());
    let checkpoint = rewrite(&halfway, &registry).unwrap().checkpoint().cloned().unwrap();
    fake.set_key_id("kek-2");
    let report =
        block_on(Scan::new(&store).rewrite(&registry, RewriteOptions::new().resume(checkpoint))).unwrap();
    assert_eq!((report.summary().rewritten, report.check().is_ok()), (10, true));
}

#[test]
fn a_narrowed_rewrite_touches_only_what_was_asked() {
    let rewritten = |scope: Scope| {
        let store = filled(&old(), 4);
        ["/registry/configmaps/ns0/a", "/registry/deployments/ns0/a", "/registry/minions/a"]
            .iter()
            .for_each(|key| put(&store, &old(), key));
        let count = rewrite(&Scan::new(&store).scope(scope), &both()).unwrap().summary().rewritten;
        assert_eq!(intact(&store, &new()), count as usize);
        count
    };
    assert_eq!(rewritten(Scope::whole().resources(["secrets", "nodes"])), 5);
    assert_eq!(rewritten(Scope::whole().resources(["*.apps"])), 1);
    assert_eq!(rewritten(Scope::whole().namespaces(["ns0"])), 4);
    assert_eq!(rewritten(Scope::whole().resources(["secrets"]).namespaces(["ns1"])), 2);
    assert_eq!(rewritten(Scope::whole().namespaces([""; 0])), 0);

    let store = MemoryStore::new();
    ["/registry/core/secrets/c1/a/b", "/registry/core/secrets/c2/a/b"]
        .iter()
        .for_each(|key| put(&store, &old(), key));
    let scan = Scan::new(&store).layout(KcpLayout::new()).scope(Scope::whole().clusters(["c2"]));
    assert_eq!(rewrite(&scan, &both()).unwrap().summary().rewritten, 1);
}

#[test]
fn rke2_3801_a_concurrent_edit_or_deletion_is_judged_afresh() {
    let (store, edited) = (filled(&both(), 0), Mutex::new(Vec::new()));
    let keys = ["/registry/secrets/a/deleted", "/registry/secrets/a/fresh", "/registry/secrets/a/stale"];
    keys.iter().for_each(|key| store.put(*key, seal(&old(), key, &object("an earlier version"))));
    let meddling = hooked(&store, |call| {
        if let Call::BeforeSwap(Record { key, .. }) = call
            && !edited.lock().unwrap().contains(key)
        {
            edited.lock().unwrap().push(key.clone());
            match str::from_utf8(key).unwrap() {
                key if key.ends_with("deleted") => drop(store.delete(key)),
                key if key.ends_with("fresh") => put(&store, &new(), key),
                key => put(&store, &old(), key),
            }
        }
        Ok(())
    });
    let report = rewrite(&Scan::new(&meddling), &both()).unwrap();
    let summary = report.summary();
    assert_eq!(
        (summary.deleted, summary.current, summary.rewritten, report.check().is_ok()),
        (1, 1, 1, true)
    );
    assert_eq!((store.records().len(), intact(&store, &new())), (2, 2));
}

#[test]
fn endless_conflicts_and_oversized_values_are_problems_of_one_value() {
    let store = filled(&old(), 3);
    let awkward = hooked(&store, |call| match call {
        Call::BeforeSwap(record) if record.key == etcd_key(0) => {
            store.put(record.key.clone(), record.value.clone());
            Ok(())
        }
        Call::BeforeSwap(record) if record.key == etcd_key(1) => Err(Error::new(InvalidInput, "too large")),
        _ => Ok(()),
    });
    let report = rewrite(&Scan::new(&awkward), &both()).unwrap();
    assert_snapshot!(message_of(report.check().unwrap_err(), ErrorKind::Incomplete));
    assert_eq!((report.summary().rewritten, intact(&store, &both())), (1, 3));
}

#[test]
fn kubernetes_86489_unreadable_values_are_listed_left_alone_and_met_again_on_resuming() {
    let (store, told) = (filled(&old(), 20), Mutex::new(Vec::new()));
    put(&store, &registry("*.*", [gcm("lost", 9)]), &etcd_key(10));
    let (before, scan) = (store.get(etcd_key(10)), Scan::new(&store).page_size(2));
    let report =
        rewrite(&scan.on_problem(|problem| told.lock().unwrap().push(problem.to_string())), &both()).unwrap();
    let [problem] = &report.summary().problems[..] else { panic!() };
    assert_eq!((&problem.key[..], problem.error.kind()), (etcd_key(10).as_bytes(), UnknownKey));
    assert_snapshot!(wording(&told.lock().unwrap()[0]));
    assert_eq!(
        (report.summary().rewritten, store.get(etcd_key(10)), kind(report.check())),
        (19, before, Incomplete)
    );

    let resumed = block_on(
        Scan::new(&store).rewrite(&both(), RewriteOptions::new().resume(report.checkpoint().cloned())),
    );
    assert_eq!(resumed.unwrap().summary().failed, 1);
}

#[test]
fn kubernetes_66844_an_aescbc_key_with_the_right_name_and_the_wrong_secret_destroys_nothing() {
    let (store, wrong) = (filled(&old(), 5000), registry("*.*", [gcm("new", 2), cbc("old", 7)]));
    let (before, fooled) = (store.records(), AtomicUsize::new(0));
    let scan = Scan::new(&store).on_problem(|problem| {
        assert_says(problem, str::from_utf8(&problem.key).unwrap());
        assert!(
            ["aescbc key \"old\"", "aescbc v1 \"old\""].iter().any(|name| problem.to_string().contains(name))
        );
        fooled.fetch_add(problem.to_string().contains("not a Kubernetes object").into(), Relaxed);
    });
    let report = rewrite(&scan, &wrong).unwrap();
    assert_eq!((report.summary().failed, report.summary().problems.len()), (5000, 1000));
    assert!(fooled.load(Relaxed) > 0 && store.records() == before);
    assert_eq!(block_on(scan.verify(&wrong)).unwrap().summary().failed, 5000);
}

#[test]
fn k3s_11438_a_long_rewrite_reports_progress_can_be_cancelled_and_resumes() {
    let (store, cancel, seen) = (filled(&old(), 1000), Cancel::new(), Mutex::new(Vec::new()));
    let scan = Scan::new(&store).page_size(300).cancel_on(cancel.clone()).on_progress(|progress| {
        seen.lock().unwrap().push((progress.scanned, progress.total));
        (progress.scanned == 600).then(|| cancel.cancel());
    });
    let report = rewrite(&scan, &both()).unwrap();
    assert_eq!(*seen.lock().unwrap(), [(300, Some(1000)), (600, Some(1000))]);
    assert_snapshot!(message_of(report.check().unwrap_err(), ErrorKind::Incomplete));

    let checkpoint = Checkpoint::from_bytes(&report.checkpoint().unwrap().to_bytes()).unwrap();
    let resume = |registry, scope| {
        block_on(
            Scan::new(&store)
                .scope(scope)
                .rewrite(registry, RewriteOptions::new().resume(checkpoint.clone())),
        )
    };
    let (both, new) = (both(), new());
    assert_eq!(kind(resume(&new, Scope::whole())), InvalidInput);
    assert_eq!(kind(resume(&both, Scope::whole().namespaces(["ns0"]))), InvalidInput);
    let report = resume(&both, Scope::whole()).unwrap();
    assert_eq!(
        (report.summary().rewritten, report.summary().current, report.check().is_ok()),
        (400, 0, true)
    );
    assert_eq!(intact(&store, &new), 1000);
}

#[test]
fn a_cancellation_within_a_page_does_not_move_the_checkpoint_past_it() {
    let (store, cancel) = (filled(&old(), 10), Cancel::new());
    let interrupted = hooked(&store, |call| {
        matches!(call, Call::AfterSwap).then(|| cancel.cancel());
        Ok(())
    });
    let report = rewrite(&Scan::new(&interrupted).concurrency(1).cancel_on(cancel.clone()), &both()).unwrap();
    assert_eq!(
        (report.summary().rewritten, report.checkpoint(), kind(report.check())),
        (1, None, Incomplete)
    );
}

#[test]
fn nothing_is_written_under_a_kms_that_can_wrap_but_not_unwrap() {
    let (store, fake) = (filled(&old(), 5), FakeKms::new());
    let (before, registry) =
        (store.records(), loader(&fake).build(config("*.*", [kms(Version::V2, "k"), cbc("old", 1)])));
    fake.set_fault(Some(Fault::DecryptDenied));
    let report = rewrite(&Scan::new(&store), &registry.unwrap()).unwrap();
    assert_snapshot!(message_of(report.check().unwrap_err(), ErrorKind::Incomplete));
    assert_eq!(store.records(), before);
}

#[test]
fn a_kms_outage_ends_the_run_instead_of_failing_every_value() {
    let (store, fake) = (filled(&old(), 1000), FakeKms::new());
    let registry = loader(&fake).build(config("*.*", [kms(Version::V1, "k"), cbc("old", 1)])).unwrap();
    let scan = Scan::new(&store).page_size(100).on_progress(|_| fake.set_fault(Some(Fault::Down)));
    assert_eq!(kind(rewrite(&scan, &registry)), Unavailable);
    assert!(fake.calls().encrypt < 250);
}

/// Fails to unwrap as a plugin does whose key is gone: with an error that could be an outage.
struct Forgetful(FakeKms);

impl V2Service for Forgetful {
    async fn status(&self) -> Result<Status> {
        self.0.status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        self.0.encrypt(seed, uid).await
    }

    async fn decrypt(&self, _: &Wrapped, _: &str) -> Result<Secret> {
        Err(Error::new(Unavailable, "no such key"))
    }
}

#[test]
fn many_values_under_a_lost_kms_key_are_all_listed() {
    let store = filled(&loader(&FakeKms::new()).build(config("*.*", [kms(Version::V2, "k")])).unwrap(), 100);
    let forgetful = Loader::new().connector(|_| Ok(Service::v2(Forgetful(FakeKms::new()))));
    let registry = forgetful.build(config("*.*", [gcm("new", 2), kms(Version::V2, "k")])).unwrap();
    assert_eq!(rewrite(&Scan::new(&store), &registry).unwrap().summary().failed, 100);
}

#[test]
fn a_checkpoint_does_not_carry_over_to_another_layout() {
    let store = MemoryStore::new();
    store.put("/registry/secrets/a/b", "{}");
    let elsewhere = Scan::new(&store).layout(KubernetesLayout::new().root("/z"));
    assert_eq!(rewrite(&elsewhere, &new()).unwrap().checkpoint(), None);

    put(&store, &new(), "/z/secrets/a/b");
    let options = RewriteOptions::new().resume(rewrite(&elsewhere, &new()).unwrap().checkpoint().cloned());
    assert_snapshot!(message_of(
        block_on(Scan::new(&store).rewrite(&new(), options)).unwrap_err(),
        ErrorKind::InvalidInput
    ));
}

#[test]
fn a_resumed_rewrite_with_nothing_after_its_checkpoint_still_saw_objects() {
    let store = filled(&old(), 3);
    let restored = copy_of(&store);
    let checkpoint = rewrite(&Scan::new(&hooked(&store, |_| Ok(()))), &both()).unwrap().checkpoint().cloned();
    for (store, caught_up) in [(store, 0), (restored, 3)] {
        let report =
            block_on(Scan::new(&store).rewrite(&both(), RewriteOptions::new().resume(checkpoint.clone())))
                .unwrap();
        assert_eq!((report.check().is_ok(), report.summary().caught_up), (true, caught_up));
    }
}

#[test]
fn neighbours_of_different_resources_each_get_their_own_write_key() {
    let store = filled(&old(), 2);
    put(&store, &old(), "/registry/pods/a/b");
    let rule = |resource, name| k8s_enc::config::Rule::new([resource], [gcm(name, 2), cbc("old", 1)]);
    let registry =
        Registry::new(Config::new([rule("secrets", "new"), rule("pods", "pods")]).unwrap()).unwrap();
    rewrite(&Scan::new(&store), &registry).unwrap().check().unwrap();
    assert_eq!(intact(&store, &new()), 2);
    assert!(store.get("/registry/pods/a/b").unwrap().value.starts_with(b"k8s:enc:aesgcm:v1:pods:"));
}

#[test]
fn someone_elses_fresh_write_ends_the_work_on_a_value_forced_or_not() {
    for (force, providers) in
        [(true, vec![gcm("new", 2)]), (false, vec![gcm("new", 2), kms(Version::V1, "k")])]
    {
        let store = filled(&new(), 1);
        let registry = loader(&FakeKms::new()).build(config("*.*", providers)).unwrap();
        let meddling = hooked(&store, |call| {
            if let Call::BeforeSwap(_) = call {
                put(&store, &new(), &etcd_key(0));
            }
            Ok(())
        });
        let report =
            block_on(Scan::new(&meddling).rewrite(&registry, RewriteOptions::new().force(force))).unwrap();
        assert_eq!((report.summary().current, report.check().is_ok()), (1, true));
    }
}

#[test]
fn a_store_that_answers_a_swap_with_another_key_is_not_written_to() {
    struct Confused(MemoryStore);

    impl Store for Confused {
        async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
            self.0.range(prefix, after, limit).await
        }

        async fn swap(&self, _: &Record, _: Bytes) -> Result<Swap> {
            Ok(Swap::Conflict(Record::new("/registry/secrets/a/other", "{}", 9)))
        }

        async fn identify(&self) -> Result<StoreId> {
            Ok(StoreId::default())
        }

        async fn check_writable(&self, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }

    assert_snapshot!(message_of(
        rewrite(&Scan::new(&Confused(filled(&old(), 1))), &both()).unwrap_err(),
        ErrorKind::Rejected,
    ));
}

#[test]
fn a_checkpoint_stops_before_a_value_that_failed_and_force_writes_plain_values_once() {
    let store = filled(&old(), 4);
    put(&store, &registry("*.*", [gcm("lost", 9)]), &etcd_key(0));
    assert_eq!(rewrite(&Scan::new(&store).page_size(2), &both()).unwrap().checkpoint(), None);

    let (store, plain) = (MemoryStore::new(), registry("pods", [gcm("new", 2)]));
    store.put(etcd_key(0), "{}");
    let force = |checkpoint| {
        block_on(Scan::new(&store).rewrite(&plain, RewriteOptions::new().force(true).resume(checkpoint)))
            .unwrap()
    };
    let first = force(None);
    assert_eq!((first.summary().rewritten, force(first.checkpoint().cloned()).summary().caught_up), (1, 0));
}

/// A plan asks the servers, and saves its checkpoint, only between two pages.
#[test]
fn under_a_rate_limit_a_page_has_ten_seconds_of_writes_at_most() {
    let (store, longest) = (filled(&new(), 100), AtomicUsize::new(0));
    let watched = hooked(&store, |call| {
        if let Call::Range(page) = call {
            longest.fetch_max(page.records.len(), Relaxed);
        }
        Ok(())
    });
    block_on(Scan::new(&watched).rewrite(&both(), RewriteOptions::new().rate_limit(3)))
        .unwrap()
        .check()
        .unwrap();
    assert_eq!(longest.load(Relaxed), 30);
}

#[test]
fn a_forced_rewrite_under_a_kms_v1_drains_first_and_writes_what_has_won_a_conflict_too() {
    use std::time::{Duration, Instant};

    use crate::support::configs::{config, kms, loader};

    let fake = k8s_enc::testing::FakeKms::new();
    let registry = loader(&fake).build(config("secrets", [kms(k8s_enc::kms::Version::V1, "kms")])).unwrap();
    let (store, swaps, start) = (filled(&registry, 1), AtomicUsize::new(0), Instant::now());
    let drain = Duration::from_millis(100);
    let racing = hooked(&store, |call| {
        if matches!(call, Call::BeforeSwap(_)) && swaps.fetch_add(1, Relaxed) == 0 {
            assert!(start.elapsed() >= drain);
            put(&store, &registry, &etcd_key(0));
        }
        Ok(())
    });
    let report =
        block_on(Scan::new(&racing).rewrite(&registry, RewriteOptions::new().force(true).drain(drain)))
            .unwrap();
    assert_eq!((report.summary().rewritten, swaps.load(Relaxed)), (1, 2));
}
