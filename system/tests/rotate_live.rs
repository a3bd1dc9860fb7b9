//! `rotate run` under a real kube-apiserver that is busy, slow to write, or refuses its file.
//!
//! Each test takes minutes, since a server looks at its file once a minute.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::compression::{Content, Encoding};
use k8s_enc::config::Config;
use k8s_enc::config::ProviderConfig::Kms;
use k8s_enc::kms::Version;
use k8s_enc::rotation::Record;
use serde_json::{Value, json};

use testkit::plugins::Plugin;
use testkit::servers::*;
use testkit::support::assert_says;
use testkit::support::configs::{cbc, config};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

fn first() -> Config {
    config("secrets", [cbc("key1", 1)])
}

fn rotate(etcd: &Etcd, server: &ApiServer) -> Command {
    let mut command = k8s_enc("rotate");
    command.current_dir(server.dir()).args([
        "run",
        "--etcd",
        &etcd.url,
        "--config=encryption",
        "--state=state",
        "--json",
    ]);
    command.args([
        "--metrics-cmd",
        &server.shell("get --raw /metrics"),
        "--ready-cmd",
        &server.shell("get --raw '/readyz?verbose'"),
    ]);
    command
}

/// The report, and what was said on standard error.
fn finish(command: &mut Command) -> (Value, String) {
    let result = output(command, b"");
    let (json, said): (Value, _) =
        (serde_json::from_slice(&result.stdout).unwrap(), String::from_utf8(result.stderr).unwrap());
    assert_eq!(result.status.success(), json["verdict"] == "ok", "{said}");
    (json, said)
}

fn secret(name: &str, text: &str) -> String {
    json!({"metadata": {"name": name}, "stringData": {"k": text}}).to_string()
}

