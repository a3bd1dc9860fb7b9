use insta::assert_snapshot;
use k8s_enc::ErrorKind::{Incomplete, Rejected, Unavailable};
use k8s_enc::config::{ProviderConfig, Rule};
use k8s_enc::kms::{Options, Version};
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::rotation::{Cancel, Scope};
use k8s_enc::testing::{FakeKms, Fault};

use super::*;
use crate::support::configs::{config, kms, loader};
use crate::support::{kind, message_of};

#[test]
fn a_proof_names_the_config_the_scope_and_the_revision() {
    let store = filled(&old(), 7);
    let proof = prove(&Scan::new(&store), &both()).unwrap();
    assert_eq!((proof.config_hash(), proof.scope().is_whole()), (both().config().hash(), true));
    assert_eq!((proof.revision(), proof.stale(), proof.prefixes()), (7, 7, &["/".to_owned()][..]));
    assert_snapshot!(message_of(prove(&Scan::new(&store), &new()).unwrap_err(), ErrorKind::Incomplete));
}

#[test]
fn k3s_5933_a_scan_that_breaks_off_at_8000_of_10000_proves_nothing() {
    let store = filled(&old(), 10_000);
    let fuse = Fuse::new(8);
    let expiring = hooked(&store, |call| if matches!(call, Call::Range(_)) { fuse.call() } else { Ok(()) });
    assert_eq!(kind(rewrite(&Scan::new(&expiring), &both())), Unavailable);
    assert_eq!(intact(&store, &new()), 8000);
    assert_snapshot!(message_of(prove(&Scan::new(&store), &new()).unwrap_err(), ErrorKind::Incomplete));
}

#[test]
fn when_each_store_call_fails_in_turn_nothing_is_lost_and_nothing_is_proved() {
    for at in 0.. {
        let (store, fuse) = (filled(&old(), 9), Fuse::new(at));
        let failing = hooked(&store, |_| fuse.call());
        let scan = Scan::new(&failing).page_size(2);
        let proof =
            rewrite(&scan, &both()).and_then(|report| report.check()).and_then(|()| prove(&scan, &new()));
        assert_eq!((proof.is_err(), intact(&store, &both())), (fuse.has_blown(), 9));
        assert_eq!(prove(&Scan::new(&store), &new()).is_ok(), intact(&store, &new()) == 9);
        if proof.is_ok() {
            return assert_eq!(at, 6 + 9 * 2 + 6);
        }
    }
}

