//! What a job tells its user: causes, warnings and verdicts.

use insta::assert_snapshot;
use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::config::Rule;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::rotation::{Scope, VerifyReport};
use k8s_enc::testing::FakeKms;

use super::*;
use crate::support::configs::{config, kms, loader};
use crate::support::{assert_says, message_of, wording};

fn verify(store: &MemoryStore, registry: &Registry) -> VerifyReport {
    block_on(Scan::new(store).verify(registry)).unwrap()
}

#[test]
fn problems_are_grouped_by_cause_with_a_count_and_a_few_keys() {
    let mut messages = Vec::new();
    let store = filled(&old(), 3370);
    put(&store, &registry("*.*", [gcm("new", 9)]), "/registry/secrets/z/\x1b");
    let report = verify(&store, &new());
    let [missing, damaged] = &report.summary().causes[..] else { panic!("{:?}", report.summary().causes) };
    messages.push(wording(missing));
    assert_eq!((missing.values, missing.keys.len(), missing.key_name.as_deref()), (3370, 3, Some("old")));
    assert_eq!((damaged.kind, damaged.provider.as_deref()), (ErrorKind::Undecryptable, Some("aesgcm")));
    messages.push(wording(damaged));
    assert!(damaged.to_string().ends_with("\n  \"/registry/secrets/z/\\u{1b}\""), "{damaged}");
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn endless_causes_are_not_all_kept() {
    let store = MemoryStore::new();
    (0..150).for_each(|i| put(&store, &registry("*.*", [gcm(&i.to_string(), 1)]), &etcd_key(i)));
    let causes = verify(&store, &new()).summary().causes.clone();
    assert_eq!((causes.len(), &*causes[100].message, causes[100].values), (101, "other causes", 50));
}

#[test]
fn a_name_that_matches_nothing_in_the_store_is_pointed_out_with_the_one_that_was_meant() {
    let store = MemoryStore::new();
    for key in ["secrets/a/b", "deployments/a/b", "cert-manager.io/certificates/a/b"] {
        store.put(format!("/registry/{key}"), "{}");
    }
    let warnings = |name: &str| {
        let registry = Loader::new()
            .allow_unmatched_names()
            .build(Config::new([Rule::new(["secrets"], [Identity]), Rule::new([name], [Identity])]).unwrap());
        verify(&store, &registry.unwrap()).summary().warnings.join("\n")
    };
    let nothing = "the config's resources[1].resources[0] matches nothing in the store";
    for (name, meant) in [
        ("deployments", "deployments.apps"),
        ("deployment.apps", "deployments.apps"),
        ("deployments.v1.apps", "deployments.apps"),
        ("secerts", "secrets"),
        ("certificates", "certificates.cert-manager.io"),
        ("certificate.cert-manager", "certificates.cert-manager.io"),
        ("*.certmanager.io", "certificates.cert-manager.io"),
    ] {
        assert_eq!(warnings(name), format!("{nothing}; did you mean \"{meant}\"?"));
    }
    assert_eq!([warnings("0123456789abcdef"), warnings("*.example.com")], [nothing; 2]);
    assert_eq!(
        warnings("pods"),
        "the config's resources[1].resources[0], pods, matches nothing in the store"
    );
    assert_eq!(["*.*", "*.apps", "deployments.apps"].map(warnings), [""; 3]);

    let (unused, narrowed) =
        (registry("pods", [Identity]), Scan::new(&store).scope(Scope::whole().resources(["secrets"])));
    assert_eq!(rewrite(&Scan::new(&store), &unused).unwrap().summary().warnings.len(), 1);
    assert_eq!(rewrite(&narrowed, &unused).unwrap().summary().warnings.len(), 0);
    assert_eq!(block_on(narrowed.verify(&unused)).unwrap().summary().warnings.len(), 0);
}

#[test]
fn a_wrong_etcd_prefix_is_named() {
    for (key, root) in [
        ("/kubernetes.io/secrets/a/b", "/kubernetes.io"),
        ("/a/b/services/specs/c/d", "/a/b"),
        ("/minions/a", "/"),
    ] {
        for reader in [new(), old()] {
            let store = MemoryStore::new();
            put(&store, &old(), key);
            let words = format!("the etcd prefix is wrong: the store has its objects under \"{root}\"");
            assert_says(prove(&Scan::new(&store), &reader).unwrap_err(), &words);
            assert_says(rewrite(&Scan::new(&store), &reader).unwrap().check().unwrap_err(), &words);
            prove(&Scan::new(&store).layout(KubernetesLayout::new().root(root)), &old()).unwrap();
        }
    }
}

#[test]
fn a_verdict_tells_stale_unreadable_and_unreachable_apart() {
    let store = filled(&old(), 2);
    let verdicts = [old(), both(), new()]
        .map(|registry| Verdict::of(&verify(&store, &registry).proof_with_nothing_stale()));
    assert_eq!(verdicts, [Verdict::Ok, Verdict::Stale, Verdict::Unreadable]);
    let down = hooked(&store, |_| Err(Error::new(ErrorKind::Unavailable, "down")));
    assert_eq!(Verdict::of(&prove(&Scan::new(&down), &old())), Verdict::Unreachable);
    assert_eq!(Verdict::of(&Config::load("/no/such/file")), Verdict::Invalid);
    assert_eq!(Verdict::of(&verify(&MemoryStore::new(), &old()).proof()), Verdict::Incomplete);
}

#[test]
fn a_rewrite_that_leaves_values_that_open_is_stale() {
    let store = filled(&old(), 2);
    let dry_run = block_on(Scan::new(&store).rewrite(&both(), RewriteOptions::new().dry_run(true))).unwrap();
    let full = hooked(&store, |call| match call {
        Call::BeforeSwap(_) => Err(Error::new(ErrorKind::InvalidInput, "too large")),
        _ => Ok(()),
    });
    let refused = rewrite(&Scan::new(&full), &both()).unwrap();
    assert_eq!([dry_run, refused].map(|report| Verdict::of(&report.check())), [Verdict::Stale; 2]);
}

#[test]
fn a_proof_with_nothing_stale_is_what_lets_a_kms_key_go() {
    let (fake, config) = (
        k8s_enc::testing::FakeKms::new(),
        config("*.*", [crate::support::configs::kms(k8s_enc::kms::Version::V2, "k")]),
    );
    let registry = crate::support::configs::loader(&fake).build(config).unwrap();
    let store = filled(&registry, 3);
    fake.set_key_id("kek-2");
    let report = verify(&store, &registry);
    assert!(report.proof().is_ok());
    assert_snapshot!(message_of(report.proof_with_nothing_stale().unwrap_err(), ErrorKind::Incomplete));
    rewrite(&Scan::new(&store), &registry).unwrap().check().unwrap();
    verify(&store, &registry).proof_with_nothing_stale().unwrap();
}

#[test]
fn a_census_shows_a_write_key_that_no_server_has_used() {
    let store = filled(&old(), 2);
    store.put("/registry/pods/a/b", "{}");
    let unused = |config: &Config| block_on(Scan::new(&store).census()).unwrap().unused_write_keys(config);
    assert_eq!(unused(both().config()), ["aesgcm \"new\""]);
    assert_eq!(unused(&config("secrets", [cbc("older", 1)])), ["aescbc \"older\""]);
    assert_eq!(unused(&config("secrets", [Identity, cbc("old", 1)])), ["identity"]);
    for used in [&config("pods", [Identity]), &config("events", [gcm("new", 2)])] {
        assert_eq!(unused(used), [""; 0]);
    }
    assert_eq!(unused(&config("secrets", [cbc("old", 1)])), [""; 0]);
    assert_eq!(unused(old().config()), [r#"aescbc "old" for "pods""#]);
    let colons = registry("*.*", [gcm("a:b", 2)]);
    put(&store, &colons, &etcd_key(9));
    assert_eq!(unused(&config("secrets", [gcm("a:b", 2)])), [""; 0]);
}

#[test]
fn a_plan_from_a_file_to_itself_touches_only_what_is_stale() {
    for (writer, snapshots) in [(new(), false), (old(), true)] {
        let (store, mut server) = (filled(&writer, 3), Server::new(both().config()));
        server.run(&mut Plan::new(both().config(), both().config()).unwrap(), &store).unwrap();
        assert_eq!((server.rolled_out, server.saved.contains_key(&Stage::Snapshot)), (0, snapshots));
        assert_eq!(intact(&store, &new()), 3);
    }
}

#[test]
fn a_plan_that_only_adds_a_read_key_rolls_it_out() {
    let (store, mut server) = (filled(&new(), 1), Server::new(new().config()));
    server.run(&mut Plan::new(new().config(), both().config()).unwrap(), &store).unwrap();
    assert_eq!(server.loaded.hash(), both().config().hash());
}

#[test]
fn a_census_tells_the_two_apis_of_a_kms_name_apart() {
    use k8s_enc::kms::Version::{V1, V2};

    let store = filled(&loader(&FakeKms::new()).build(config("*.*", [kms(V1, "k")])).unwrap(), 2);
    let census = block_on(Scan::new(&store).census()).unwrap();
    let unused = [V1, V2].map(|version| census.unused_write_keys(&config("*.*", [kms(version, "k")])).len());
    assert_eq!(unused, [0, 1]);
}

#[test]
fn a_census_names_the_prefixes_that_its_layout_misses() {
    let store = filled(&old(), 1);
    for key in ["/kubernetes.io/secrets/a/b", "/kubernetes.io/pods/a/b", "/a/b/configmaps/c/d", "/theirs/key"]
    {
        store.put(key, "{}");
    }
    assert_eq!(block_on(Scan::new(&store).census()).unwrap().other_roots, ["/a/b", "/kubernetes.io"]);
}

#[test]
fn each_report_says_in_words_how_it_ended_with_stored_names_escaped() {
    let mut messages = Vec::new();
    let store = filled(&old(), 3);
    put(&store, &registry("*.*", [gcm("\x1b", 9)]), "/registry/secrets/z/\x1b");
    let scan = Scan::new(&store);
    let (census, failed) = (block_on(scan.census()).unwrap(), verify(&store, &both()));
    let rewritten = block_on(scan.rewrite(&both(), RewriteOptions::new())).unwrap();
    let proven = verify(&filled(&new(), 2), &new());
    for text in [census.to_string(), failed.to_string(), rewritten.to_string(), proven.to_string()] {
        assert!(!text.contains('\x1b'), "{text}");
        messages.push(wording(text));
    }
    assert_snapshot!(messages.join("\n"));
}
