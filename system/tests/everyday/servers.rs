//! Finding the API servers through a kubeconfig, and holding the store against them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use k8s_enc::config::{Config, ProviderConfig::Identity};
use serde_json::{Value, json};

use super::{Ended, k8s_enc};
use testkit::servers::*;
use testkit::support::configs::{config, gcm};

const RUN: &str = "rotate run --config encryption";

fn first() -> Config {
    config("secrets", [gcm("key1", 1), Identity])
}

/// Runs in the server's folder, with its kubeconfig unless one is there.
fn ask(server: &ApiServer, etcd: &Etcd, args: &str) -> Ended {
    if !server.dir().join("kubeconfig").exists() {
        fs::write(server.dir().join("kubeconfig"), server.kubeconfig()).unwrap();
    }
    k8s_enc(server.dir(), &format!("{args} --endpoints {} --kubeconfig kubeconfig", etcd.url))
}

fn assert_is_rotated(server: &ApiServer, etcd: &Etcd) {
    let status = ask(server, etcd, "status --config encryption --json").expect(0, "");
    let status: Value = serde_json::from_str(&status.out).unwrap();
    let secrets =
        Vec::from_iter(status["rows"].as_array().unwrap().iter().filter(|row| row["resource"] == "secrets"));
    assert!(
        status["verdict"] == "ok"
            && secrets.len() == 1
            && secrets[0]["values"] == 20
            && secrets[0]["name"] != "key1"
    );
}

#[test]
fn three_servers_behind_one_address_are_each_found_and_waited_for() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let server = ApiServer::start(&etcd, &first());
    server.create_secrets(20);
    let others = ["127.0.0.2", "127.0.0.3"].map(|host| server.start_beside(host, &etcd.url));
    let urls = [&server, &others[0], &others[1]].map(|server| &*server.url);
    let balancer = Relay::start_in_turns(&urls, |_| {});
    let kubeconfig = server.kubeconfig().replace(&server.url, &balancer.url);
    fs::write(server.dir().join("kubeconfig"), &kubeconfig).unwrap();
    let run = format!("{RUN} --snapshot-dir snapshots");
    ask(&server, &etcd, &run).expect(1, "several API servers answer").expect(1, "--server URL");
    assert!(!server.dir().join("snapshots").exists());

    // Their certificate has only the first address.
    let named = kubeconfig.replace("\"server\":", "\"tls-server-name\":\"kubernetes\",\"server\":");
    fs::write(server.dir().join("kubeconfig"), named).unwrap();
    let status = format!("status --config encryption --server {}", urls.join(" --server "));
    ask(&server, &etcd, &status).expect(0, "All 3 API servers have this config");

    // A server does not publish an address on loopback, so that is done for them.
    let port: u16 = server.url.rsplit(':').next().unwrap().parse().unwrap();
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": {"name": "kubernetes", "namespace": "default"},
        "addressType": "IPv4", "ports": [{"name": "https", "port": port}],
        "endpoints": (1..=3).map(|host| json!({"addresses": [format!("127.0.0.{host}")]})).collect::<Value>(),
    });
    etcd.ctl(&["put", "/registry/endpointslices/default/kubernetes"], slice.to_string().as_bytes());
    fs::write(server.dir().join("kubeconfig"), kubeconfig).unwrap();
    ask(&server, &etcd, &run).expect(0, &format!("server 3 is {}", urls[2]));
    ask(&server, &etcd, "status").expect(0, "All 3 API servers have the same config");
    assert_is_rotated(&server, &etcd);
}

#[test]
fn on_kine_it_says_what_to_do_for_a_snapshot() {
    let kine = Etcd::started_as(Backend::KineSqlite, &[]);
    let server = ApiServer::start(&kine, &first());
    server.create_secrets(20);
    ask(&server, &kine, &format!("{RUN} --snapshot-dir snapshots"))
        .expect(1, "--snapshot-cmd")
        .expect(1, "--no-snapshot");
    assert_eq!(fs::read(server.dir().join("encryption")).unwrap(), first().file());
    ask(&server, &kine, &format!("{RUN} --no-snapshot")).expect(0, "The rotation is done");
    assert_is_rotated(&server, &kine);
}

#[test]
fn a_second_etcd_is_refused_only_if_it_holds_what_is_encrypted() {
    let (etcd, second) = (Etcd::started(), Etcd::started());
    let overrides = format!("--etcd-servers-overrides=/configmaps#{}", second.url);
    let server = ApiServer::start_with(&etcd.url, Some(&first()), &[&overrides]);
    server.create_secrets(3);
    server.create("/api/v1/namespaces/default/configmaps", [json!({"metadata": {"name": "elsewhere"}})]);
    let run = format!("{RUN} --snapshot-dir snapshots");
    ask(&server, &etcd, &format!("{run} --dry-run")).expect(0, "3 values would be rewritten");
    ask(&server, &etcd, "status --config encryption").expect(0, "Secrets are encrypted");

    fs::write(server.dir().join("all"), config("*.*", [gcm("key2", 2)]).file()).unwrap();
    for flags in ["--dry-run", ""] {
        let refused = ask(&server, &etcd, &format!("{run} --target all {flags}"));
        refused.expect(1, "keeps configmaps in another etcd").expect(1, "--allow-second-store");
    }
    assert!(
        fs::read(server.dir().join("encryption")).unwrap() == first().file()
            && !server.dir().join("snapshots").exists()
    );
}

