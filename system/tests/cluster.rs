//! A real kube-apiserver on a real etcd or kine.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

use k8s_enc::config::ProviderConfig::{Identity, Kms};
use k8s_enc::config::{Config, Loader, Registry};
use k8s_enc::kms::Version;
use k8s_enc::metrics::Metrics;
use k8s_enc::rotation::{ClusterState, Operator, Plan, Record, RewriteOptions, Scan, Scope};
use k8s_enc::{Context, Header, Result};
use metrics_exporter_prometheus::PrometheusBuilder;
use pollster::block_on;
use serde_json::{Value, json};

use testkit::plugins::Plugin;
use testkit::servers::*;
use testkit::support::assert_says;
use testkit::support::configs::{cbc, config, gcm, secretbox};

const LISTS: [(&str, usize); 6] = [
    ("/api/v1/namespaces/default/secrets", 3000),
    ("/api/v1/namespaces/default/configmaps", 6),
    ("/api/v1/namespaces/default/events", 20),
    ("/api/v1/namespaces/kube-public/services", 1),
    ("/api/v1/nodes", 1),
    ("/apis/example.com/v1/namespaces/default/widgets", 1),
];

fn populate(server: &ApiServer) {
    let named = |i: usize, mut object: Value| {
        object["metadata"] = json!({"name": format!("o{i}")});
        object
    };
    let definition = json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", [definition]);
    server.create_secrets(LISTS[0].1);
    let objects = [
        json!({"data": {"k": "x".repeat(1_000_000)}}),
        json!({"involvedObject": {"namespace": "default"}, "reason": "Test"}),
        json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}),
        json!({}),
        json!({"apiVersion": "example.com/v1", "kind": "Widget"}),
    ];
    for ((path, count), object) in LISTS[1..].iter().zip(objects) {
        server.create(path, (0..*count).map(|i| named(i, object.clone())));
    }
}

/// Every object in [`LISTS`], without its resource version.
fn served(server: &ApiServer) -> Vec<Value> {
    let list = |(path, count): (&str, usize)| {
        let Value::Array(mut items) = server.get_json(path)["items"].take() else { panic!("{path}") };
        // The server may add Events of its own, which have a dot in their name.
        items.retain(|item| !item["metadata"]["name"].as_str().unwrap().contains('.'));
        assert_eq!(items.len(), count, "{path}");
        items.iter_mut().for_each(|item| item["metadata"]["resourceVersion"] = Value::Null);
        items
    };
    LISTS.into_iter().flat_map(list).collect()
}

struct Admin<'a> {
    etcd: &'a Etcd,
    server: &'a ApiServer,
    snapshots: usize,
}

impl Operator for Admin<'_> {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        std::fs::write(self.etcd.dir.path().join("plan"), plan.to_bytes()).unwrap();
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        self.server.replace_config(config);
        Ok(())
    }

    async fn look(&mut self) -> Result<ClusterState> {
        let metrics = self.server.get("/metrics");
        let line = metrics
            .lines()
            .find(|line| line.starts_with("apiserver_encryption_config_controller_last_config_info"));
        ClusterState::of_hashes([line
            .and_then(|line| line.split(",hash=\"").nth(1)?.split('"').next())
            .unwrap_or_default()])
    }

    async fn snapshot(&mut self) -> Result<()> {
        self.etcd.save(&self.etcd.dir.path().join("snapshot"));
        self.snapshots += 1;
        Ok(())
    }
}

/// Takes three minutes or more, since a server looks at its file once a minute. So the clusters
/// wait side by side.
#[test]
fn a_whole_cluster_is_rotated_under_a_live_server_on_etcd_and_on_kine() {
    thread::scope(|scope| {
        for backend in [Backend::Etcd34, Backend::Etcd36, Backend::KineSqlite] {
            let named = thread::Builder::new().name(format!("{backend:?}"));
            named.spawn_scoped(scope, move || rotate_a_whole_cluster(backend)).unwrap();
        }
    });
}

fn rotate_a_whole_cluster(backend: Backend) {
    let (etcd, current, target) =
        (Etcd::started_as(backend, &[]), config("*.*", [cbc("old", 1)]), config("*.*", [gcm("new", 2)]));
    let (server, store) = (ApiServer::start(&etcd, &current), etcd.store());
    populate(&server);
    let leases = || {
        let events = all_records(&store)
            .into_iter()
            .filter(|record| record.key.starts_with(b"/registry/events/default/o"));
        events.map(|record| record.lease).collect::<Vec<_>>()
    };
    let (before, leases_before) = (served(&server), leases());
    assert!(leases_before.len() == 20 && !leases_before.contains(&0));

    let (scan, only_new) = (Scan::new(&store), Registry::new(target.clone()).unwrap());
    let early = block_on(scan.verify(&only_new)).unwrap();
    assert!(early.proof().is_err() && early.summary().failed > 3000);

    let (mut plan, mut admin) =
        (Plan::new(&current, &target).unwrap(), Admin { etcd: &etcd, server: &server, snapshots: 0 });
    block_on(plan.run(&scan, &Loader::new(), RewriteOptions::new(), &mut admin)).unwrap();
    let late = block_on(scan.verify(&only_new)).unwrap();
    assert!(late.proof().is_ok() && late.summary().internal > 0);
    assert_eq!((admin.snapshots, late.summary().unmapped), (1, 0));
    assert!(served(&server) == before);

    drop(server);
    assert!(served(&ApiServer::start(&etcd, &target)) == before);
    assert_eq!(leases(), leases_before);
}