/// The Secrets as a new server, with no cache, reads them under the live file.
fn read_afresh(etcd: &Etcd, server: ApiServer) -> BTreeMap<String, String> {
    let last = Config::load(server.dir().join("encryption")).unwrap();
    assert!(!String::from_utf8_lossy(last.file()).contains("key1"));
    drop(server);
    let list = ApiServer::start(etcd, &last).get_json(SECRETS);
    let entry = |item: &Value| {
        let text = BASE64.decode(item["data"]["k"].as_str().unwrap()).unwrap();
        (item["metadata"]["name"].as_str().unwrap().into(), String::from_utf8(text).unwrap())
    };
    list["items"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn a_write_that_was_sealed_before_the_promotion_and_lands_after_the_rewrite_is_not_lost() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let relay = Relay::start(&etcd.url, |bytes| {
        let has = |words: &[u8]| bytes.windows(words.len()).any(|window| window == words);
        if has(b"/registry/secrets/default/late") && has(b"k8s:enc:aescbc:v1:key1:") {
            thread::sleep(Duration::from_secs(22));
        }
    });
    let server = ApiServer::start_at(&relay.url, Some(&first()));
    server.create_secrets(20);
    let loads = || {
        server.get("/metrics").lines().find_map(|line| {
            let count =
                line.strip_prefix("apiserver_encryption_config_controller_automatic_reloads_total")?;
            count.contains("success").then(|| count.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
        })
    };
    let (json, said) = thread::scope(|scope| {
        let running =
            scope.spawn(|| finish(rotate(&etcd, &server).args(["--new-key=key2", "--snapshot-cmd=true"])));
        // The server will load the promoted file a minute after the one before.
        eventually("the server has loaded the first file", || {
            thread::sleep(Duration::from_millis(200));
            loads().is_some()
        });
        thread::sleep(Duration::from_secs(53));
        // The connection that is about to stall must not be due for a keepalive.
        server.get(&format!("{SECRETS}/s0"));
        assert!(loads() == Some(1) && server.request("POST", SECRETS, &secret("late", "precious")).is_some());
        assert_eq!(loads(), Some(2));
        running.join().unwrap()
    });
    assert_eq!(json["verdict"], "ok", "{said}");
    assert_eq!(read_afresh(&etcd, server)["late"], "precious");
    assert_says(said, "going back");
}

#[test]
fn a_file_that_the_server_refuses_is_put_back_and_an_unnamed_server_is_missed() {
    let (etcd, plugin) = (Etcd::started_as(Backend::Etcd36, &[]), Plugin::started());
    let server = ApiServer::start_with(&etcd.url, Some(&first()), &[]);
    server.create_secrets(3);
    let live = || fs::read(server.dir().join("encryption")).unwrap();
    fs::write(server.dir().join("target"), config("secrets", [Kms(plugin.entry(Version::V1, "v1"))]).file())
        .unwrap();
    let rotate = |flags: &[&str]| {
        finish(rotate(&etcd, &server).args(["--target=target", "--snapshot-cmd=true"]).args(flags))
    };

    let (json, said) = rotate(&["--dry-run"]);
    assert_eq!((&json["to_rewrite"], &json["stages"][0]), (&3.into(), &"add".into()), "{said}");
    let twice = rotate(&["--metrics-cmd", &server.shell("get --raw=/metrics"), "--ready-cmd=true"]);
    assert_says(twice.1, "servers 1 and 2");

    // A server on another host would have a lease like this one's.
    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
    let mut lease = server.get_json(leases)["items"][0].take();
    lease["metadata"] = json!({"name": "apiserver-elsewhere", "labels": lease["metadata"]["labels"]});
    server.create(leases, [lease]);
    let (json, said) = thread::scope(|scope| {
        let running = scope.spawn(|| rotate(&[]));
        for transitions in (1..).take_while(|_| !running.is_finished()) {
            let patch = format!(r#"{{"spec":{{"leaseTransitions":{transitions}}}}}"#);
            run(
                server.kubectl().args([
                    "patch",
                    "lease",
                    "-n=kube-system",
                    "apiserver-elsewhere",
                    "-p",
                    &patch,
                ]),
                b"",
            );
            thread::sleep(Duration::from_secs(1));
        }
        running.join().unwrap()
    });
    assert!(json["verdict"] == "unsafe" && live() == first().file(), "{said}");
    assert_says(said, "apiserver-elsewhere");

    let (json, said) = rotate(&["--allow-unnamed-servers"]);
    assert!(json["stage"] == "add" && live() == first().file(), "{said}");
    assert_says(&said, "server 1 refused");
    assert_says(said, json["archive"].as_str().unwrap());
}

/// Our own rewrite and `kubectl`'s, side by side, and ours under a server that stores YAML. `K8S_ENC_SECRETS` sets
/// the size of the first.
#[test]
fn no_acknowledged_write_is_lost_in_a_rotation_with_writers_running() {
    let many = std::env::var("K8S_ENC_SECRETS").map_or(1000, |count| count.parse().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| rotate_with_writers(many, false, "application/vnd.kubernetes.protobuf"));
        scope.spawn(|| rotate_with_writers(100, true, "application/json"));
        scope.spawn(|| rotate_with_writers(100, false, "application/yaml"));
    });
}

fn rotate_with_writers(count: usize, is_through_the_api: bool, media_type: &str) {
    let etcd = Etcd::started_as(Backend::Etcd36, &["--bcrypt-cost=4"]);
    let server =
        ApiServer::start_with(&etcd.url, Some(&first()), &[&format!("--storage-media-type={media_type}")]);
    server.create_secrets(count);
    let is_yaml = |record: &Record| Content::of(&record.value).unwrap().encoding() == Some(Encoding::Yaml);
    assert_eq!(all_records(&etcd.store()).iter().any(is_yaml), media_type == "application/yaml");
    let mut command = rotate(&etcd, &server);
    command.args(["--new-key=key2", "--snapshot-cmd=true"]);
    if is_through_the_api {
        let replace =
            format!("{} | {}", server.shell("get secrets -A -o json"), server.shell("replace -f -"));
        command.args(["--rewrite-cmd", &replace]);
    }

    let acknowledged =
        Mutex::new(BTreeMap::from_iter((0..count).map(|i| (format!("s{i}"), format!("{i:0>600}")))));
    let is_over = AtomicBool::new(false);
    let (json, said) = thread::scope(|scope| {
        for writer in 0..2 {
            let (server, acknowledged, is_over) = (&server, &acknowledged, &is_over);
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(writer as u64);
                for turn in (0..).take_while(|_| !is_over.load(Relaxed)) {
                    let (old, new) =
                        (format!("s{}", rng.usize(..count / 2) * 2 + writer), format!("w{writer}-{turn}"));
                    let (method, path, name) = if turn % 4 > 0 {
                        ("PUT", format!("{SECRETS}/{old}"), old)
                    } else {
                        ("POST", SECRETS.into(), new.clone())
                    };
                    if server.request(method, &path, &secret(&name, &new)).is_some() {
                        acknowledged.lock().unwrap().insert(name, new);
                    }
                    thread::sleep(Duration::from_millis(300));
                }
            });
        }
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| finish(&mut command)));
        is_over.store(true, Relaxed);
        result.unwrap()
    });
    assert_eq!(json["verdict"], "ok", "{said}");
    let acknowledged = acknowledged.into_inner().unwrap();
    println!("{} Secrets, of which the writers created {}", acknowledged.len(), acknowledged.len() - count);
    assert!(acknowledged.len() > count + 20 && read_afresh(&etcd, server) == acknowledged);
}

#[test]
#[ignore = "it needs `install.sh latest` and K8S_ENC_LATEST"]
fn the_guides_storage_version_migration_rewrites_every_secret() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let server = ApiServer::start_with(&etcd.url, Some(&first()), &[]);
    server.create_secrets(50);
    let (dir, guide) =
        (server.dir(), fs::read_to_string(testkit::support::path("docs/rotation_reference.md")).unwrap());
    fs::write(dir.join("kubeconfig"), server.kubeconfig()).unwrap();
    fs::write(
        dir.join("migrate"),
        guide.split("```").find_map(|block| block.strip_prefix("text\nset -e")).unwrap(),
    )
    .unwrap();
    let mut manager = Command::new(tool("kube-controller-manager"));
    manager.current_dir(dir).args(["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]);
    manager.arg("--controllers=storage-version-migrator-controller,garbage-collector-controller");
    let _manager = Process::logged(&mut manager, &dir.join("manager.log"));

    let migrate = format!(
        "--rewrite-cmd=PATH='{}':$PATH HOME=. KUBECONFIG=kubeconfig sh -e migrate",
        tool("kubectl").parent().unwrap().display()
    );
    let (json, said) =
        finish(rotate(&etcd, &server).args(["--new-key=key2", "--snapshot-cmd=true", &migrate]));
    assert_eq!(json["verdict"], "ok", "{said}");
    assert_eq!(read_afresh(&etcd, server).len(), 50);
}
