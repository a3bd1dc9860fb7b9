//! Reloads that would strand values or turn encryption off, and chains that are kept across one.

use futures_util::FutureExt;
use k8s_enc::ErrorKind::{self, InvalidConfig};
use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::config::{Config, Loader, ProviderConfig, Reloader, Rule};
use k8s_enc::kms::Version;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::testing::{FakeKms, Fault};

use crate::support::configs::{config, gcm, kms, loader};
use crate::support::*;

fn secrets(providers: impl IntoIterator<Item = ProviderConfig>) -> Config {
    config("secrets", providers)
}

fn apply(reloader: &Reloader, config: Config) {
    assert!(reloader.apply(config).wait().unwrap());
}

fn reload(from: Config, to: Config) -> Result<(), ErrorKind> {
    let reloader = Loader::new().reloadable(from.clone()).unwrap();
    let result = reloader.apply(to.clone()).wait().map(drop).map_err(|error| error.kind());
    assert_eq!(reloader.current().config().hash(), if result.is_ok() { to } else { from }.hash());
    result
}

#[test]
fn a_kept_chain_writes_until_its_key_is_dropped() {
    let reloader = Loader::new().reloadable(secrets([gcm("a", 1)])).unwrap();
    let (chain, by_key) =
        (reloader.current().chain("secrets"), reloader.current().by_key(KubernetesLayout::new()));
    let writes = || {
        [
            chain.transform_to_storage(OBJECT, &cx()).now(),
            chain.transform_bytes_to_storage(OBJECT.into(), &cx()).now().map(Vec::from),
            chain.transform_list_to_storage([(OBJECT, cx())]).wait().remove(0),
            by_key.transform_to_storage(OBJECT, &cx()).now(),
            by_key.transform_list_to_storage([(OBJECT, cx())]).wait().remove(0),
        ]
    };
    apply(&reloader, secrets([gcm("b", 2), gcm("a", 1)]));
    let stored = writes().map(Result::unwrap);
    apply(&reloader, secrets([gcm("b", 2)]));
    assert_eq!(writes().map(kind), [InvalidConfig; 5]);
    assert_eq!(is_stale(&chain, &stored[0]), Ok(false));
    // The name alone does not bring the key back.
    apply(&reloader, secrets([gcm("b", 2), gcm("a", 3)]));
    assert_eq!(try_write(&chain), Err(InvalidConfig));
}

#[test]
fn a_kept_chain_is_judged_for_its_own_resource() {
    let reloader = Loader::new().reloadable(config("*.*", [gcm("a", 1)])).unwrap();
    let chains = ["secrets", "pods"].map(|resource| reloader.current().chain(resource));
    let rules = [Rule::new(["secrets"], [gcm("b", 2)]), Rule::new(["*.*"], [gcm("a", 1)])];
    apply(&reloader, Config::new(rules).unwrap());
    assert_eq!(chains.map(|chain| try_write(&chain).is_ok()), [false, true]);
}

#[test]
fn a_kept_chain_stores_no_plaintext_once_encryption_is_on() {
    let reloader = Loader::new().reloadable(config("pods", [Identity])).unwrap();
    let kept = reloader.current().chain("secrets");
    apply(&reloader, secrets([Identity, gcm("a", 1)]));
    assert_eq!(write(&kept, OBJECT), OBJECT);
    apply(&reloader, secrets([gcm("a", 1), Identity]));
    assert_eq!((try_write(&kept), kept.is_identity()), (Err(InvalidConfig), false));
}

#[test]
fn a_write_fails_if_its_kms_is_dropped_while_it_waits() {
    let fake = FakeKms::new();
    let reloader = loader(&fake).reloadable(secrets([kms(Version::V1, "k")])).unwrap();
    let writes = [(); 2].map(|()| reloader.chain("secrets").transform_to_storage(OBJECT, &cx()));
    let [early, mut late] = writes;
    apply(&reloader, secrets([gcm("a", 1), kms(Version::V1, "k")]));
    early.wait().unwrap();
    fake.set_fault(Some(Fault::Hang));
    assert!((&mut late).now_or_never().is_none());
    apply(&reloader, secrets([gcm("a", 1)]));
    fake.set_fault(None);
    assert_eq!(kind(late.wait()), InvalidConfig);
}