#[test]
fn the_server_reads_what_we_write_with_every_provider_and_has_the_same_metrics() {
    const PATH: &str = "/api/v1/namespaces/default/secrets";
    let (etcd, plugin) = (Etcd::started(), Plugin::started());
    let kms = |version, name| Kms(plugin.entry(version, name));
    let providers = [
        kms(Version::V2, "two"),
        kms(Version::V1, "one"),
        cbc("a:b", 1),
        gcm("a", 2),
        secretbox("é", 3),
        Identity,
    ];
    let (server, store) = (ApiServer::start(&etcd, &config("secrets", providers.clone())), etcd.store());
    server.create_secrets(3);
    let secrets =
        || (0..3).map(|i| server.get_json(&format!("{PATH}/s{i}"))["data"].take()).collect::<Vec<_>>();
    let (before, scan) = (secrets(), Scan::new(&store).scope(Scope::whole().resources(["secrets"])));

    let recorder = PrometheusBuilder::new().set_buckets(&[1.0]).unwrap().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let loader = Loader::new().connector(k8s_enc::grpc::connect).observer(Arc::new(Metrics::new("test")));
    for first in (0..providers.len()).rev() {
        let registry =
            loader.build(config("secrets", providers.iter().cycle().skip(first).take(6).cloned())).unwrap();
        let report = block_on(scan.rewrite(&registry, RewriteOptions::new())).unwrap();
        assert_eq!((report.summary().rewritten, secrets()), (3, before.clone()));

        // An update that changes nothing writes only if the server finds the value stale.
        let first_secret = || {
            block_on(k8s_enc::rotation::Store::range(&store, "/registry/secrets/", None, 1))
                .unwrap()
                .records
                .remove(0)
        };
        let ours: Record = first_secret();
        assert_eq!(Header::parse(&ours.value).unwrap().provider(), providers[first].kind());
        run(
            server.kubectl().args(["replace", "--raw", &format!("{PATH}/s0"), "-f", "-"]),
            server.get(&format!("{PATH}/s0")).as_bytes(),
        );
        let theirs = first_secret();
        assert_eq!(theirs == ours, first == 0);
        if first == 1 {
            // Undone, so that the last round has all three to rewrite.
            block_on(k8s_enc::rotation::Store::swap(&store, &theirs, ours.value)).unwrap();
        }
        registry
            .chain("secrets")
            .transform_from_storage(theirs.value, &Context::new(&theirs.key))
            .wait()
            .unwrap();
    }

    let (ours, theirs) = (series(&recorder.handle().render()), series(&server.get("/metrics")));
    assert_eq!(ours.difference(&theirs).collect::<Vec<_>>(), [""; 0]);
    assert_says(format!("{ours:?}"), "key_id_hash_total");
    // This server does not compress. Those series are compared with the Go library's.
    for (name, bounds) in k8s_enc::metrics::buckets().filter(|(name, _)| !name.contains("compression")) {
        let metrics = server.get("/metrics");
        let lines = metrics.lines().filter(|line| line.starts_with(&format!("{name}_bucket")));
        let bound = |line: &str| line.rsplit('"').nth(1).unwrap().parse().unwrap();
        assert_eq!(
            lines.map(bound).take_while(|bound: &f64| bound.is_finite()).collect::<Vec<_>>(),
            bounds,
            "{name}"
        );
    }
}

/// Each metric's name and labels, with the values that do not depend on the process.
fn series(page: &str) -> BTreeSet<String> {
    let series = page.lines().filter(|line| line.starts_with("apiserver_")).map(|line| {
        let (name, labels) = line.split_once(['{', ' ']).unwrap();
        let labels = labels.rsplit_once('}').map_or("", |(labels, _)| labels).split(',');
        // The server writes only with its first provider.
        let is_write = line.contains("to_storage");
        let varies = |label: &str| match label {
            "transformer_prefix" => is_write,
            "transformation_type" => name.contains("inter_arrival"),
            _ => ["le", "apiserver_id_hash", "hash"].contains(&label),
        };
        let labels: BTreeSet<_> =
            labels.map(|pair| pair.split('=').next().filter(|label| varies(label)).unwrap_or(pair)).collect();
        format!("{name} {labels:?}")
    });
    series.collect()
}
