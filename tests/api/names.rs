//! Slips in the names of resources.

use k8s_enc::ErrorKind::{InvalidConfig, InvalidInput};
use k8s_enc::config::{Config, Loader, Registry, Rule};

use crate::support::configs::{config, gcm, registry};
use crate::support::*;

#[test]
fn no_write_passes_under_a_name_that_no_resource_has() {
    let rule = Rule::new(["secrets", "deployments.apps"], [gcm("a", 1)]);
    let reloader = Loader::new().reloadable(Config::new([rule.clone()]).unwrap()).unwrap();
    let registry = Registry::new(Config::new([rule]).unwrap()).unwrap();
    for name in ["Secrets", "", " secrets", "v1/secrets", "*", "secrets.v1", "secret", "deployments"] {
        let (chain, live) = (registry.chain(name), reloader.chain(name));
        let writes = [
            chain.transform_to_storage(OBJECT, &cx()).now(),
            chain.transform_list_to_storage([(OBJECT, cx())]).wait().remove(0),
            live.transform_to_storage(OBJECT, &cx()).now(),
            live.transform_bytes_to_storage(OBJECT.into(), &cx()).now().map(Vec::from),
        ];
        assert_eq!(writes.map(kind), [InvalidInput; 4], "{name:?}");
        assert!(!chain.is_identity() && !live.is_identity(), "{name:?}");
    }
    for (group, name) in [("secrets", ""), ("", "deployments.apps"), ("deployments", "apps")] {
        assert_eq!(try_write(&registry.chain_in(group, name)), Err(InvalidInput), "{name:?} in {group:?}");
    }
}

#[test]
fn a_resource_that_has_no_rule_is_plaintext() {
    let registry = registry("secrets", [gcm("a", 1)]);
    for name in ["pods", "pods.", "deployments", "widgets", "secrets.example.com", "pods.metrics.k8s.io"] {
        assert_eq!(write(&registry.chain(name), OBJECT), OBJECT, "{name}");
    }
}

#[test]
fn a_config_that_names_no_resource_is_not_put_to_work() {
    let reloader = Loader::new().reloadable(config("pods", [gcm("a", 1)])).unwrap();
    for name in ["secret", "secrest", "secrets, configmaps", "deployments", "secrets.core"] {
        let config = Config::new([Rule::new(["pods", name], [gcm("a", 1)])]).unwrap();
        assert_eq!(kind(Registry::new(config.clone())), InvalidConfig, "{name}");
        assert_eq!(kind(Loader::new().reloadable(config.clone())), InvalidConfig, "{name}");
        assert_eq!(kind(reloader.apply(config).wait()), InvalidConfig, "{name}");
    }
}

#[test]
fn another_servers_file_can_be_followed_and_mended() {
    let reloader = Loader::new().allow_unmatched_names().reloadable(config("secret", [gcm("a", 1)])).unwrap();
    let secrets = reloader.chain("secrets");
    assert_eq!(secrets.transform_to_storage(OBJECT, &cx()).now().unwrap(), OBJECT);
    reloader.apply(config("secrets", [gcm("a", 1)])).wait().unwrap();
    assert_ne!(secrets.transform_to_storage(OBJECT, &cx()).now().unwrap(), OBJECT);
}

#[test]
fn a_layouts_slip_stores_no_plaintext() {
    use k8s_enc::resource::{Layout, Location, Object};

    struct Capitals;

    impl Layout for Capitals {
        fn locate<'k>(&self, _: &'k [u8]) -> Location<'k> {
            Location::Object(Object::new("Secrets"))
        }
    }

    let by_key = registry("secrets", [gcm("a", 1)]).by_key(Capitals);
    assert_eq!(kind(by_key.transform_to_storage(OBJECT, &cx()).now()), InvalidInput);
}

fn object(api_version: &str, kind: &str) -> Vec<u8> {
    format!(r#"{{"apiVersion":"{api_version}","kind":"{kind}"}}"#).into()
}

#[test]
fn the_object_shows_a_near_miss_of_a_name() {
    let names = [
        "secrets",
        "deployments.apps",
        "networkpolicies.networking.k8s.io",
        "policies.example.com",
        "*.corp.io",
    ];
    let config = Config::new([Rule::new(names, [gcm("a", 1)])]).unwrap();
    let (reloader, registry) =
        (Loader::new().reloadable(config.clone()).unwrap(), Registry::new(config).unwrap());
    let writes = |name: &str, object: &[u8]| {
        let (chain, live) = (registry.chain(name), reloader.chain(name));
        let writes = [
            chain.transform_to_storage(object, &cx()).now(),
            chain.transform_list_to_storage([(object, cx())]).wait().remove(0),
            live.transform_bytes_to_storage(object.to_vec().into(), &cx()).now().map(Vec::from),
        ];
        writes.map(|write| write.map_err(|error| error.kind()))
    };
    for (object, names) in [
        (
            object("v1", "Secret"),
            &["secerts", "secretss", "core.secrets", "secrets.v1.", "secrets.k8s.io"][..],
        ),
        (
            object("apps/v1", "Deployment"),
            &["deployments.v1.apps", "deployments.apps.v1", "deployments.extensions"],
        ),
        (object("networking.k8s.io/v1", "NetworkPolicy"), &["networkpolicy", "networkpolicies.networking"]),
        (object("example.com/v1", "Policy"), &["policies", "policy.example.com", "policies.v1.example.com"]),
        (object("corp.io/v1", "Gizmo"), &["gizmos", "gizmos.v1.corp.io"]),
    ] {
        for name in names {
            assert_eq!(writes(name, &object), [const { Err(InvalidInput) }; 3], "{name}");
            assert!(!registry.chain(name).is_identity(), "{name}");
        }
    }
    for (name, object) in [
        ("gadgets.example.com", object("example.com/v1", "Gadget")),
        ("secrets.example.org", object("example.org/v1", "Secret")),
        ("things", object("v1", "Thing")),
        ("codebases.v2.example.org", object("v2.example.org/v1", "Codebase")),
    ] {
        assert_eq!(writes(name, &object), [(); 3].map(|()| Ok(object.clone())), "{name}");
    }
    let by_key = registry.by_key(k8s_enc::resource::KubernetesLayout::new());
    let cx = k8s_enc::Context::new("/registry/example.com/policy/default/a");
    assert_eq!(
        kind(by_key.transform_to_storage(&object("example.com/v1", "Policy"), &cx).now()),
        InvalidInput
    );
}

#[test]
fn a_config_with_a_version_or_a_singular_in_a_name_is_refused() {
    for name in ["deployments.v1.apps", "networkpolicy.networking.k8s.io", "ingresses.v1.networking.k8s.io"] {
        assert_eq!(kind(Registry::new(config(name, [gcm("a", 1)]))), InvalidConfig, "{name}");
    }
    Registry::new(config("codebases.v2.example.org", [gcm("a", 1)])).unwrap();
}

#[test]
fn a_directory_is_not_mapped_to_a_slip() {
    let map = |name| k8s_enc::resource::KubernetesLayout::new().directory("mine", name);
    assert_eq!(["secret", "secrets.v1", "deployments"].map(map).map(kind), [InvalidInput; 3]);
    assert!(["secrets", "things", "gadgets.node.k8s.io"].map(map).iter().all(Result::is_ok));
}
