//! `config`, `get`, `decrypt` and `--manifest`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use k8s_enc::Context;
use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::config::{Config, Registry, Rule};
use serde_json::{Value, json};

use super::{Ended, command, k8s_enc};
use testkit::peer::Peer;
use testkit::servers::*;
use testkit::support::configs::{config, gcm, old};
use testkit::support::path;

const TEXT: &str = "a plaintext";

fn secrets() -> Config {
    config("secrets", [gcm("key1", 1), Identity])
}

fn put(etcd: &Etcd, key: &str, config: Config) {
    let chain = Registry::new(config).unwrap().chain("secrets");
    let plain = json!({"text": TEXT}).to_string();
    etcd.ctl(&["put", key], &chain.transform_to_storage(plain.as_bytes(), &Context::new(key)).now().unwrap());
}

#[test]
fn a_new_config_is_one_that_go_accepts_and_replaces_nothing() {
    let (folder, mut go) = (tempfile::tempdir().unwrap(), Peer::start(&tool("peer")));
    let new = |name: &str, flags| k8s_enc(folder.path(), &format!("config new --out {name} {flags}"));
    for (flags, kinds) in [
        ("", &["secretbox", "identity"][..]),
        ("--cipher aescbc --resources secrets,*.apps --name 1", &["aescbc", "identity"]),
        ("--cipher aesgcm --resources *.*", &["aesgcm", "identity"]),
        ("--kms unix:///run/kms.sock", &["kms", "identity"]),
        ("--cipher none", &["identity"]),
    ] {
        let (said, path) = (new(kinds[0], flags).expect(0, "rotate run").said, folder.path().join(kinds[0]));
        let written = Config::load(&path).unwrap();
        assert!(
            written.rules()[0].providers.iter().map(|provider| provider.kind()).eq(kinds.iter().copied())
        );
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(said.contains("Keep a copy"), kinds.len() > 1, "{said}");
        go.load(written.file(), true).unwrap();
        new(kinds[0], flags).expect(1, "exists");
        assert!(fs::read(&path).unwrap() == written.file());
        assert!(
            !String::from_utf8_lossy(written.file())
                .split('"')
                .any(|word| word.len() == 44 && said.contains(word))
        );
    }
    for flags in ["--resources secret", "--resources Secrets", "--kms /run/kms.sock", "--kms unix://kms.sock"]
    {
        new("refused", flags).expect(1, "nothing was written");
    }
    assert!(!folder.path().join("refused").exists());
}

