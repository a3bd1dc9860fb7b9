use k8s_enc::rotation::{KcpLayout, KubernetesLayout, Layout, Location};

use crate::support::path;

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
        "/registry/health",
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
