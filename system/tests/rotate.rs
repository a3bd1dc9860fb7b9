//! `k8s-enc rotate`, as its guide tells people to use it.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use k8s_enc::Context;
use k8s_enc::config::{Config, Rule};
use k8s_enc::rotation::Plan;
use serde_json::Value;

use testkit::grpc::{Action, Proxy};
use testkit::servers::*;
use testkit::support::configs::{both, cbc, config, old};
use testkit::support::{assert_says, object};

const STAGES: [&str; 7] = ["add", "promote", "rewrite", "verify", "snapshot", "retire", "remove"];

/// Ends `rotate`, which is its parent, the second time that it is run in the stage named in `kill-at`.
/// That is around a roll-out, after a scan, or within the snapshot.
const KILL_ONCE: &str = r#"
    if grep -qs "\"stage\": \"$(cat kill-at)\"" state; then
        if [ -e armed ]; then rm armed; kill -9 $PPID; exit 1; fi
        touch armed
    fi"#;

/// Takes three minutes or more, since the server looks at its file once a minute.
#[test]
fn a_run_that_is_killed_in_each_stage_resumes_under_a_live_server() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let server = ApiServer::start(&etcd, &config("secrets", [cbc("key1", 1)]));
    server.create_secrets(500);
    let secrets = |server: &ApiServer| {
        let list = server.get_json("/api/v1/namespaces/default/secrets");
        list["items"].as_array().unwrap().iter().map(|item| item["data"].clone()).collect::<Vec<_>>()
    };
    let (before, dir) = (secrets(&server), server.dir().to_owned());
    let (dir, metrics) = (&dir, format!("{KILL_ONCE}\n{}", server.shell("get --raw /metrics")));
    let snapshot = format!(
        "{KILL_ONCE}\n'{}' --endpoints {} snapshot save snapshot.db",
        tool("etcdctl").display(),
        etcd.url
    );
    let rotate = |kill_at: &str| {
        fs::write(dir.join("kill-at"), kill_at).unwrap();
        let mut command = k8s_enc("rotate");
        command.current_dir(dir).env_remove("KUBECONFIG");
        command.args(["run", "--etcd", &etcd.url, "--config=encryption", "--new-key=key2", "--state=state"]);
        command.args(["--metrics-cmd", &metrics, "--snapshot-cmd", &snapshot, "--drain=2"]);
        command
    };
    let saved = || Plan::from_bytes(&fs::read(dir.join("state")).unwrap()).unwrap();

    for stage in STAGES {
        if stage == "rewrite" {
            let _running = Process::logged(rotate("never").arg("--rate=10"), &dir.join("rotate.log"));
            eventually("some Secrets are rewritten", || {
                all_records(&etcd.store())
                    .iter()
                    .any(|record| record.value.starts_with(b"k8s:enc:aescbc:v1:key2:"))
            });
            let second = output(&mut rotate("never"), b"");
            assert_says(String::from_utf8_lossy(&second.stderr), "another rotation is running");
            assert_says(
                fs::read_to_string(dir.join("rotate.log")).unwrap(),
                "rewrite: rewriting every stale value",
            );
        } else {
            let killed = output(&mut rotate(stage), b"");
            assert_eq!(
                killed.status.signal(),
                Some(9),
                "{stage}: {}",
                String::from_utf8_lossy(&killed.stderr)
            );
        }
        assert_eq!(saved().stage().to_string(), stage);
        assert!(secrets(&server) == before, "{stage}");
    }
    let done: Value = serde_json::from_str(&run(rotate("never").arg("--json"), b"")).unwrap();
    assert_eq!((&done["verdict"], &done["stage"]), (&"ok".into(), &"done".into()));
    assert_says(fs::read_to_string(dir.join(done["archive"].as_str().unwrap())).unwrap(), "name: key1");
    assert_says(run(&mut rotate("never"), b""), done["archive"].as_str().unwrap());

    let last = Config::load(dir.join("encryption")).unwrap();
    assert!(!String::from_utf8_lossy(last.file()).contains("name: key1") && dir.join("snapshot.db").exists());
    drop(server);
    assert!(before.len() == 500 && secrets(&ApiServer::start(&etcd, &last)) == before);
}

const SECRETS: usize = 20;

pub(crate) fn etcd_with_secrets() -> Etcd {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let seal = |i| {
        let key = format!("/registry/secrets/a/s{i}");
        let stored =
            old().chain("secrets").transform_to_storage(&object("secret"), &Context::new(&key)).now();
        (key, stored.unwrap())
    };
    create_all(&etcd.store(), (0..SECRETS).map(seal));
    etcd
}

