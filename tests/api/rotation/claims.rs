//! What a job holds against its arguments, where that takes no waiting for a Lease.

use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::config::{ProviderConfig, Rule};
use k8s_enc::kms::Version;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::rotation::{FileOperator, Risk, Scope, Servers};
use k8s_enc::testing::FakeKms;

use super::rig::Rig;
use super::*;
use crate::support::configs::{config, kms, loader};

const KUBERNETES: &str = "kubernetes_build_info{major=\"1\"} 1\n";
const ONE_ETCD: &str = "echo '[+]etcd ok'";

fn read_of(resource: &str) -> String {
    format!(
        "apiserver_storage_transformation_operations_total{{resource=\"{resource}\",transformation_type=\"from_storage\"}} 1\n"
    )
}

/// A dry run from `current` to `target`, under a server that has these metrics too.
fn rehearse(
    rig: &Rig,
    current: &Config,
    target: &Config,
    metrics: &str,
    ready: Option<&str>,
    roll_out: bool,
) -> Result<()> {
    let info = "apiserver_encryption_config_controller_last_config_info";
    rig.write("live", current.file());
    rig.write(
        "metrics",
        format!("{metrics}{info}{{apiserver_id_hash=\"host\",hash=\"{}\"}} 1", current.hash()),
    );
    let servers = Servers::new([rig.command("cat metrics")])?;
    let servers = ready.map_or(Ok(servers.clone()), |ready| servers.ready_commands([ready]))?;
    let operator =
        Rig::patiently(|| FileOperator::new(rig.path("live"), rig.path("state"), servers.clone(), "true"));
    let mut operator = if roll_out { operator.roll_out_command("true") } else { operator };
    let scan = Scan::new(&rig.store).layout(KubernetesLayout::new().within(["/registry"]));
    block_on(Plan::new(current, target)?.rehearse(&scan, &loader(&FakeKms::new()), no_drain(), &mut operator))
        .map(drop)
}

#[track_caller]
fn risk<T>(result: Result<T>) -> Option<Risk> {
    result.err().map(|error| error.risk().unwrap_or_else(|| panic!("{error}")))
}

fn on_secrets(provider: ProviderConfig) -> Config {
    config("secrets", [provider])
}

#[test]
fn a_second_store_is_suspected_only_of_a_server_that_can_have_one_and_has_read_what_is_not_here() {
    let (rig, second) = (Rig::new(), Some(Risk::SecondStore));
    let check =
        |metrics: &str, ready| risk(rehearse(&rig, old().config(), new().config(), metrics, ready, false));
    for (resource, expected) in [
        ("secrets", None),
        ("pods", second),
        ("widgets.example.com", second),
        ("events.events.k8s.io", None),
        ("bindings", None),
    ] {
        assert_eq!(check(&[KUBERNETES, &read_of(resource)].concat(), None), expected, "{resource}");
    }
    let metrics = [KUBERNETES, &read_of("pods")].concat();
    assert_eq!(
        [check(&read_of("pods"), None), check(&metrics, Some(ONE_ETCD)), check(&metrics, Some("echo ok"))],
        [None, None, second]
    );
    assert_eq!(check("", Some("echo '[+]etcd ok'; echo '[+]etcd-override-0 ok'")), second);
    assert_eq!(
        risk(rehearse(&rig, &on_secrets(cbc("old", 1)), &on_secrets(gcm("new", 2)), &metrics, None, false)),
        None
    );
}

#[test]
fn only_a_server_that_keeps_a_lease_must_have_one_here() {
    let feature =
        |value| format!("kubernetes_feature_enabled{{name=\"APIServerIdentity\",stage=\"BETA\"}} {value}\n");
    let calls =
        "etcd_requests_total{group=\"coordination.k8s.io\",operation=\"get\",resource=\"leases\"} 2\n";
    let check =
        |metrics: String| risk(rehearse(&Rig::new(), old().config(), new().config(), &metrics, None, false));
    assert_eq!(
        [feature(1) + calls, feature(0) + calls, feature(1)].map(check),
        [Some(Risk::UnconfirmedStore), None, None]
    );
}

#[test]
fn a_new_kms_v1_needs_a_readiness_command_if_kubernetes_may_be_restarted() {
    let (rig, local) = (Rig::new(), on_secrets(cbc("old", 1)));
    let [v1, v2] = [Version::V1, Version::V2].map(|version| on_secrets(kms(version, "kms")));
    let check =
        |target, metrics, ready, roll_out| risk(rehearse(&rig, &local, target, metrics, ready, roll_out));
    assert_eq!(check(&v1, KUBERNETES, None, true), Some(Risk::UnconfirmedKms));
    let others = [
        check(&v2, KUBERNETES, None, true),
        check(&v1, "", None, true),
        check(&v1, KUBERNETES, Some("true"), true),
        check(&v1, KUBERNETES, None, false),
    ];
    assert_eq!(others, [None; 4]);
    let in_use = config("secrets", [kms(Version::V1, "kms"), cbc("old", 1)]);
    assert_eq!(risk(rehearse(&rig, &in_use, &v1, KUBERNETES, None, true)), None);
}

