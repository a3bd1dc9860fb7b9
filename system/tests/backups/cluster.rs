//! A real API server's data: backed up, re-encrypted by the program, restored, and read with only the new key.

use std::fs;
use std::path::Path;

use k8s_enc::config::{Config, ProviderConfig, Rule};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{backup_command, holds, occurrences, write_configs};
use testkit::servers::*;
use testkit::snapshots::{restore, save};
use testkit::support::assert_says;
use testkit::support::configs::{cbc, config, gcm};

const PLAINTEXT: &str = "only for those with the key";
const CORE: &str = "/api/v1/namespaces/default";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";

fn fill(server: &ApiServer) {
    let definition = json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {
                "type": "object", "x-kubernetes-preserve-unknown-fields": true}}}],
        },
    });
    server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", [definition]);
    server.create_secrets(100);
    let metadata = json!({"name": "gone", "labels": {"a": "b"}, "annotations": {"c": "\u{9b}é"}});
    let secret =
        json!({"metadata": metadata, "type": "x/y", "immutable": true, "data": {"k": "AP8=", "empty": ""}});
    let large = json!({"metadata": {"name": "large"}, "data": {"k": PLAINTEXT.repeat(30_000)}});
    let map = json!({"metadata": metadata, "data": {"k": PLAINTEXT}, "binaryData": {"b": "AP8="}});
    server.create(&format!("{CORE}/secrets"), [secret]);
    server.create(&format!("{CORE}/configmaps"), [large, map]);
    let event =
        json!({"metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}, "message": PLAINTEXT});
    server.create(&format!("{CORE}/events"), [event]);
    run(server.kubectl().args(["wait", "--for=condition=established", "crd/widgets.example.com"]), b"");
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "1"});
    let metadata = json!({"name": "w", "ownerReferences": [owner]});
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "k": PLAINTEXT.repeat(11_000)});
    server.create(WIDGETS, [widget]);
    run(server.kubectl().args(["label", "secret/s1", "configmap/large", "updated=yes"]), b"");
}

fn objects(server: &ApiServer) -> Vec<Value> {
    let paths = ["secrets", "configmaps", "events"].map(|resource| format!("{CORE}/{resource}"));
    let lists = paths.iter().map(String::as_str).chain([WIDGETS]).map(|path| server.get_json(path));
    lists.flat_map(|list| list["items"].as_array().unwrap().clone()).collect()
}

/// What a user set in the Secret and the ConfigMap that get deleted.
fn gone(server: &ApiServer) -> [Value; 2] {
    ["secrets", "configmaps"].map(|resource| {
        let mut object = server.get_json(&format!("{CORE}/{resource}/gone"));
        let metadata = object["metadata"].take();
        json!([object, metadata["labels"], metadata["annotations"]["c"]])
    })
}

/// kine is killed, so that its latest writes are only in its log.
fn back_up(mut etcd: Etcd, folder: &Path) {
    if !etcd.backend.is_kine() {
        return save(&etcd, &folder.join("old.db"));
    }
    etcd.process = None;
    for suffix in ["", "-wal"] {
        let (from, to) = (format!("state.db{suffix}"), format!("old.db{suffix}"));
        assert!(fs::copy(etcd.dir.path().join(from), folder.join(to)).unwrap() > 0);
    }
}

fn start_from(backend: Backend, file: &Path) -> Etcd {
    let mut etcd = if backend.is_kine() { Etcd::new(backend) } else { restore(backend, file, &[]) };
    if backend.is_kine() {
        fs::copy(file, etcd.dir.path().join("state.db")).unwrap();
    }
    etcd.start();
    etcd.wait();
    etcd
}

fn survives_reencryption(backend: Backend) {
    let old = Config::new([Rule::new(["secrets", "widgets.example.com"], [cbc("old", 1)])]).unwrap();
    let both = config("*.*", [gcm("new", 2), cbc("old", 1), ProviderConfig::Identity]);
    let (new, temporary) = (config("*.*", [gcm("new", 2)]), TempDir::new().unwrap());
    let folder = temporary.path();
    write_configs(folder, [("old.yaml", &old), ("both.yaml", &both), ("new.yaml", &new)]);
    let backup = |args: &str| run(&mut backup_command(folder, args), b"");

    let etcd = Etcd::started_as(backend, &[]);
    let server = ApiServer::start(&etcd, &old);
    fill(&server);
    let expected_gone = gone(&server);
    run(server.kubectl().args(["delete", "secret/gone", "configmap/gone"]), b"");
    let expected = objects(&server);
    assert!(expected.len() >= 103);
    drop(server);
    back_up(etcd, folder);

    backup("verify old.db --config old.yaml --deny-stale --deny-malformed --deny-plaintext");
    let audit: Value = serde_json::from_str(&backup("census old.db --history --json")).unwrap();
    let is_old_secret = |row: &Value| row["resource"] == "secrets" && row["name"] == "old";
    assert!(audit["history"].as_array().unwrap().iter().any(is_old_secret), "{audit}");
    assert_eq!(audit["old_values"].as_array().unwrap().iter().any(is_old_secret), backend.is_kine());
    assert_says(backup("get old.db --config old.yaml /registry/example.com/widgets/default/w"), PLAINTEXT);

    backup("reencrypt old.db --config both.yaml --out new.db");
    backup("verify new.db --config new.yaml --deny-stale --history --deny-plaintext --deny-key old");
    for text in [PLAINTEXT, "k8s:enc:aescbc", &"0".repeat(100)] {
        assert!(!holds(&folder.join("new.db"), text), "{text:?}");
    }
    // The only unencrypted objects are the server's ranges of addresses and ports, which it never encrypts.
    let count = |text| occurrences(&folder.join("new.db"), text);
    assert_eq!(count("k8s\0\n"), count("k8s\0\n\x15\n\x02v1\x12\x0fRangeAllocation"));

    let etcd = start_from(backend, &folder.join("new.db"));
    let server = ApiServer::start(&etcd, &new);
    assert!(objects(&server) == expected);
    for resource in ["secrets", "configmaps"] {
        let manifest =
            backup(&format!("get old.db --config old.yaml --deleted /registry/{resource}/default/gone"));
        run(server.kubectl().args(["apply", "-f", "-"]), manifest.as_bytes());
    }
    assert_eq!(gone(&server), expected_gone);
    // The widget is too large for the annotation that a client-side apply keeps.
    run(server.kubectl().args(["delete", "widget/w"]), b"");
    let widget = backup("get old.db --config old.yaml /registry/example.com/widgets/default/w");
    run(server.kubectl().args(["apply", "--server-side", "-f", "-"]), widget.as_bytes());
    let widget = server.get_json(&format!("{WIDGETS}/w"));
    assert!(widget["k"] == PLAINTEXT.repeat(11_000) && widget["metadata"]["ownerReferences"].is_null());
    // An update and a deletion of restored keys reach the server's watch cache.
    run(server.kubectl().args(["label", "secret/s2", "restored=yes"]), b"");
    run(server.kubectl().args(["delete", "secret/s3"]), b"");
    eventually("the cache has both changes", || {
        let cached = server.get(&format!("{CORE}/secrets?resourceVersion=0"));
        cached.contains("\"restored\"") && !cached.contains("\"s3\"")
    });
}

#[test]
fn on_etcd_3_6() {
    survives_reencryption(Backend::Etcd36);
}

#[test]
fn on_etcd_3_7() {
    survives_reencryption(Backend::Etcd37);
}

#[test]
fn on_kine() {
    survives_reencryption(Backend::KineSqlite);
}
