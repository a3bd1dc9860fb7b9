//! What a repair takes for lost, and what it takes from a backup. The store is a real etcd.

use std::process::Output;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use k8s_enc::config::{Config, KmsConfig, ProviderConfig, Registry};
use k8s_enc::kms::{Service, Status, V2Service, Version, Wrapped};
use k8s_enc::rotation::Record;
use k8s_enc::testing::FakeKms;
use k8s_enc::{Context, Error, ErrorKind, Result, Secret};
use serde_json::{Value, json};

use super::write_configs;
use testkit::servers::*;
use testkit::support::assert_says;
use testkit::support::configs::{cbc, config, gcm, loader, registry};

struct Cluster(Etcd);

fn key(name: &str) -> String {
    if name.starts_with('/') { name.into() } else { format!("/registry/secrets/shop/{name}") }
}

fn under(name: &str) -> Registry {
    registry("secrets", [gcm(name, name.len() as u8)])
}

impl Cluster {
    /// Its folder has the configs `now` and `before`.
    fn new() -> Self {
        let etcd = Etcd::started();
        write_configs(
            etcd.dir.path(),
            [("now", under("now").config()), ("before", under("before").config())],
        );
        Self(etcd)
    }

    fn put(&self, registry: &Registry, name: &str, text: &str) {
        let (key, plain) = (key(name), json!({"text": text}).to_string());
        let chain = registry.chain(key.split('/').nth(2).unwrap());
        let stored = chain.transform_to_storage(plain.as_bytes(), &Context::new(&key)).wait().unwrap();
        self.0.ctl(&["put", &key], &stored);
    }

    fn save(&self) -> String {
        let path = self.0.dir.path().join("backup");
        self.0.save(&path);
        path.display().to_string()
    }

    fn records(&self) -> Vec<Record> {
        all_records(&self.0.store())
    }

    /// What the config `now` gives.
    fn text(&self, name: &str) -> Option<String> {
        let Record { key, value, .. } = self.records().into_iter().find(|record| record.key == key(name))?;
        let opened = under("now").chain("secrets").transform_from_storage(value, &Context::new(&key)).now();
        serde_json::from_slice::<Value>(&opened.ok()?.data).unwrap()["text"].as_str().map(String::from)
    }

