//! Values that are not the API server's, or that it could not use.

use insta::assert_snapshot;
use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::config::Rule;
use k8s_enc::resource::{KcpLayout, KubernetesLayout, Layout, Location};
use k8s_enc::rotation::Scope;

use super::*;
use crate::support::message_of;

const MEMBER: &str = "/registry/fleet.example.org/members/one";
const DEFINITIONS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions";

fn encrypting(resource: &str) -> Registry {
    let providers = || [gcm("new", 2), Identity];
    Registry::new(
        Config::new([Rule::new(["secrets"], providers()), Rule::new([resource], providers())]).unwrap(),
    )
    .unwrap()
}

/// Whether a rewrite encrypts the plain value at `key`. If not, it must report the key.
fn is_taken(key: &str, resource: &str, layout: impl Layout, definitions: &[&str]) -> bool {
    let store = MemoryStore::new();
    definitions.iter().for_each(|name| store.put(format!("{DEFINITIONS}/{name}"), "{}"));
    store.put(key.to_owned(), "{}");
    store.put("/registry/core/secrets/root/a/b", "{}");
    put(&store, &new(), "/registry/secrets/a/b");
    let scan = Scan::new(&store).layout(layout).page_size(1);
    let report = rewrite(&scan, &encrypting(resource)).unwrap();
    report.check().unwrap();
    let is_taken = store.get(key).unwrap().value != "{}";
    assert_eq!(report.summary().unmapped_keys.contains(&key.to_owned().into()), !is_taken);
    is_taken
}

#[test]
fn a_plain_value_that_only_a_wildcard_covers_is_ours_only_with_its_definition() {
    let layout = KubernetesLayout::new;
    for wildcard in ["*.*", "*.fleet.example.org"] {
        assert!(!is_taken(MEMBER, wildcard, layout(), &[]));
        assert!(!is_taken(MEMBER, wildcard, layout(), &["a.example.org", "members.fleet.example.org.uk"]));
        assert!(is_taken(MEMBER, wildcard, layout(), &["a.example.org", "members.fleet.example.org"]));
    }
    assert!(is_taken(MEMBER, "members.fleet.example.org", layout(), &[]));
    let taught = layout().directory("fleet.example.org/members", "members.fleet.example.org").unwrap();
    assert!(is_taken(MEMBER, "*.*", taught, &[]));
}

#[test]
fn that_holds_in_kcp_and_through_a_layout_that_wraps_ours() {
    struct Wrapper(KubernetesLayout);

    impl Layout for Wrapper {
        fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
            self.0.locate(key)
        }
    }

    assert!(!is_taken(MEMBER, "*.*", Wrapper(KubernetesLayout::new()), &[]));
    assert!(!is_taken("/registry/fleet.example.org/members/ns/one", "*.*", KcpLayout::new(), &[]));
    assert!(is_taken(
        "/registry/fleet.example.org/members/customresources/c1/one",
        "*.*",
        KcpLayout::new(),
        &[]
    ));
    assert!(is_taken("/registry/rbac.authorization.k8s.io/roles/c1/ns/one", "*.*", KcpLayout::new(), &[]));
}

#[test]
fn another_servers_plain_value_is_not_forced_and_does_not_block_a_proof() {
    let store = filled(&new(), 1);
    store.put(MEMBER, "{}");
    let before = store.get(MEMBER);
    for scope in [Scope::whole(), Scope::whole().resources(["*.*"])] {
        let forced =
            block_on(Scan::new(&store).scope(scope).rewrite(&new(), RewriteOptions::new().force(true)));
        assert_eq!((forced.unwrap().summary().rewritten, store.get(MEMBER)), (1, before.clone()));
    }
    assert_eq!(prove(&Scan::new(&store), &new()).unwrap().stale(), 0);
}

#[test]
fn an_encrypted_value_needs_no_definition() {
    let store = MemoryStore::new();
    put(&store, &old(), MEMBER);
    assert_eq!(rewrite(&Scan::new(&store), &both()).unwrap().summary().rewritten, 1);
}

#[test]
fn a_value_encrypted_twice_is_a_problem() {
    let mut messages = Vec::new();
    for outer in [new(), old()] {
        for key in [&etcd_key(1), "/registry/things/a"] {
            let store = filled(&new(), 1);
            store.put(key.to_owned(), seal(&outer, key, &seal(&new(), key, &object(key))));
            let (before, scan) = (store.records(), Scan::new(&store));
            messages.push(message_of(prove(&scan, &both()).unwrap_err(), ErrorKind::Incomplete));
            let forced = block_on(scan.rewrite(&both(), RewriteOptions::new().force(true))).unwrap();
            assert_eq!(
                (forced.summary().failed, store.get(key).as_ref()),
                (1, before.iter().find(|r| r.key == key))
            );
        }
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_plain_value_that_may_be_a_newer_built_in_blocks_a_proof_unless_the_config_would_read_it() {
    let proves = |key: &str, value: &str, resource: &str, has_identity: bool| {
        let store = filled(&new(), 1);
        store.put(key.to_owned(), value.to_owned());
        let providers = [gcm("new", 2)].into_iter().chain(has_identity.then_some(Identity));
        let rules = [Rule::new(["secrets"], [gcm("new", 2)]), Rule::new([resource], providers)];
        prove(&Scan::new(&store), &Registry::new(Config::new(rules).unwrap()).unwrap()).is_ok()
    };
    for key in ["/registry/gadgets/a", "/registry/gadgets/ns/a"] {
        for resource in ["*.*", "*.", "*.apps", "*.future.k8s.io", "gadgets.future.k8s.io"] {
            assert!(!proves(key, "k8s\0", resource, false), "{key} {resource}");
            assert!(proves(key, "k8s\0", resource, true), "{key} {resource}");
        }
        assert!(proves(key, "k8s\0", "*.example.com", false) && proves(key, "k8s\0", "pods", false));
        assert!(proves(key, "no object", "*.*", false));
    }
    assert!(proves("/elsewhere/gadgets/a", "{}", "*.*", false));
    assert!(!proves("/registry/apiextensions.k8s.io/gadgets/a", "{}", "*.*", false));
    assert!(proves("/registry/apiextensions.k8s.io/gadgets/a", "{}", "*.*", true));
}

#[test]
fn a_taught_directory_lets_such_a_value_be_rotated() {
    let store = filled(&new(), 1);
    store.put("/registry/gadgets/a", "{}");
    assert_snapshot!(message_of(prove(&Scan::new(&store), &new()).unwrap_err(), ErrorKind::Incomplete));
    let scan = Scan::new(&store)
        .layout(KubernetesLayout::new().directory("gadgets", "gadgets.node.k8s.io").unwrap());
    assert_eq!(rewrite(&scan, &encrypting("*.*")).unwrap().summary().rewritten, 1);
    prove(&scan, &new()).unwrap();
}

#[test]
fn one_plan_rotates_kcp_and_its_cache_server() {
    let store = MemoryStore::new();
    let keys = std::fs::read_to_string(crate::support::path("tests/corpus/kcp-keys.txt")).unwrap();
    keys.lines().for_each(|key| put(&store, &old(), key));
    let (mut plan, scan) =
        (Plan::new(old().config(), new().config()).unwrap(), Scan::new(&store).layout(KcpLayout::new()));
    block_on(plan.run(&scan, &Loader::new(), RewriteOptions::new(), &mut Server::new(old().config())))
        .unwrap();
    assert_eq!(intact(&store, &new()), 28);
}