#[test]
fn a_server_that_has_never_used_its_kms_is_not_ready() {
    let (rig, name) = (Rig::new(), "a,\"b");
    let current = config("secrets", [cbc("old", 1), kms(Version::V2, name)]);
    let call = |code, method, name: &str| {
        let labels = format!(
            "grpc_status_code=\"{code}\",method_name=\"/v2.KeyManagementService/{method}\",provider_name={name:?}"
        );
        format!("apiserver_envelope_encryption_kms_operations_latency_seconds_count{{{labels}}} 4\n")
    };
    let check = |lines: &[&str]| {
        risk(rehearse(&rig, &current, &on_secrets(gcm("new", 2)), &lines.concat(), None, false))
    };
    let (failed, status, wrapped) =
        (call("DeadlineExceeded", "Status", name), call("OK", "Status", name), call("OK", "Encrypt", name));
    assert_eq!([check(&[&failed]), check(&[KUBERNETES, &status])], [Some(Risk::SilentServers); 2]);
    assert_eq!(
        [
            check(&[&status]),
            check(&[KUBERNETES, &failed, &wrapped]),
            check(&[&call("Unknown", "Status", "gone")])
        ],
        [None; 3]
    );
}

#[test]
fn k3s_stops_a_change_of_the_file_only_with_data_of_its_own() {
    let rig = Rig::new();
    let check = |target: &Registry| risk(rehearse(&rig, old().config(), target.config(), "", None, false));
    rig.store.put("/bootstrap/lock", "");
    rig.store.put("/bootstrap/of/another", "text");
    assert_eq!(check(&new()), None);
    rig.store.put("/bootstrap/0123456789ab", "5a17:sealed");
    assert_eq!([check(&new()), check(&old())], [Some(Risk::ManagedConfig), None]);
}

#[test]
fn the_prefixes_must_take_in_each_resource_that_has_a_key() {
    let store = filled(&old(), 1);
    let check = |name: &str, provider, within: &str| {
        let config =
            Config::new([Rule::new(["secrets"], [cbc("old", 1)]), Rule::new([name], [Identity, provider])])
                .unwrap();
        let layout = KubernetesLayout::new().within(["/registry/secrets", within]);
        risk(block_on(Scan::new(&store).layout(layout).verify(&Registry::new(config).unwrap())))
    };
    for (name, too_narrow, enough) in [
        ("pods", "/registry/pods/default", "/registry/pods"),
        ("*.apps", "/registry/deployments", "/registry"),
        ("*.example.com", "/registry/example.com/widgets", "/registry/example.com"),
        ("*.*", "/registry/example.com", "/registry"),
    ] {
        assert_eq!(
            [
                check(name, cbc("k", 2), too_narrow),
                check(name, cbc("k", 2), enough),
                check(name, Identity, too_narrow)
            ],
            [Some(Risk::Unread), None, None],
            "{name}"
        );
    }
    let narrowed = Scan::new(&store)
        .layout(KubernetesLayout::new().within(["/registry/secrets"]))
        .scope(Scope::whole().resources(["secrets"]));
    prove(&narrowed, &old()).unwrap();
}

#[test]
fn each_name_in_a_scope_must_match_something() {
    let store = filled(&old(), 2);
    ["/registry/namespaces/empty", "/registry/example.com/widgets/ns0/a"]
        .iter()
        .for_each(|key| put(&store, &old(), key));
    let check = |scope: Scope| risk(rewrite(&Scan::new(&store).scope(scope), &old()).unwrap().check());
    let (resources, namespaces) =
        (|name| Scope::whole().resources(["secrets", name]), |name| Scope::whole().namespaces(["ns0", name]));
    assert_eq!(
        [
            resources("pods"),
            resources("widgets.example.com"),
            resources("*.example.com"),
            namespaces("empty")
        ]
        .map(check),
        [None; 4]
    );
    assert_eq!(
        [resources("pod"), resources("gadgets.example.com"), namespaces("mpty")].map(check),
        [Some(Risk::UnmatchedNames); 3]
    );
}

#[test]
fn a_name_in_a_config_is_a_slip_only_if_something_would_stay_in_plaintext() {
    let store = filled(&old(), 1);
    store.put("/registry/example.com/widgets/a/b", "{}");
    let check = |names: &[&str]| {
        let config =
            Config::new([Rule::new(["secrets"].iter().chain(names).copied(), [cbc("old", 1), Identity])])
                .unwrap();
        risk(
            rewrite(&Scan::new(&store), &Loader::new().allow_unmatched_names().build(config).unwrap())
                .unwrap()
                .check(),
        )
    };
    for names in [&["pod"][..], &["pdos"], &["pods, jobs"], &["widgets.example"], &["*.exmple.com"]] {
        assert_eq!(check(names), Some(Risk::UnmatchedNames), "{names:?}");
    }
    for names in [
        &["pods"][..],
        &["secret"],
        &["*.batch"],
        &["widgets.other.io"],
        &["widget.example.com", "widgets.example.com"],
    ] {
        assert_eq!(check(names), None, "{names:?}");
    }
}

#[test]
fn a_store_that_would_refuse_the_rewrite_is_asked_before_the_first_file() {
    struct Refusing(MemoryStore, ErrorKind);

    impl Store for Refusing {
        async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
            self.0.range(prefix, after, limit).await
        }

        async fn swap(&self, _: &Record, _: Bytes) -> Result<Swap> {
            unreachable!()
        }

        async fn identify(&self) -> Result<StoreId> {
            self.0.identify().await
        }

        async fn check_writable(&self, _: &[u8]) -> Result<()> {
            Err(Error::new(self.1, "no"))
        }
    }

    // Only a lack of rights is helped by a rewrite through the API.
    for (kind, has_hint) in [(ErrorKind::Rejected, true), (ErrorKind::Incomplete, false)] {
        let (mut server, mut plan) =
            (Server::new(old().config()), Plan::new(old().config(), new().config()).unwrap());
        let error = server.run(&mut plan, &Refusing(filled(&old(), 1), kind)).unwrap_err();
        assert_eq!((error.kind(), error.hint().is_some(), server.rolled_out), (kind, has_hint, 0));
    }
}