#[test]
fn a_scan_that_saw_no_object_proves_nothing() {
    let mut messages = Vec::new();
    let store = MemoryStore::new();
    assert_eq!(kind(prove(&Scan::new(&store), &new())), Incomplete);
    ["/other/secrets/a/b", "/registry/ranges/serviceips"].iter().for_each(|key| store.put(*key, "{}"));
    messages.push(message_of(prove(&Scan::new(&store), &new()).unwrap_err(), ErrorKind::Incomplete));
    messages.push(message_of(
        rewrite(&Scan::new(&store), &new()).unwrap().check().unwrap_err(),
        ErrorKind::Incomplete,
    ));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_store_that_pages_wrongly_proves_nothing() {
    let faults: [fn(&mut Page); 5] = [
        |page| page.records.clear(),
        |page| page.records.reverse(),
        |page| page.records[0].key = "/registry/secrets/a/a".into(),
        |page| page.records[1].key = "outside".into(),
        |page| page.revision = 1,
    ];
    for fault in faults {
        let (store, fuse) = (filled(&new(), 9), Fuse::new(1));
        let wrong = hooked(&store, |call| {
            if let (Call::Range(page), Err(_)) = (call, fuse.call()) {
                fault(page);
            }
            Ok(())
        });
        assert_eq!(kind(prove(&Scan::new(&wrong).page_size(2), &new())), Rejected);
    }
}

#[test]
fn a_cancelled_scan_proves_nothing() {
    let (store, cancel) = (filled(&new(), 9), Cancel::new());
    let scan = Scan::new(&store).page_size(2).cancel_on(cancel.clone()).on_progress(|_| cancel.cancel());
    assert_eq!(kind(prove(&scan, &new())), Incomplete);
}

#[test]
fn an_encrypted_key_of_no_known_resource_blocks_a_proof_unless_it_is_shown_to_open() {
    let proves = |key: &str, writer: &Registry, rules: &[(&str, ProviderConfig)]| {
        let store = filled(&new(), 1);
        put(&store, writer, key);
        let rules = rules.iter().map(|(resource, provider)| Rule::new([*resource], [provider.clone()]));
        prove(&Scan::new(&store), &Registry::new(Config::new(rules).unwrap()).unwrap()).is_ok()
    };
    let (secrets, all) = (("secrets", gcm("new", 2)), ("*.*", gcm("new", 2)));
    assert!(proves("/registry/things/a", &new(), std::slice::from_ref(&all)));
    assert!(proves("/elsewhere/secrets/a/b", &new(), std::slice::from_ref(&secrets)));
    assert!(!proves("/elsewhere/secrets/a/b", &old(), std::slice::from_ref(&all)));
    assert!(!proves("/registry/things/a", &new(), &[secrets]));
    assert!(!proves("/registry/things/a", &new(), &[("things.new.k8s.io", gcm("other", 3)), all.clone()]));
    assert!(!proves("/registry/things/a", &new(), &[("*.apps", gcm("other", 3)), all.clone()]));
    assert!(!proves("/registry/ranges/serviceips", &new(), &[all]));

    let store = filled(&old(), 1);
    put(&store, &old(), "/other-cluster/secrets/a/b");
    assert_snapshot!(message_of(
        rewrite(&Scan::new(&store), &both()).unwrap().check().unwrap_err(),
        ErrorKind::Incomplete
    ));
    let own = Scan::new(&store).layout(KubernetesLayout::new().within(["/registry"]));
    assert_eq!(prove(&own, &new()).unwrap().prefixes(), ["/registry/"]);
}

#[test]
fn a_narrowed_proof_says_so() {
    let store = filled(&new(), 2);
    put(&store, &old(), "/registry/configmaps/a/b");
    let scope = Scope::whole().resources(["secrets"]);
    let proof = prove(&Scan::new(&store).scope(scope.clone()), &new()).unwrap();
    assert_eq!((proof.scope(), proof.prefixes()), (&scope, &["/registry/secrets/".to_owned()][..]));
}

#[test]
fn a_changed_key_id_a_warm_cache_and_a_decrypt_only_kms_prove_nothing() {
    let mut messages = Vec::new();
    let (fake, config) = (FakeKms::new(), config("*.*", [kms(Version::V2, "k")]));
    let registry = loader(&fake).build(config.clone()).unwrap();
    let store = filled(&registry, 4);
    prove(&Scan::new(&store), &registry).unwrap();

    let rotating = |key_id| {
        Scan::new(&store).page_size(2).on_progress({
            let fake = fake.clone();
            move |_| fake.set_key_id(key_id)
        })
    };
    messages.push(message_of(prove(&rotating("kek-2"), &registry).unwrap_err(), ErrorKind::Incomplete));
    messages.push(message_of(
        rewrite(&rotating("kek-3"), &registry).unwrap().check().unwrap_err(),
        ErrorKind::Incomplete,
    ));

    let reader = loader(&fake).kms_options(Options::new().decrypt_only(true)).build(config).unwrap();
    messages.push(message_of(prove(&Scan::new(&store), &reader).unwrap_err(), ErrorKind::Incomplete));

    fake.set_fault(Some(Fault::DecryptDenied));
    assert_eq!(intact(&store, &registry), 4);
    messages.push(message_of(prove(&Scan::new(&store), &registry).unwrap_err(), ErrorKind::Incomplete));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn azure_kms_291_the_census_counts_values_by_key_id() {
    let (store, fake) = (filled(&old(), 1), FakeKms::new());
    for (i, key_id) in [(1, "kek-1"), (2, "kek-2"), (3, "kek-3"), (4, "kek-3")] {
        fake.set_key_id(key_id);
        put(&store, &loader(&fake).build(config("*.*", [kms(Version::V2, "k")])).unwrap(), &etcd_key(i));
    }
    store.put("/registry/minions/a", "{}");
    store.put("/what", "k8s:enc:");
    let census = block_on(Scan::new(&store).page_size(2).census()).unwrap();
    let rows = census.rows.iter().map(|row| {
        (&*row.resource, &*row.provider, row.name.as_deref(), row.kms_key_id.as_deref(), row.values)
    });
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            ("(unmapped)", "(malformed)", None, None, 1),
            ("nodes", "identity", None, None, 1),
            ("secrets", "aescbc", Some("old"), None, 1),
            ("secrets", "kms", Some("k"), Some("kek-1"), 1),
            ("secrets", "kms", Some("k"), Some("kek-2"), 1),
            ("secrets", "kms", Some("k"), Some("kek-3"), 2),
        ]
    );
    let stored: usize = store.records().iter().map(|record| record.value.len()).sum();
    assert_eq!(census.rows.iter().map(|row| row.bytes).sum::<u64>(), stored as u64);
}