#[test]
fn a_resource_that_two_rules_name_is_written_with_the_first_ones_key() {
    let folder = tempfile::tempdir().unwrap();
    let rules = [Rule::new(["secrets"], [gcm("a", 1)]), Rule::new(["secrets", "configmaps"], [gcm("b", 2)])];
    fs::write(folder.path().join("two"), Config::new(rules).unwrap().file()).unwrap();
    let said = k8s_enc(folder.path(), "config check two").expect(0, "").out;
    let rows = said.lines().skip(3).map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    assert_eq!(
        Vec::from_iter(rows),
        [r#"secrets aesgcm "a""#, r#"configmaps aesgcm "b""#, r#"secrets (as above) aesgcm "b""#]
    );
}

#[test]
fn a_folder_that_is_missing_is_named() {
    let (folder, backup) = (tempfile::tempdir().unwrap(), path("tests/corpus/backups/etcd-3.6.db.gz"));
    fs::write(folder.path().join("old"), old().config().file()).unwrap();
    for command in ["config new".into(), format!("backup reencrypt {} --config old", backup.display())] {
        k8s_enc(folder.path(), &format!("{command} --out nowhere/new"))
            .expect(1, "there is no folder \"nowhere\"");
    }
}

#[test]
fn a_configs_warnings_are_in_the_json_too() {
    let etcd = Etcd::started();
    put(&etcd, "/registry/secrets/a/b", secrets());
    etcd.save(&etcd.dir.path().join("db"));
    fs::write(etcd.dir.path().join("off"), config("secrets", [Identity, gcm("key1", 1)]).file()).unwrap();
    let live = format!("--config off --endpoints {}", etcd.url);
    let live =
        ["status", "rotate verify", "rotate rewrite --dry-run"].map(|command| format!("{command} {live}"));
    for args in live.iter().map(String::as_str).chain([
        "config check off",
        "backup verify db --config off",
        "rotate compare off off",
    ]) {
        let json: Value =
            serde_json::from_str(&k8s_enc(etcd.dir.path(), &format!("{args} --json")).out).unwrap();
        let [warning] = &json["config_warnings"].as_array().expect(args)[..] else {
            panic!("{args}: {json}")
        };
        assert!(warning.as_str().unwrap().contains("line 7"), "{warning}");
    }
}

#[test]
fn a_custom_resource_that_no_rule_covers_may_be_in_plaintext() {
    let etcd = Etcd::started();
    put(&etcd, "/registry/secrets/a/b", secrets());
    etcd.ctl(
        &["put", "/registry/example.com/widgets/a/b", r#"{"apiVersion":"example.com/v1","kind":"Widget"}"#],
        b"",
    );
    fs::write(etcd.dir.path().join("config"), secrets().file()).unwrap();
    for args in ["status", "rotate census --deny-plaintext"] {
        k8s_enc(etcd.dir.path(), &format!("{args} --config config --endpoints {}", etcd.url)).expect(0, "");
    }
}

#[test]
fn one_value_or_several_are_opened_and_a_failure_is_named() {
    for backend in [Backend::Etcd34, Backend::KineSqlite] {
        let etcd = Etcd::started_as(backend, &[]);
        let folder = etcd.dir.path();
        fs::write(folder.join("config"), secrets().file()).unwrap();
        ["a", "c"].iter().for_each(|name| put(&etcd, &format!("/registry/secrets/x/{name}"), secrets()));
        put(&etcd, "/registry/secrets/x/b", config("secrets", [gcm("lost", 2)]));
        let get = |args| k8s_enc(folder, &format!("get --endpoints {} /registry/secrets/{args}", etcd.url));
        assert_eq!(get("x/a --config config --raw").out, json!({"text": TEXT}).to_string());
        get("x/a").expect(1, "give --config");
        get("x/b --config config").expect(1, "\"lost\"");
        get("x --config config").expect(1, "is not in the store");
        get("y/").expect(1, "no key under");

        let decrypt = |flags, input: &[u8]| {
            Ended::of(&mut command(folder, &format!("decrypt --config config {flags}")), input)
        };
        let printed = |args: &str| etcd.ctl(&Vec::from_iter(args.split(' ')), b"");
        let (one, all) = (
            printed("get -w json /registry/secrets/x/a"),
            printed("get -w json --prefix /registry/secrets/"),
        );
        let in_utf16 = Vec::from_iter(format!("\u{feff}{one}").encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(decrypt("--raw", &in_utf16).out, get("x/a --config config --raw").out);
        assert_eq!(
            decrypt("", all.as_bytes()).expect(1, "1 value of 3").expect(1, "x/b").out.matches(TEXT).count(),
            2
        );
        decrypt("--raw", all.as_bytes()).expect(1, "takes one value");
        decrypt("", printed("get -w json /absent").as_bytes()).expect(1, "no value");
        decrypt("", printed("get /registry/secrets/x/a").as_bytes()).expect(1, "-w json");
    }
}

#[test]
fn a_manifest_gives_the_config_and_etcd_by_their_paths_on_the_host() {
    let (files, mut etcd) = (Certificates::new(), Etcd::new(Backend::Etcd36));
    let url = etcd.start_with_tls(&files.flags(SERVING));
    etcd.wait();
    put(&etcd, "/tenant/secrets/a/b", secrets());
    let folder = etcd.dir.path();
    fs::write(folder.join("config"), secrets().file()).unwrap();
    let manifest = format!(
        "apiVersion: v1
kind: Pod
spec:
  containers:
  - name: sidecar
  - command:
    - kube-apiserver
    - --etcd-servers={url}
    - --etcd-servers-overrides=
    - --etcd-cafile=/pki/ca
    - --etcd-certfile=/pki/client
    - --etcd-keyfile=/pki/client.key
    - --encryption-provider-config=/pki/encryption/config
    - --encryption-provider-config-automatic-reload=true
    args: [--etcd-prefix, /tenant]
    volumeMounts:
    - {{name: pki, mountPath: /pki}}
    - {{name: encryption, mountPath: /pki/encryption}}
  volumes:
  - {{name: pki, hostPath: {{path: {}}}}}
  - {{name: encryption, hostPath: {{path: {}}}}}
",
        files.path(""),
        folder.display()
    );
    let with = |manifest: &str, args: &str| {
        fs::write(folder.join("manifest"), manifest).unwrap();
        let mut command = command(folder, &format!("{args} --manifest manifest"));
        let is_a_run = args.starts_with("rotate run");
        Ended::of(command.args(["--metrics-cmd", "sha256sum config"].iter().filter(|_| is_a_run)), b"")
    };
    with(&manifest, "status").expect(0, "Secrets are encrypted. Every value opens.");
    with(&manifest, "get /tenant/secrets/a/b").expect(0, TEXT);

    let overridden =
        |resource| manifest.replace("overrides=", &format!("overrides=/{resource}#https://127.0.0.1:1"));
    for args in ["status", "rotate verify"] {
        with(&overridden("events"), args).expect(0, "Every value");
        with(&overridden("secrets"), args).expect(1, "another etcd");
    }
    with(&manifest.replace("provider-config=", "other="), "status --config config")
        .expect(1, "no --encryption-provider-config");

    let run = "rotate run --snapshot-dir saved --allow-file-sums --drain 0";
    let alone =
        manifest.replace("mountPath: /pki/encryption", "subPath: config, mountPath: /pki/encryption/config");
    with(&alone, "rotate verify").expect(0, "Every value");
    with(&alone, run).expect(1, "mounts the config alone");
    with(&manifest.replace("reload=true", "reload=false"), run).expect(1, "--roll-out-cmd is needed");
    with(&manifest.replace("config=/pki", "config=/etc"), "status").expect(1, "in no hostPath volume");
    with(&manifest.replace("    - --encryption-provider-config=/pki/encryption/config\n", ""), run)
        .expect(1, "config new");
    with(&String::from_utf8_lossy(secrets().file()), "status").expect(1, "not the manifest of a Pod");
    with(&manifest, run).expect(0, "The rotation is done");
    assert_ne!(fs::read(folder.join("config")).unwrap(), secrets().file());
}

#[test]
fn without_a_config_secrets_count_as_encrypted_only_if_all_were_seen_to_be() {
    let etcd = Etcd::started();
    put(&etcd, "/registry/secrets/a/b", secrets());
    let status = |flags| k8s_enc(etcd.dir.path(), &format!("status --endpoints {} {flags}", etcd.url));
    status("--within /registry").expect(0, "Secrets are encrypted.");
    status("--within /registry/secrets/a").expect(1, "--within");
    etcd.ctl(&["put", "/registry/secrets/a/cut", "k8s:enc:foo"], b"");
    status("").expect(1, "/registry/secrets/a/cut");
}