#[test]
fn status_fails_for_each_thing_that_is_wrong_and_writes_nothing() {
    let etcd = Etcd::started();
    let all = config("*.*", [gcm("key1", 1), Identity]);
    let server = ApiServer::start(&etcd, &all);
    server.create_secrets(3);
    let (status, copy) = (|etcd, args| ask(&server, etcd, &format!("status {args}")), etcd.restored_copy());
    let well = status(&etcd, "--config encryption").expect(0, "");
    assert!(
        well.out.starts_with("Secrets are encrypted.") && well.said.lines().count() < 12,
        "{}",
        well.said
    );
    let before = all_records(&copy.store());
    eventually("the copy's Lease is out of date", || {
        status(&copy, "--config encryption").said.contains("this is a copy")
    });
    assert_eq!(all_records(&copy.store()), before);

    fs::write(server.dir().join("edited"), [all.file(), b"# edited\n"].concat()).unwrap();
    status(&etcd, "--config edited").expect(1, &format!("{} has the config", server.url));
    status(&etcd, "--config edited --json").expect(1, r#""verdict":"outdated""#);
    etcd.ctl(&["put", "/registry/secrets/default/plain", r#"{"apiVersion":"v1","kind":"Secret"}"#], b"");
    status(&etcd, "--config encryption --json").expect(1, r#""verdict":"plaintext""#);
    etcd.ctl(
        &["put", "/registry/pods/default/lost", "k8s:enc:aesgcm:v1:lost:0123456789012345678901234567890123"],
        b"",
    );
    let wrong = status(&etcd, "--config encryption")
        .expect(1, "1 value is not encrypted, namely \"/registry/secrets/default/plain\"");
    assert_eq!(wrong.said.matches("/registry/pods/default/lost").count(), 1, "{}", wrong.said);
    k8s_enc(server.dir(), &format!("status --endpoints {} --etcd-prefix /other", etcd.url))
        .expect(1, "\"/registry\"");
}

#[test]
fn a_server_that_does_not_reload_or_has_no_config_is_named() {
    let etcd = Etcd::started();
    let file = etcd.dir.path().join("encryption");
    fs::write(&file, first().file()).unwrap();
    let without_config = ApiServer::start_at(&etcd.url, None);
    ask(&without_config, &etcd, &format!("status --config {}", file.display())).expect(1, "has no config");
    let run = format!("rotate run --config {} --no-snapshot", file.display());
    for target in [String::new(), format!("--target {}", file.display())] {
        ask(&without_config, &etcd, &format!("{run} {target}"))
            .expect(1, "restart it with --encryption-provider-config=");
    }
    drop(without_config);

    let server = ApiServer::start_with(
        &etcd.url,
        None,
        &[&format!("--encryption-provider-config={}", file.display())],
    );
    ask(&server, &etcd, &run).expect(1, "a --roll-out-cmd is needed");
    ask(&server, &etcd, &format!("{run} --roll-out-cmd true --dry-run"))
        .expect(0, "0 values would be rewritten");
}

#[test]
fn a_kubeconfigs_plugin_is_run_and_none_of_its_secrets_is_shown() {
    let etcd = Etcd::started();
    let server = ApiServer::start(&etcd, &first());
    let (plugin, mut kubeconfig) =
        (server.dir().join("plugin"), serde_json::from_str::<Value>(&server.kubeconfig()).unwrap());
    let (user, version) = (&mut kubeconfig["users"][0]["user"], "client.authentication.k8s.io/v1");
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": user["token"]}});
    let token = user["token"].as_str().unwrap().to_owned();
    *user = json!({"exec": {"apiVersion": version, "command": plugin, "interactiveMode": "Never"}});
    let with = |kubeconfig: String, script: String| {
        fs::write(server.dir().join("kubeconfig"), kubeconfig).unwrap();
        fs::write(&plugin, format!("#!/bin/sh\n{script}")).unwrap();
        fs::set_permissions(&plugin, fs::Permissions::from_mode(0o700)).unwrap();
        let status = ask(&server, &etcd, "status --config encryption");
        assert!(!status.said.contains(&token), "{}", status.said);
        status
    };
    with(kubeconfig.to_string(), format!("echo '{credential}'")).expect(0, "The API server has this config");
    with(kubeconfig.to_string(), format!("echo '{credential}'; exit 1")).expect(1, "credentials");
    with(kubeconfig.to_string(), format!("echo '{{\"status\":\"{token}\"}}'")).expect(1, "credentials");
    with(format!("users: {token}\n"), String::new()).expect(1, "not a kubeconfig");
    with(server.kubeconfig().replace(&token, "another"), String::new()).expect(1, "401");
}

#[test]
fn a_server_that_is_down_is_missed() {
    let etcd = Etcd::started();
    let server = ApiServer::start(&etcd, &first());
    let metadata = json!({"name": "apiserver-stopped", "labels": {"apiserver.kubernetes.io/identity": "kube-apiserver", "kubernetes.io/hostname": "cp2"}});
    let lease = json!({"metadata": metadata, "spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    server.create("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", [lease]);
    for args in ["status".into(), format!("{RUN} --no-snapshot --dry-run")] {
        ask(&server, &etcd, &args).expect(1, "\"cp2\"");
        ask(&server, &etcd, &format!("{args} --server {}", server.url)).expect(0, "");
    }
}
