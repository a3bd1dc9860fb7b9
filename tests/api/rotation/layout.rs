use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::resource::{KcpLayout, KubernetesLayout, Layout, Location};

use crate::support::{message_of, path};

fn locate(layout: &impl Layout, key: &str) -> String {
    match layout.locate(key.as_bytes()) {
        Location::Object(object) => {
            format!(
                "{} {} {}",
                object.resource,
                object.cluster.unwrap_or("-"),
                object.namespace.unwrap_or("-")
            )
        }
        other => format!("{other:?}"),
    }
}

#[test]
fn every_observed_key_maps_to_its_resource_under_any_root() {
    let table = std::fs::read_to_string(path("tests/corpus/keys.tsv")).unwrap();
    let rows: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .filter(|row: &Vec<_>| row[1] != "-")
        .collect();
    assert_eq!(rows.len(), 72);
    for (root, layout) in
        [("/registry", KubernetesLayout::new()), ("/a/b", KubernetesLayout::new().root("a/b/"))]
    {
        for row in &rows {
            let (prefix, resource) = (row[1].replacen("/registry", root, 1), row[4]);
            let (tail, expected) = match row[3] {
                "namespaced" => ("ns/a:b", format!("{resource} - ns")),
                "cluster" => ("name", format!("{resource} - -")),
                _ => ("", "Internal".into()),
            };
            assert_eq!(locate(&layout, &format!("{prefix}{tail}")), expected);
            assert!(tail.is_empty() || layout.prefix_of(resource) == Some(prefix));
        }
    }
}

#[test]
fn nothing_is_guessed() {
    for key in [
        "/registry/widgets/a/b",
        "/registry/services/a/b",
        "/registry/secrets/",
        "/registry/secrets/a/b/c",
        "/registry2/secrets/a/b",
        "/registry/healthz",
    ] {
        assert_eq!(locate(&KubernetesLayout::new(), key), "Unmapped", "{key}");
    }
}

#[test]
fn kcp_keys_have_clusters() {
    let id = "ab".repeat(32);
    for (key, expected) in [
        ("/registry/core/secrets/root/default/db", "secrets root default"),
        ("/registry/core/namespaces/system:admin/default", "namespaces system:admin -"),
        ("/registry/example.com/widgets/customresources/c1/ns/w", "widgets.example.com c1 ns"),
        (&format!("/registry/tenancy.kcp.io/workspaces/{id}/c1/w"), "workspaces.tenancy.kcp.io c1 -"),
        ("/registry/core/secrets/root", "Unmapped"),
    ] {
        assert_eq!(locate(&KcpLayout::new(), key), expected);
    }
    for (key, expected) in [
        ("/cache/apis.kcp.io/apiexports/customresources/shard1/c1/e", "apiexports.apis.kcp.io c1 -"),
        (&format!("/cache/example.com/widgets:{id}/shard1/c1/ns/w"), "widgets.example.com c1 ns"),
    ] {
        assert_eq!(locate(&KcpLayout::cache_server(), key), expected);
    }
}

#[test]
fn the_bookkeeping_of_kine_and_k3s_is_internal_under_any_root() {
    for key in ["/registry/health", "/bootstrap/0123456789ab", "compact_rev_key_apiserver"] {
        assert_eq!(locate(&KubernetesLayout::new(), key), "Internal");
        assert_eq!(locate(&KubernetesLayout::new().root("/other"), key), "Internal");
        assert_eq!(locate(&KcpLayout::new(), key), "Internal");
    }
    assert_eq!(locate(&KubernetesLayout::new().root("/bootstrap"), "/bootstrap/secrets/a/b"), "secrets - a");
}

#[test]
fn the_resources_of_1_35_to_1_37_are_known() {
    for resource in [
        "workloads.scheduling.k8s.io",
        "podgroups.scheduling.k8s.io",
        "resourcepoolstatusrequests.resource.k8s.io",
        "compositepodgroups.scheduling.k8s.io",
        "evictions.lifecycle.k8s.io",
        "evictionrequests.lifecycle.k8s.io",
    ] {
        let key = format!("/registry/{}/ns/a", resource.split('.').next().unwrap());
        assert_eq!(locate(&KubernetesLayout::new(), &key), format!("{resource} - ns"));
    }
}

#[test]
fn a_layout_can_be_taught_directories() {
    let mut messages = Vec::new();
    let layout = KubernetesLayout::new().directory("gadgets/", "gadgets.node.k8s.io").unwrap();
    let layout = layout.directory("/own/things", "things.example.com").unwrap().root("/r");
    assert_eq!(locate(&layout, "/r/gadgets/ns/a"), "gadgets.node.k8s.io - ns");
    assert_eq!(locate(&layout, "/own/things/a"), "things.example.com - -");
    assert_eq!(locate(&layout, "/r/gadgetsets/a"), "Unmapped");
    assert_eq!(layout.prefix_of("things.example.com").unwrap(), "/own/things/");
    assert_ne!(layout.id(), KubernetesLayout::new().root("/r").id());
    for (directory, resource) in [("/", "a"), ("a", "*.*"), ("a", ""), ("gadgets", "b")] {
        messages.push(message_of(
            layout.clone().directory(directory, resource).unwrap_err(),
            ErrorKind::InvalidInput,
        ));
    }
    assert_eq!(layout.directory("more", "secrets").unwrap().prefix_of("secrets"), None);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn every_key_of_a_real_kcp_and_its_cache_server_maps_to_its_resource() {
    let keys = std::fs::read_to_string(path("tests/corpus/kcp-keys.txt")).unwrap();
    assert_eq!(keys.lines().count(), 28);
    for key in keys.lines() {
        let parts: Vec<_> = key.split('/').collect();
        let resource = format!("{}.{} ", parts[3], parts[2]).replace(".core ", " ");
        assert!(locate(&KcpLayout::new(), key).starts_with(&resource), "{key}");
    }
    let cached = "/cache/core.kcp.io/shards/customresources/shard/root/a";
    assert_eq!(locate(&KcpLayout::new(), cached), "shards.core.kcp.io root -");
    assert_eq!(KcpLayout::new().within(["registry"]).prefixes(), ["/registry/"]);
}
