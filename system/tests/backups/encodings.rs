//! The programs on a real etcd that holds frames, CBOR and YAML.

use k8s_enc::Context;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{backup_command, write_configs};
use testkit::servers::*;
use testkit::snapshots::save;
use testkit::support::assert_says;
use testkit::support::configs::{both, new, old};
use testkit::support::frames::{forged, frame};

/// As a server with the feature gate `CBORServingAndStorage` stored it.
fn cbor_widget() -> Vec<u8> {
    let etcd = Etcd::started();
    let server = ApiServer::start_with(&etcd.url, None, &["--feature-gates=CBORServingAndStorage=true"]);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": spec});
    server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", [definition]);
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec_of_widget()});
    eventually("the definition is served", || {
        server
            .request("POST", "/apis/example.com/v1/namespaces/default/widgets", &widget.to_string())
            .is_some()
    });
    let mut records = all_records(&etcd.store()).into_iter();
    let value = records.find(|record| record.key.ends_with(b"/widgets/default/w")).unwrap().value;
    assert!(value.starts_with(b"\xd9\xd9\xf7"));
    value.into()
}

fn spec_of_widget() -> Value {
    json!({"text": "é\u{1b}", "list": [1, -2, 0.5, true, {}]})
}

#[test]
fn frames_are_rotated_and_counted_and_every_encoding_is_printed() {
    let (etcd, folder, cbor) =
        (Etcd::started_as(Backend::Etcd36, &[]), TempDir::new().unwrap(), cbor_widget());
    write_configs(folder.path(), [("both", both().config()), ("new", new().config())]);
    let manifest = format!(
        "apiVersion: v1\ndata:\n  uid: {}\nkind: ConfigMap\nmetadata:\n  labels:\n    uid: a\n",
        "v".repeat(200)
    );
    let yaml = format!("{manifest}  ownerReferences:\n  - name: a\n    uid: b\n  uid: c\n");
    let unknown = forged(frame(yaml.as_bytes()), 4, 2);
    let values = [
        ("cbor", cbor.clone()),
        ("framed-cbor", frame(&cbor)),
        ("yaml", frame(yaml.as_bytes())),
        ("unknown", unknown.clone()),
    ];
    let sealed = values.map(|(name, plain)| {
        let key = format!("/registry/configmaps/default/{name}");
        let stored =
            old().chain("configmaps").transform_to_storage(&plain, &Context::new(&key)).now().unwrap();
        (key, stored)
    });
    create_all(&etcd.store(), sealed);
    let mut rewrite = k8s_enc("rotate");
    let result =
        output(rewrite.current_dir(&folder).args(["rewrite", "--etcd", &etcd.url, "--config=both"]), b"");
    assert!(result.status.success(), "{result:?}");
    assert_says(String::from_utf8(result.stderr).unwrap(), "/registry/configmaps/default/unknown");

    let secret = frame(&[&b"k8s\0\n\x0c\n\x02v1\x12\x06Secret"[..], &[b'.'; 200]].concat());
    create_all(&etcd.store(), [("/registry/secrets/default/plain".into(), secret)]);
    save(&etcd, &folder.path().join("db"));
    let backup = |args: &str| output(&mut backup_command(folder.path(), args), b"");
    let get = |args: &str| backup(&format!("get db --config new /registry/configmaps/default/{args}"));
    let printed: Value = serde_json::from_slice(&get("yaml").stdout).unwrap();
    assert_eq!(
        [&printed["metadata"], &printed["data"]],
        [&json!({"labels": {"uid": "a"}}), &json!({"uid": "v".repeat(200)})]
    );
    assert_eq!(get("yaml --raw").stdout, yaml.as_bytes());
    for name in ["cbor", "framed-cbor"] {
        assert_eq!(serde_json::from_slice::<Value>(&get(name).stdout).unwrap()["spec"], spec_of_widget());
    }
    assert_eq!((get("unknown").status.code(), get("unknown --raw").stdout), (Some(1), unknown));
    let audit = String::from_utf8(backup("census db --history").stdout).unwrap();
    assert_says(&audit, "Compressed among the unencrypted values: 1.");
    assert_says(&audit, "Unencrypted values of Secrets in this file");
}