#[test]
fn the_flags_that_guard_a_key_do() {
    let etcd = etcd_with_secrets();
    let dir = etcd.dir.path();
    fs::write(dir.join("old"), old().config().file()).unwrap();
    fs::write(dir.join("both"), both().config().file()).unwrap();
    let rotate = |words: &str, metrics: &[&str]| {
        let mut command = k8s_enc("rotate");
        let result = output(
            command.current_dir(dir).args(words.replace("ETCD", &etcd.url).split(' ')).args(metrics),
            b"",
        );
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (result.status.code().unwrap(), text(result.stdout), text(result.stderr))
    };
    let verdict = |words: &str| {
        let (status, json, _) = rotate(&format!("{words} --json"), &[]);
        format!("{status} {}", serde_json::from_str::<Value>(&json).unwrap()["verdict"].as_str().unwrap())
    };
    assert_eq!(
        verdict("verify --etcd ETCD --config both --allow-stale --rate 1000 --concurrency 2"),
        "0 stale"
    );
    assert_eq!(verdict("verify --etcd ETCD --config both --deny-stale"), "1 stale");
    assert_eq!(verdict("verify --etcd ETCD --config old --deny-stale"), "0 ok");
    assert_eq!(verdict("verify --etcd ETCD --config missing"), "1 invalid");
    assert_eq!(verdict(&format!("census --etcd 127.0.0.1:{}", free_port())), "1 unreachable");
    assert_eq!([verdict("compare old old"), verdict("compare old both")], ["0 ok", "1 unsafe"]);
    assert_eq!([0, 1].map(|_| verdict("plan --config old --new-key k --out staged")), ["0 ok", "1 invalid"]);
    assert_says(rotate("verify --etcd ETCD --config old", &[]).1, "that has not changed since revision");
    assert_says(
        rotate("verify --etcd ETCD --config old --etcd-prefix /other", &[]).2,
        "the etcd prefix is wrong",
    );

    let before = all_records(&etcd.store());
    let (status, _, why) = rotate(
        "rewrite --etcd ETCD --config both",
        &["--metrics-cmd", "sha256sum both", "--metrics-cmd", "sha256sum old"],
    );
    assert!(status == 1 && why.contains("server 2 has") && all_records(&etcd.store()) == before, "{why}");
    let (status, _, warning) = rotate("rewrite --etcd ETCD --config both", &[]);
    assert!(
        status == 0 && warning.contains("no stored value uses the write key aesgcm \"new\" yet"),
        "{warning}"
    );
    assert_eq!(rotate("rewrite --etcd ETCD --config both", &[]).2, "");
    let (status, _, problems) = rotate("verify --etcd ETCD --config old", &[]);
    assert!(
        status == 1 && problems.matches("is not configured").count() == 1 && problems.lines().count() < 8,
        "{problems}"
    );

    let others = [("/openshift.io/routes/a/b", "k8s:enc:aescbc:v1:theirs:"), ("/registry/gadgets/a", "{}")];
    create_all(&etcd.store(), others.map(|(key, value)| (key.into(), value.into())));
    assert_eq!(verdict("verify --etcd ETCD --config both --within /registry"), "1 unreadable");
    assert_eq!(verdict("verify --etcd ETCD --config both --within /registry/secrets --allow-unread"), "0 ok");
    assert_says(
        rotate("census --etcd ETCD --directory gadgets=gadgets.node.k8s.io", &[]).1,
        "gadgets.node.k8s.io",
    );
    etcd.ctl(&["put", "/cache/core/configmaps/shard/root/a/b", "{}"], b"");
    assert_says(rotate("census --etcd ETCD --kcp", &[]).1, "configmaps");
}

/// A copy of the live file stands for what a server has loaded.
#[test]
fn a_run_to_a_target_says_what_it_left_alone_and_what_stopped_it() {
    let etcd = etcd_with_secrets();
    let dir = etcd.dir.path();
    let target = Config::new([Rule::new(["secrets", "deployments.other.io"], [cbc("key2", 2)])]).unwrap();
    fs::write(dir.join("target"), target.file()).unwrap();
    for name in ["live", "loaded"] {
        fs::write(dir.join(name), config("secrets", [cbc("old", 1)]).file()).unwrap();
    }
    let others = [("/registry/deployments/a/web", "{}"), ("/theirs/key", "text"), ("/z\u{9b}", "")];
    create_all(&etcd.store(), others.map(|(key, value)| (key.into(), value.into())));
    let rotate = |url: &str, flags: &[&str]| {
        let mut command = k8s_enc("rotate");
        command.current_dir(dir).args([
            "run",
            "--etcd",
            url,
            "--config=live",
            "--target=target",
            "--state=state",
        ]);
        command
            .args(["--metrics-cmd=sha256sum loaded", "--snapshot-cmd=test -e ready", "--json", "--drain=0"])
            .args(flags);
        let result = output(&mut command, b"");
        assert!(!String::from_utf8_lossy(&result.stdout).contains('\u{9b}'));
        let json: Value = serde_json::from_slice(&result.stdout).unwrap();
        assert_eq!(result.status.success(), json["verdict"] == "ok");
        (json, String::from_utf8(result.stderr).unwrap())
    };
    let copy = "--roll-out-cmd=cp live loaded";
    assert_eq!(rotate(&etcd.url, &[copy, "--dry-run"]).0["scan"]["unmapped_keys"][1], "/z\u{9b}");
    assert_says(rotate(&etcd.url, &["--timeout=0", "--allow-file-sums"]).1, "gave up after 0 s");

    etcd.ctl(&["put", "/registry/secrets/a/lost", "k8s:enc:aescbc:v1:lost:"], b"");
    let (json, said) = rotate(&etcd.url, &[copy]);
    assert_eq!(json["verdict"], "unreadable");
    assert_eq!(json["scan"]["causes"][0]["keys"][0], "/registry/secrets/a/lost");
    assert_says(said, "1 value failed: ");
    etcd.ctl(&["del", "/registry/secrets/a/lost"], b"");

    assert_says(rotate(&etcd.url, &[copy]).1, "the snapshot command ended");
    fs::write(dir.join("ready"), "").unwrap();
    let moved = Proxy::start(&etcd.url, |_, _| Action::Forward);
    assert_says(rotate(&moved.url, &[copy]).1, "another store");
    let (json, said) = rotate(&moved.url, &[copy, "--forget-store"]);
    assert_eq!((&json["stage"], &json["scan"]["unmapped_keys"][0]), (&"done".into(), &"/theirs/key".into()));
    assert_says(&said, r#"did you mean "deployments.apps"?"#);
    assert_says(&said, r#""/theirs/key" belongs to no known resource"#);
    assert_eq!(fs::read(dir.join("loaded")).unwrap(), target.file());
    assert_eq!(rotate(&moved.url, &[copy]).0["scan"]["stale"], 0);
}