#[test]
fn a_rate_limit_holds_a_verification_back() {
    // Only a least time is asserted, which a slow machine cannot miss.
    let (store, start) = (filled(&old(), 11), std::time::Instant::now());
    prove(&Scan::new(&store).rate_limit(20), &old()).unwrap();
    assert!(start.elapsed().as_millis() >= 500);
}

#[test]
fn a_stale_value_of_no_known_resource_counts_as_stale_and_only_1000_keys_are_listed() {
    let store = filled(&new(), 1);
    put(&store, &old(), "/registry/things/a");
    (0..1000).for_each(|i| store.put(format!("/elsewhere/{i}"), ""));
    let report = block_on(Scan::new(&store).verify(&both())).unwrap();
    let summary = report.summary();
    assert_eq!(
        (report.proof().unwrap().stale(), summary.unmapped, summary.unmapped_keys.len()),
        (1, 1001, 1000)
    );
}

#[test]
fn a_scan_of_a_store_in_memory_gives_other_tasks_a_turn() {
    let store = filled(&new(), 1);
    assert!(futures_util::FutureExt::now_or_never(Scan::new(&store).census()).is_none());
}

#[test]
fn a_key_id_that_changes_in_a_long_scan_ends_it_at_the_next_poll() {
    let (fake, clock) = (FakeKms::new(), std::sync::Arc::new(k8s_enc::testing::ManualClock::new()));
    let loader = loader(&fake).kms_options(Options::new().clock(clock.clone()));
    let registry = loader.build(config("*.*", [kms(Version::V2, "k")])).unwrap();
    let (store, pages) = (filled(&registry, 10), AtomicUsize::new(0));
    let scan = Scan::new(&store).page_size(1).on_progress(|_| {
        pages.fetch_add(1, Relaxed);
        fake.set_key_id("kek-2");
        clock.advance(std::time::Duration::from_secs(60));
    });
    assert_snapshot!(message_of(prove(&scan, &registry).unwrap_err(), ErrorKind::Incomplete));
    assert_eq!(pages.load(Relaxed), 1);
}

#[test]
fn a_value_that_the_server_would_open_with_the_wrong_key_of_one_name_fails_until_it_is_rewritten() {
    let (wrong, right) = (cbc("k", 1), cbc("k", 2));
    let store = filled(&registry("*.*", [right.clone()]), 3000);
    let (first_alone, both) = (registry("*.*", [wrong.clone()]), registry("*.*", [wrong, right]));
    let fits = |record: &Record| {
        first_alone
            .chain("secrets")
            .transform_from_storage(&record.value, &Context::new(&record.key))
            .now()
            .is_ok()
    };
    let misread: Vec<_> = store.records().into_iter().filter(fits).map(|record| record.key).collect();
    let report = block_on(Scan::new(&store).verify(&both)).unwrap();
    let failed: Vec<_> = report.summary().problems.iter().map(|problem| problem.key.clone()).collect();
    assert!(!misread.is_empty() && failed == misread && report.proof().is_err());

    rewrite(&Scan::new(&store), &both).unwrap().check().unwrap();
    prove(&Scan::new(&store), &both).unwrap();
    assert_eq!(intact(&store, &first_alone), 3000);
}