#[test]
fn a_reload_cannot_turn_encryption_off_by_omission() {
    for (before, after) in [("secrets", "pods"), ("*.*", "secrets"), ("*.apps", "deployments.apps")] {
        let result = reload(config(before, [gcm("a", 1)]), config(after, [gcm("a", 1)]));
        assert_eq!(result, Err(InvalidConfig), "{before} to {after}");
    }
}

#[test]
fn a_reload_turns_encryption_off_through_identity() {
    assert_eq!(reload(secrets([gcm("a", 1)]), secrets([Identity])), Ok(()));
    assert_eq!(reload(secrets([gcm("a", 1)]), config("*.*", [Identity, gcm("a", 1)])), Ok(()));
    assert_eq!(reload(secrets([Identity, gcm("a", 1)]), config("pods", [gcm("a", 1)])), Ok(()));
}

#[test]
fn a_reload_cannot_put_a_new_secret_under_an_old_name() {
    assert_eq!(
        reload(secrets([gcm("b", 2), gcm("a", 1)]), secrets([gcm("b", 2), gcm("a", 3)])),
        Err(InvalidConfig)
    );
}

#[test]
fn a_reload_can_drop_a_key() {
    assert_eq!(reload(secrets([gcm("b", 2), gcm("a", 1)]), secrets([gcm("b", 2)])), Ok(()));
    assert_eq!(reload(secrets([gcm("a", 2), gcm("a", 1)]), secrets([gcm("a", 2)])), Ok(()));
}

#[test]
fn configs_apply_in_the_order_of_the_calls() {
    let reloader = Loader::new().reloadable(secrets([gcm("k0", 0)])).unwrap();
    let configs = [1, 2, 3, 4].map(|i| secrets([gcm(&format!("k{i}"), i)]));
    let [first, dropped, third, last] = configs.clone().map(|config| reloader.apply(config));
    drop(dropped);
    assert_eq!([last, first, third].map(|call| call.wait().unwrap()), [true; 3]);
    assert_eq!(reloader.current().config().hash(), configs[3].hash());
}

#[test]
fn a_found_chain_follows_the_reloads() {
    let reloader = Loader::new().reloadable(config("*.", [gcm("a", 1)])).unwrap();
    assert!(["deployments.apps", "Secrets"].iter().all(|name| reloader.find_chain(name).is_none()));
    let found = reloader.find_chain("secrets").unwrap();
    apply(&reloader, config("*.", [gcm("b", 2)]));
    assert!(found.transform_to_storage(OBJECT, &cx()).now().unwrap().starts_with(b"k8s:enc:aesgcm:v1:b:"));
}

#[test]
fn a_reloader_tells_its_last_error() {
    let reloader = Loader::new().reloadable(secrets([gcm("a", 1)])).unwrap();
    assert!(reloader.last_error().is_none());
    reloader.apply(config("pods", [Identity])).wait().unwrap_err();
    assert_says(reloader.last_error().unwrap(), "no rule");
    apply(&reloader, secrets([Identity]));
    assert!(reloader.last_error().is_none());
}

#[test]
fn a_reloads_event_has_the_configs_warnings() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let observer = move |event: &k8s_enc::Event<'_>| {
        if let k8s_enc::Event::ConfigLoaded { warnings, .. } = event {
            sender.send(warnings.concat()).unwrap();
        }
    };
    let reloader =
        Loader::new().observer(std::sync::Arc::new(observer)).reloadable(secrets([gcm("a", 1)])).unwrap();
    apply(&reloader, secrets([Identity, gcm("a", 1)]));
    assert_eq!(receiver.recv().unwrap(), "");
    assert_says(receiver.recv().unwrap(), "written unencrypted");
}

