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
