//! A real kube-apiserver that has no encryption config, in front of the shim.

use k8s_enc::Header;
use k8s_enc::config::Loader;
use k8s_enc::config::ProviderConfig::Kms;
use k8s_enc::kms::Version;
use k8s_enc::rotation::{RewriteOptions, Scan};
use pollster::block_on;
use serde_json::{Value, json};

use super::{PLAIN, has_seen};
use testkit::plugins::Plugin;
use testkit::servers::{ApiServer, Backend, Etcd, all_records, eventually, output, run};
use testkit::shims::Shim;
use testkit::support::configs::{cbc, config};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const EVENTS: &str = "/api/v1/namespaces/default/events";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/default/widgets";

fn secret(name: &str) -> Value {
    json!({"metadata": {"name": name}, "stringData": {"k": format!("{PLAIN} {name}")}})
}

/// Secrets, an Event, which has a lease, and a custom resource, which is stored as JSON.
fn populate(server: &ApiServer) {
    let definition = json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", [definition]);
    server.create(SECRETS, (0..200).map(|i| secret(&format!("s{i}"))));
    run(server.kubectl().args(["wait", "--for=condition=Established", "crd/widgets.example.com"]), b"");
    let metadata = json!({"name": "o", "annotations": {"note": PLAIN}});
    server.create(EVENTS, [json!({"metadata": metadata, "involvedObject": {"namespace": "default"}})]);
    server.create(WIDGETS, [json!({"metadata": metadata, "apiVersion": "example.com/v1", "kind": "Widget"})]);
}

/// What [`populate`] made, without resource versions.
fn served(server: &ApiServer) -> Vec<Value> {
    let mut objects = server.get_json(SECRETS)["items"].as_array().unwrap().clone();
    objects.extend([EVENTS, WIDGETS].map(|path| server.get_json(&format!("{path}/o"))));
    for object in &mut objects {
        object["metadata"]["resourceVersion"] = Value::Null;
    }
    objects
}

/// Changes one Secret and deletes another, and checks that a watch reports both.
fn change_and_delete(server: &ApiServer, changed: &str, deleted: &str) {
    let version = server.get_json(SECRETS)["metadata"]["resourceVersion"].take();
    run(server.kubectl().args(["label", "secret", changed, "changed=yes"]), b"");
    run(server.kubectl().args(["delete", "secret", deleted]), b"");
    let watch = format!("{SECRETS}?watch=1&timeoutSeconds=2&resourceVersion={}", version.as_str().unwrap());
    let summary = |line| {
        let event: Value = serde_json::from_str(line).unwrap();
        json!([event["type"], event["object"]["metadata"]["name"], event["object"]["data"]["k"].is_string()])
    };
    let events = server.get(&watch);
    let events: Vec<_> = events.lines().map(summary).collect();
    assert_eq!(events, [json!(["MODIFIED", changed, true]), json!(["DELETED", deleted, true])]);
}

/// A watch has seen the deletion once the server's cache, which it feeds, lacks the Secret.
fn delete_a_damaged_secret(server: &ApiServer, etcd: &Etcd) {
    let key = "/registry/secrets/default/s9";
    let is_cached =
        |name| server.get(&format!("{SECRETS}?resourceVersion=0")).contains(&format!("\"{name}\""));
    assert!(is_cached("s9"));
    etcd.ctl(&["put", key, "k8s:enc:aescbc:v1:old:damaged"], b"");
    etcd.ctl(&["del", key], b"");
    server.create(SECRETS, [secret("after-damage")]);
    eventually("the server's cache has recovered", || {
        let list = output(server.kubectl().args(["get", "--raw", SECRETS]), b"");
        list.status.success() && is_cached("after-damage") && !is_cached("s9")
    });
}

#[test]
fn a_cluster_moves_to_kms_v2_behind_the_shim_and_then_does_without_it() {
    let (etcd, plugin) = (Etcd::started_as(Backend::Etcd36, &[]), Plugin::started());
    let (old, kms) = (cbc("old", 1), Kms(plugin.entry(Version::V2, "kms")));
    let shim = Shim::start_with(&etcd.url, &config("*.*", [old.clone()]), &["--reload-interval=1"]);
    let (server, store) = (ApiServer::start_at(&shim.url, None), etcd.store());
    let provider_of = |name: &str| {
        let key = format!("/registry/secrets/default/{name}");
        let record = all_records(&store).into_iter().find(|record| record.key == key).unwrap();
        Header::parse(&record.value).unwrap().provider().to_owned()
    };
    populate(&server);
    change_and_delete(&server, "s0", "s1");
    assert!(!shim.log().contains("left the previous value out"), "{}", shim.log());
    delete_a_damaged_secret(&server, &etcd);

    shim.replace_config(b"not a config", "kept the old config");
    server.create(SECRETS, [secret("before")]);
    let both = config("*.*", [kms.clone(), old]);
    shim.replace_config(both.file(), both.hash());
    server.create(SECRETS, [secret("after")]);
    change_and_delete(&server, "s2", "s3");
    assert_eq!(["before", "after", "s2"].map(provider_of), ["aescbc", "kms", "kms"]);

    // The server cannot tell that a value is stale, so an update that changes nothing writes nothing.
    let path = format!("{SECRETS}/s4");
    run(server.kubectl().args(["replace", "--raw", &path, "-f", "-"]), server.get(&path).as_bytes());
    assert_eq!(provider_of("s4"), "aescbc");

    // A rewrite directly on etcd does rotate it.
    let (before, only_kms) = (served(&server), config("*.*", [kms]));
    let (scan, loader) = (Scan::new(&store), Loader::new().connector(k8s_enc::grpc::connect));
    let report = block_on(scan.rewrite(&loader.build(both).unwrap(), RewriteOptions::new())).unwrap();
    assert!(report.summary().rewritten > 200);
    block_on(scan.verify(&loader.build(only_kms.clone()).unwrap())).unwrap().proof().unwrap();
    shim.replace_config(only_kms.file(), only_kms.hash());
    assert!(served(&server) == before);
    assert_eq!(before.len(), 202);
    assert!(!has_seen(&etcd, PLAIN) && !shim.log().contains(PLAIN));

    drop((server, shim));
    assert!(served(&ApiServer::start(&etcd, &only_kms)) == before);
}
