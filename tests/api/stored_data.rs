//! What a release stored must open in every later one. Never change a file in `tests/fixtures`;
//! add new ones beside them.

use std::fs;

use k8s_enc::config::{CompressionConfig, Config, ProviderConfig, Registry};
use k8s_enc::kms::Version;
use k8s_enc::rotation::{Checkpoint, MemoryStore, Plan, RewriteOptions, Scan, Stage};
use k8s_enc::testing::FakeKms;

use crate::support::configs::*;
use crate::support::*;

fn fixture(name: &str) -> Vec<u8> {
    fs::read(path("tests/fixtures").join(name)).unwrap()
}

fn every_provider() -> [(&'static str, ProviderConfig); 6] {
    [
        ("aescbc", cbc("key1", 1)),
        ("aesgcm", gcm("key-2026-01-01T00:00:00Z", 2)),
        ("secretbox", secretbox("clé", 3)),
        ("kms-v1", kms(Version::V1, "one")),
        ("kms-v2", kms(Version::V2, "two")),
        ("identity", ProviderConfig::Identity),
    ]
}

/// What the fixture `aescbc.value` holds only starts as an object does.
fn scan_of(store: &MemoryStore) -> Scan<'_, MemoryStore> {
    Scan::new(store).allow([k8s_enc::rotation::Risk::Malformed])
}

#[test]
fn written_configs_open_a_value_of_every_provider() {
    for name in ["config.yaml", "config.json"] {
        let config = Config::parse(fixture(name)).unwrap();
        assert_eq!(config.rules()[0].providers, every_provider().map(|(_, provider)| provider));
        let chain = loader(&FakeKms::new()).build(config).unwrap().chain("secrets");
        for (name, _) in every_provider() {
            assert_eq!(is_stale(&chain, &fixture(&format!("{name}.value"))), Ok(name != "aescbc"), "{name}");
        }
    }
}

#[test]
fn a_plan_and_a_checkpoint_of_format_1_resume() {
    let plan = Plan::from_bytes(&fixture("plan-1.json")).unwrap();
    assert_eq!(plan.stage(), Stage::Rewrite);
    assert_eq!(plan.config().rules(), config("secrets", [gcm("new", 2), cbc("key1", 1)]).rules());
    assert_eq!(plan.target().rules(), config("secrets", [gcm("new", 2)]).rules());
    let checkpoint = Checkpoint::from_bytes(&fixture("checkpoint-1.json")).unwrap();
    let as_json = |bytes: &[u8]| serde_json::from_slice::<serde_json::Value>(bytes).unwrap();
    assert_eq!(as_json(&plan.to_bytes())["checkpoint"], as_json(&checkpoint.to_bytes()));

    // The checkpoint is after the first of these.
    let store = MemoryStore::new();
    ["/registry/secrets/default/a", ETCD_KEY].iter().for_each(|key| store.put(*key, fixture("aescbc.value")));
    let registry = Registry::new(plan.config().clone()).unwrap();
    let report =
        pollster::block_on(scan_of(&store).rewrite(&registry, RewriteOptions::new().resume(checkpoint)))
            .unwrap();
    assert_eq!(
        (report.summary().rewritten, report.summary().caught_up, report.check().is_ok()),
        (1, 1, true)
    );
}

#[test]
fn a_plan_and_a_checkpoint_that_know_their_store_resume() {
    let fill = || {
        let store = MemoryStore::new();
        ["/registry/secrets/default/a", ETCD_KEY]
            .iter()
            .for_each(|key| store.put(*key, fixture("aescbc.value")));
        store
    };
    let bytes = fixture("plan-1-bound.json");
    let plan = Plan::from_bytes(&bytes).unwrap();
    assert!(plan.stage() == Stage::Verify && plan.to_bytes() == bytes);
    let (store, registry) = (fill(), Registry::new(plan.config().clone()).unwrap());
    let scan = scan_of(&store);

    let bytes = fixture("checkpoint-1-bound.json");
    let checkpoint = Checkpoint::from_bytes(&bytes).unwrap();
    assert_eq!(checkpoint.to_bytes(), bytes);
    let report =
        pollster::block_on(scan.rewrite(&registry, RewriteOptions::new().force(true).resume(checkpoint)))
            .unwrap();
    assert_eq!((report.summary().rewritten, report.check().is_ok()), (2, true));
}

#[test]
fn a_plan_that_holds_the_file_that_it_began_from_resumes() {
    let bytes = fixture("plan-1-current.json");
    let plan = Plan::from_bytes(&bytes).unwrap();
    let current =
        Config::parse([b"# Written by hand.\n", config("secrets", [cbc("key1", 1)]).file()].concat());
    let made_now = Plan::new(&current.unwrap(), &config("secrets", [gcm("new", 2)])).unwrap();
    assert!(plan.stage() == Stage::Add && plan.to_bytes() == bytes && made_now.to_bytes() == bytes);
}

#[test]
fn a_plan_that_knows_how_many_servers_there_are_keeps_that() {
    let bytes = fixture("plan-1-servers.json");
    assert!(Plan::from_bytes(&bytes).unwrap().to_bytes() == bytes);
}

#[test]
fn a_compressed_value_opens_under_its_configs() {
    let chain = loader(&FakeKms::new())
        .build(Config::parse(fixture("config.yaml")).unwrap())
        .unwrap()
        .chain("secrets");
    let layer = CompressionConfig::parse(fixture("compression.yaml")).unwrap().wrap(chain, "secrets");
    let opened = layer.transform_from_storage(fixture("compressed.value"), &cx()).now().unwrap();
    assert_eq!((&*opened.data, opened.stale), (&OBJECT.repeat(10)[..], false));
}