#[test]
fn a_wildcard_that_was_there_before_does_not_mean_plaintext() {
    let with_rest = |secrets: Option<Rule>| {
        Config::new(secrets.into_iter().chain([Rule::new(["*.*"], [Identity])])).unwrap()
    };
    let encrypted = || with_rest(Some(Rule::new(["secrets"], [gcm("a", 1)])));
    assert_eq!(reload(encrypted(), with_rest(None)), Err(InvalidConfig));
    assert_eq!(reload(encrypted(), with_rest(Some(Rule::new(["secrets"], [Identity, gcm("a", 1)])))), Ok(()));
    assert_eq!(reload(secrets([gcm("a", 1)]), config("*.*", [Identity, gcm("a", 1)])), Ok(()));
}

/// A KMS v1 whose key is one byte.
struct Xor(u8);

impl k8s_enc::kms::V1Service for Xor {
    async fn encrypt(&self, key: &k8s_enc::Secret) -> k8s_enc::Result<Vec<u8>> {
        Ok(key.expose().iter().map(|byte| byte ^ self.0).collect())
    }

    async fn decrypt(&self, wrapped: &[u8]) -> k8s_enc::Result<k8s_enc::Secret> {
        Ok(Vec::from_iter(wrapped.iter().map(|byte| byte ^ self.0))[..].into())
    }
}

#[test]
fn a_kms_may_move_but_another_cannot_take_its_name() {
    let at = |socket: &str| {
        secrets([ProviderConfig::Kms(k8s_enc::config::KmsConfig::new(
            Version::V1,
            "k",
            format!("unix:///{socket}"),
        ))])
    };
    let loader = Loader::new().connector(|entry| {
        Ok(k8s_enc::kms::Service::v1(Xor(if entry.endpoint.ends_with("other") { 2 } else { 1 })))
    });
    let reloader = loader.reloadable(at("first")).unwrap();
    apply(&reloader, at("moved"));
    assert_eq!(kind(reloader.apply(at("other")).wait()), InvalidConfig);
}

#[test]
fn a_reloader_that_nobody_drives_follows_its_file_when_it_writes() {
    let (file, clock) =
        (tempfile::NamedTempFile::new().unwrap(), std::sync::Arc::new(k8s_enc::testing::ManualClock::new()));
    std::fs::write(&file, config("pods", [gcm("a", 1)]).file()).unwrap();
    let loader = Loader::new().kms_options(k8s_enc::kms::Options::new().clock(clock.clone()));
    let reloader = loader.watch(file.path()).unwrap();
    let (chain, by_key) = (reloader.chain("secrets"), reloader.by_key(KubernetesLayout::new()));
    let all: [&dyn Fn() -> Vec<u8>; 4] = [
        &|| chain.transform_to_storage(OBJECT, &cx()).wait().unwrap(),
        &|| chain.transform_list_to_storage([(OBJECT, cx())]).wait().remove(0).unwrap(),
        &|| by_key.transform_bytes_to_storage(OBJECT.into(), &cx()).wait().unwrap().into(),
        &|| by_key.transform_list_to_storage([(OBJECT, cx())]).wait().remove(0).unwrap(),
    ];
    for (fill, write) in (1..).zip(all) {
        let before = write();
        let keys = (0..=fill).rev().map(|fill| gcm(&format!("k{fill}"), fill));
        std::fs::write(&file, config("*.*", keys).file()).unwrap();
        assert_eq!(write()[..12], before[..12]);
        clock.advance(std::time::Duration::from_secs(3600));
        // A caller that cannot wait goes on with the config in force.
        chain.transform_to_storage(OBJECT, &cx()).now().unwrap();
        assert_eq!(k8s_enc::Header::parse(&write()).unwrap().name(), Some(&*format!("k{fill}")));
    }
}