    fn repair(&self, flags: &str) -> (bool, String) {
        let mode = if flags.contains("--dry-run") { "" } else { "--quarantine=saved" };
        let args = format!("repair --endpoints {} --config=now {mode} {flags}", self.0.url);
        let Output { status, stdout, stderr } =
            output(k8s_enc("rotate").current_dir(&self.0.dir).args(args.split_whitespace()), b"");
        (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
    }

    /// Gives what the repair said.
    #[track_caller]
    fn assert_leaves_all(&self, flags: &str) -> String {
        let (before, (is_done, said)) = (self.records(), self.repair(flags));
        assert!(!is_done && self.records() == before, "{said}");
        said
    }

    #[track_caller]
    fn assert_repairs(&self, flags: &str) -> String {
        let (is_done, said) = self.repair(flags);
        assert!(is_done, "{said}");
        said
    }
}

/// It is healthy, and gives this kind of error for its first key while that is disabled.
struct Disabling(FakeKms, Arc<AtomicBool>, ErrorKind);

impl V2Service for Disabling {
    async fn status(&self) -> Result<Status> {
        self.0.status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        V2Service::encrypt(&self.0, seed, uid).await
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        if wrapped.key_id == "kek-1" && self.1.load(Relaxed) {
            return Err(Error::new(self.2, "this version is disabled"));
        }
        V2Service::decrypt(&self.0, wrapped, uid).await
    }
}

/// As Google's plugin does.
#[test]
fn what_a_kms_calls_an_invalid_argument_is_lost_only_if_its_key_is_named() {
    is_lost_only_if_named(ErrorKind::InvalidInput);
}

/// Most plugins have one answer for every failure.
#[test]
fn what_a_healthy_kms_keeps_failing_for_is_lost_only_if_its_key_is_named() {
    is_lost_only_if_named(ErrorKind::Unavailable);
}

fn is_lost_only_if_named(kind: ErrorKind) {
    let (cluster, fake, is_disabled) = (Cluster::new(), FakeKms::new(), Arc::new(AtomicBool::new(true)));
    let socket = cluster.0.dir.path().join("kms.sock");
    let _plugin = k8s_enc::grpc::Server::start(
        &socket,
        [Service::v2(Disabling(fake.clone(), is_disabled.clone(), kind))],
    )
    .unwrap();
    let entry = KmsConfig::new(Version::V2, "cloud", format!("unix://{}", socket.display()));
    let now: Config = config("secrets", [ProviderConfig::Kms(entry)]);
    write_configs(cluster.0.dir.path(), [("now", &now)]);
    for (key_id, name) in [("kek-1", "a"), ("kek-1", "b"), ("kek-2", "c")] {
        fake.set_key_id(key_id);
        cluster.put(&loader(&fake).build(now.clone()).unwrap(), name, name);
    }
    cluster.assert_leaves_all("--delete");
    assert_says(cluster.assert_leaves_all("--delete --dry-run"), "--lost-key kek-1");
    cluster.assert_leaves_all("--delete --lost-key kek-2");

    is_disabled.store(false, Relaxed);
    cluster.assert_repairs("--delete --lost-key kek-1");
    assert_eq!(cluster.records().len(), 3);
    is_disabled.store(true, Relaxed);
    assert_says(cluster.assert_repairs("--delete --lost-key cloud"), "2 deleted");
    assert_eq!(cluster.records().len(), 1);
}

#[test]
fn a_damaged_value_is_deleted_only_by_name_and_a_wrong_secret_is_no_damage() {
    let (cluster, wrong_secret) = (Cluster::new(), registry("secrets", [gcm("now", 9)]));
    cluster.put(&under("now"), "a", "saved");
    let from = format!("--from {}", cluster.save());
    cluster.put(&wrong_secret, "a", "later");
    cluster.assert_leaves_all(&format!("{from} --delete --trust-config"));

    cluster.put(&under("now"), "sound", "");
    cluster.put(&wrong_secret, "b", "");
    let (is_done, said) = cluster.repair(&format!("{from} --delete --lost-key now"));
    assert!(!is_done && cluster.text("a").unwrap() == "saved" && cluster.records().len() == 3, "{said}");
    assert_says(said, "--delete-damaged");
    cluster.assert_repairs(&format!("--delete-damaged {} --delete-damaged {}", key("b"), key("sound")));
    assert!(cluster.records().len() == 2 && cluster.text("sound").is_some());
}

#[test]
fn a_value_that_the_backups_config_opens_is_sealed_again_as_it_is() {
    let cluster = Cluster::new();
    cluster.put(&under("now"), "sound", "");
    cluster.put(&under("before"), "a", "saved");
    let backup = cluster.save();
    cluster.put(&under("before"), "a", "later");
    cluster.put(&under("before"), "unsaved", "new");
    let said = cluster.assert_repairs(&format!("--from {backup} --from-config before --delete"));
    assert_eq!([cluster.text("a"), cluster.text("unsaved")], [Some("later".into()), Some("new".into())]);
    assert_says(said, "0 left, 2 sealed again, 0 replaced, 0 deleted, 0 created");
}

#[test]
fn an_outdated_config_rolls_nothing_back_and_a_dry_run_says_that_it_is_outdated() {
    let cluster = Cluster::new();
    cluster.put(&under("before"), "old", "");
    cluster.put(&under("now"), "sound", "");
    cluster.put(&under("now"), "a", "saved");
    let backup = cluster.save();
    cluster.put(&under("newer"), "a", "later");
    cluster.assert_leaves_all(&format!("--from {backup} --delete"));
    for flags in ["", "--lost-key newer"] {
        let said = cluster.assert_leaves_all(&format!("--dry-run --from {backup} {flags}"));
        let warnings = Vec::from_iter(said.lines().filter(|line| line.contains("the newest")));
        assert!(warnings.len() == 1 && warnings[0].contains("\"newer\""), "{said}");
    }
}

#[test]
fn nothing_is_taken_from_another_clusters_backup() {
    let [ours, theirs] = [(); 2].map(|()| Cluster::new());
    // The two made their first objects at the same revisions.
    for (cluster, text) in [(&ours, "ours"), (&theirs, "theirs")] {
        cluster.put(&under("now"), "sound", text);
        cluster.put(&under("now"), "a", text);
    }
    theirs.put(&under("now"), "only-theirs", "");
    let from = format!("--from {} --missing /registry/secrets/", theirs.save());
    ours.assert_leaves_all(&from);
    ours.put(&under("lost"), "a", "");
    ours.put(&under("lost"), "only-ours", "");
    let said = ours.assert_leaves_all(&format!("{from} --lost-key lost --delete"));
    assert_says(said, "--allow-unrelated-backup");
}

#[test]
fn an_object_that_was_created_again_gets_its_namesakes_value_only_with_the_flag() {
    let cluster = Cluster::new();
    cluster.put(&under("now"), "sound", "");
    cluster.put(&under("now"), "a", "the first");
    let from = format!("--from {}", cluster.save());
    cluster.0.ctl(&["del", &key("a")], b"");
    cluster.put(&registry("secrets", [gcm("now", 9)]), "a", "the second");
    cluster.assert_leaves_all(&from);
    cluster.assert_repairs(&format!("{from} --allow-unrelated-backup"));
    assert_eq!(cluster.text("a").unwrap(), "the first");
}

#[test]
fn a_missing_key_is_that_key_alone() {
    let cluster = Cluster::new();
    ["sound", "db", "db2"].iter().for_each(|name| cluster.put(&under("now"), name, name));
    let from = format!("--from {}", cluster.save());
    cluster.0.ctl(&["del", "--prefix", &key("db")], b"");
    cluster.assert_repairs(&format!("{from} --missing {}", key("db")));
    assert!(cluster.text("db").is_some() && cluster.text("db2").is_none());
    assert_says(cluster.assert_leaves_all(&format!("{from} --missing /registry/secrets/shop")), "ends in /");
}

#[test]
fn a_value_that_was_copied_to_another_key_is_not_just_called_damaged() {
    let cluster = Cluster::new();
    cluster.put(&under("now"), "a", "");
    cluster.0.ctl(&["put", "/registry/secrets/renamed/a"], &cluster.records()[0].value);
    for flags in ["--dry-run", "--dry-run --json"] {
        assert_says(cluster.assert_leaves_all(flags), "also checks the etcd key");
    }
}

#[test]
fn a_namespace_comes_back_before_its_objects_and_a_service_does_not_take_anothers_address() {
    let (cluster, now) = (Cluster::new(), under("now"));
    let server = ApiServer::start(&cluster.0, now.config());
    let service = |name, address| json!({"metadata": {"name": name}, "spec": {"clusterIP": address, "ports": [{"port": 1}]}});
    for namespace in ["shop", "ending"] {
        server.create("/api/v1/namespaces", [json!({"metadata": {"name": namespace}})]);
        server.create(
            &format!("/api/v1/namespaces/{namespace}/secrets"),
            [json!({"metadata": {"name": "db"}})],
        );
    }
    server.create(
        "/api/v1/namespaces/shop/services",
        [service("web", "10.96.0.77"), service("headless", "None")],
    );
    let from = format!("--from {} --allow-unnamed-servers", cluster.save());
    run(server.kubectl().args(["delete", "--namespace=shop", "secrets,services", "--all"]), b"");
    run(server.kubectl().args(["delete", "--namespace=ending", "secrets", "--all"]), b"");
    // No controller runs, so this one stays as it is being deleted.
    run(server.kubectl().args(["delete", "namespace", "ending", "--wait=false"]), b"");
    cluster.0.ctl(&["del", "/registry/namespaces/shop"], b"");
    server.create("/api/v1/namespaces/default/services", [service("other", "10.96.0.77")]);

    let (is_done, said) =
        cluster.repair(&format!("{from} --missing /registry/secrets/ --missing /registry/services/specs/"));
    let revision = |path: &str| {
        let object = server.request("GET", &format!("/api/v1/namespaces/{path}"), "")?;
        object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().ok()
    };
    assert!(revision("shop").is_some() && revision("shop") < revision("shop/secrets/db"), "{said}");
    assert!(revision("shop/services/headless").is_some(), "{said}");
    assert_eq!([revision("shop/services/web"), revision("ending/secrets/db")], [None; 2], "{said}");
    assert!(!is_done && said.contains("2 left") && said.contains("3 created"), "{said}");
}

#[test]
fn later_values_under_a_name_that_was_used_again_are_no_damage() {
    let (cluster, names) = (Cluster::new(), ["a", "b", "c", "sound"]);
    names.iter().for_each(|name| cluster.put(&under("now"), name, "saved"));
    let from = format!("--from {}", cluster.save());
    names[..3].iter().for_each(|name| cluster.put(&registry("secrets", [gcm("now", 9)]), name, "later"));
    assert_says(cluster.assert_leaves_all(&from), "the newest");
}

#[test]
fn nothing_is_taken_from_the_backup_of_a_clone_that_has_gone_its_own_way() {
    let ours = Cluster::new();
    ["a", "sound"].iter().for_each(|name| ours.put(&under("now"), name, ""));
    let clone = Cluster(ours.0.restored_copy());
    ours.put(&under("now"), "sound", "ours");
    ["sound", "only-theirs"].iter().for_each(|name| clone.put(&under("now"), name, "theirs"));
    ours.assert_leaves_all(&format!("--from {} --missing /registry/secrets/", clone.save()));
}

#[test]
fn a_name_that_two_keys_have_is_not_enough() {
    let cluster = Cluster::new();
    cluster.put(&under("now"), "sound", "");
    cluster.put(&registry("secrets", [cbc("key1", 1)]), "a", "");
    cluster.put(&registry("secrets", [gcm("key1", 1)]), "b", "");
    cluster.assert_leaves_all("--lost-key key1 --delete");
    assert_says(cluster.assert_leaves_all("--dry-run"), "--lost-key aescbc:v1:key1");
    assert_says(
        cluster.repair("--lost-key aescbc:v1:key1 --delete").1,
        "1 left, 0 sealed again, 0 replaced, 1 deleted",
    );
}
