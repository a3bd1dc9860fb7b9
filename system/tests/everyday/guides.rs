//! The commands of each guide, as they stand, under a real kube-apiserver. Most take minutes, since a server looks at its file
//! once a minute.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, vec};

use k8s_enc::Header;
use k8s_enc::config::Config;
use k8s_enc::kms::Version;
use serde_json::{Value, json};

use super::Ended;
use testkit::plugins::Plugin;
use testkit::servers::*;
use testkit::support::configs::{config, gcm};
use testkit::support::{assert_says, path};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const PASSWORD: &str = "only for those with the key";

/// An operator at a shell that has the usual settings.
struct Reader {
    server: Option<ApiServer>,
    etcd: Etcd,
    /// What is left of the page.
    blocks: vec::IntoIter<String>,
    socket: String,
}

impl Reader {
    /// The cluster has Secrets, and is not encrypted.
    fn new() -> Self {
        let mut this = Self {
            server: None,
            etcd: Etcd::started_as(Backend::Etcd36, &[]),
            blocks: Default::default(),
            socket: String::new(),
        };
        fs::create_dir(this.path("bin")).unwrap();
        for program in [program(), tool("etcdctl"), tool("kubectl")] {
            symlink(&program, this.path("bin").join(program.file_name().unwrap())).unwrap();
        }
        this.restart();
        this
    }

    /// The cluster has had this config from its start.
    fn with(config: &Config) -> Self {
        let mut this = Self::new();
        this.shell("kubectl delete secrets --all --wait=false; mkdir encryption").expect(0, "");
        fs::write(this.config(), config.file()).unwrap();
        this.restart();
        this
    }

    fn path(&self, name: &str) -> PathBuf {
        self.etcd.dir.path().join(name)
    }

    fn config(&self) -> PathBuf {
        self.path("encryption/config.yaml")
    }

    fn server(&self) -> &ApiServer {
        self.server.as_ref().unwrap()
    }

    /// With the guide's flags, once there is a config.
    fn restart(&mut self) {
        self.server = None;
        let flag = format!("--encryption-provider-config={}", self.config().display());
        let flags = [&flag, "--encryption-provider-config-automatic-reload=true"];
        self.server = Some(ApiServer::start_with(
            &self.etcd.url,
            None,
            if self.config().exists() { &flags } else { &[] },
        ));
        fs::write(self.path("kubeconfig"), self.server().kubeconfig()).unwrap();
        for name in ["db", "other"] {
            let secret = json!({"metadata": {"name": name}, "stringData": {"password": PASSWORD}});
            self.server().request("POST", SECRETS, &secret.to_string());
        }
    }

    /// Turns to the `sh` blocks of a page, from a heading on. Those of the last page must all have been run.
    fn open(&mut self, page: &str, from: &str, count: usize) {
        assert_eq!(self.blocks.len(), 0);
        let text = fs::read_to_string(path("docs").join(page)).unwrap();
        let blocks = text[text.find(from).unwrap()..].split("```sh\n").skip(1);
        self.blocks = Vec::from_iter(blocks.take(count).map(|rest| rest.split("```").next().unwrap().into()))
            .into_iter();
        assert_eq!(self.blocks.len(), count);
    }

    fn next(&mut self) -> Ended {
        let block = self.blocks.next().unwrap();
        self.shell(&block)
    }

    fn shell(&self, script: &str) -> Ended {
        let mut shell = Command::new("bash");
        shell.current_dir(self.path("")).args(["-ec", &format!("set -o pipefail\n{script}")]).envs([
            ("PATH", format!("{}:{}", self.path("bin").display(), env::var("PATH").unwrap())),
            ("HOME", self.path("").display().to_string()),
            ("ETCDCTL_ENDPOINTS", self.etcd.url.clone()),
            ("KUBECONFIG", self.path("kubeconfig").display().to_string()),
            ("config", self.config().display().to_string()),
            ("socket", self.socket.clone()),
        ]);
        Ended::of(&mut shell, b"")
    }

    /// What both Secrets are stored under. A new server, with no cache, must read them.
    fn key_of_the_secrets(&mut self) -> String {
        let records = all_records(&self.etcd.store());
        let secrets = records.iter().filter(|record| record.key.starts_with(b"/registry/secrets/"));
        let [first, second] =
            Vec::from_iter(secrets.map(|record| Header::parse(&record.value).unwrap().to_string()))
                .try_into()
                .unwrap();
        self.restart();
        self.shell("kubectl get secret db -o jsonpath={.data.password} | base64 -d").expect(0, PASSWORD);
        assert_eq!(first, second);
        first
    }

    /// The contents of each snapshot, oldest first.
    fn snapshots(&self) -> Vec<String> {
        let mut paths =
            Vec::from_iter(fs::read_dir(self.path("snapshots")).unwrap().map(|entry| entry.unwrap().path()));
        paths.sort();
        assert!(paths.iter().all(|path| path.metadata().unwrap().permissions().mode() & 0o777 == 0o600));
        paths.iter().map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into()).collect()
    }
}

#[test]
fn from_nothing_to_a_rotated_key() {
    let mut reader = Reader::new();
    reader.shell("k8s-enc status").expect(1, "2 values are not encrypted");
    reader.open("encrypt.md", "## With one", 2);
    reader.next().expect(0, "--encryption-provider-config-automatic-reload=true");
    reader.restart();
    let status = r#"k8s-enc status --config "$config" --kubeconfig "$KUBECONFIG""#;
    reader.shell(status).expect(1, "\"/registry/secrets/default/db\"");
    reader
        .next()
        .expect(0, "IN PLAINTEXT")
        .expect(0, "Secrets are encrypted. Every value opens. The API server has this config.");
    let first = reader.key_of_the_secrets();

    reader.open("rotation.md", "## In one", 2);
    let rotated = reader.next().expect(0, "holds the old values, which the old keys open");
    assert!(rotated.out.starts_with("The rotation is done"), "{}", rotated.out);
    reader.next().expect(0, "The rotation is done");
    let second = reader.key_of_the_secrets();
    assert!(first.starts_with("secretbox") && second.starts_with("secretbox") && first != second);

    let [old, new] =
        [&first, &second].map(|key| format!("k8s:enc:secretbox:v1:{}:", key.split('"').nth(1).unwrap()));
    let holds = |snapshot: &String| [PASSWORD, &old, &new].map(|text| snapshot.contains(text));
    let expected = [[true, false, false], [false, true, false], [false, true, false], [false, false, true]];
    assert_eq!(Vec::from_iter(reader.snapshots().iter().map(holds)), expected);
}

#[test]
fn turning_encryption_on_as_for_several_servers() {
    let mut reader = Reader::new();
    reader.open("encrypt.md", "## With several", 2);
    reader.next().expect(0, "encrypts nothing");
    reader.restart();
    reader.next().expect(0, "IN PLAINTEXT");
    assert_says(reader.key_of_the_secrets(), "secretbox");
}

#[test]
fn a_rotation_step_by_step() {
    let mut reader = Reader::with(&config("secrets", [gcm("key1", 1)]));
    reader.open("rotation.md", "## Step by step", 2);
    reader.next().expect(0, "Rewrote 2 values");
    reader.next().expect(0, "in one step");
    assert_says(reader.key_of_the_secrets(), "aesgcm v1 \"key-2");
}

#[test]
fn a_move_to_a_kms_and_a_new_key_inside_it() {
    let (mut reader, plugin) = (Reader::with(&config("secrets", [gcm("key1", 1)])), Plugin::started());
    reader.socket = plugin.entry(Version::V2, "").endpoint.replace("unix://", "");
    reader.open("move_to_kms.md", "#", 2);
    reader.next().expect(0, "Secrets are encrypted.");
    plugin.set_key_id("the-next");
    // That takes the place of the five minutes.
    reader.restart();
    reader.next().expect(0, "key ID \"the-next\"");
    assert_says(reader.key_of_the_secrets(), "key ID \"the-next\"");
}

#[test]
fn checking_a_cluster_and_its_backup_and_getting_a_secret_back() {
    let mut reader = Reader::with(&config("secrets", [gcm("key1", 1)]));
    reader.open("check.md", "#", 3);
    reader.next().expect(0, "aesgcm \"key1\"  secrets");
    reader.next().expect(0, "kube-apiserver accepts");
    let printed = reader.next().expect(0, "").out;
    let (keys, manifests) = printed.split_at(printed.find('{').unwrap());
    let manifests = Vec::from_iter(
        serde_json::Deserializer::from_str(manifests).into_iter::<Value>().map(Result::unwrap),
    );
    assert_eq!(keys, "/registry/secrets/default/db\n/registry/secrets/default/other\n");
    assert!(manifests.len() == 2 && manifests[0] == manifests[1]);
    assert_eq!(manifests[0]["data"], reader.server().get_json(&format!("{SECRETS}/db"))["data"]);

    reader.shell("etcdctl snapshot save snapshot.db; kubectl delete secret db").expect(0, "");
    reader.open("backups.md", "#", 4);
    for words in [
        "Every live value that was read opens",
        "opens all",
        "Unencrypted values of Secrets",
        "Wrote \"clean.db\"",
    ] {
        reader.next().expect(0, words);
    }
    reader.open("get_secret.md", "#", 2);
    reader.next().expect(0, "secret/db created");
    reader.next().expect(0, "written");
    assert_says(reader.key_of_the_secrets(), "key1");
}

#[test]
fn recovering_from_a_lost_key() {
    let [old, lost, now] = [1, 2, 3].map(|number| config("secrets", [gcm(&format!("key{number}"), number)]));
    let mut reader = Reader::with(&old);
    reader.shell(r#"etcdctl snapshot save backup.db; cp "$config" old.yaml"#).expect(0, "");
    let with_old = |first: &Config| {
        config("secrets", [first, &old].map(|config| config.rules()[0].providers[0].clone()))
    };
    fs::write(reader.config(), with_old(&lost).file()).unwrap();
    reader.restart();
    reader
        .shell("kubectl label secrets --all later=yes; kubectl create secret generic unsaved")
        .expect(0, "");
    fs::write(reader.config(), now.file()).unwrap();
    reader.server = None;
    let flag = format!("--encryption-provider-config={}", reader.config().display());
    reader.server = Some(ApiServer::start_unready(&reader.etcd.url, None, &[&flag]));
    fs::write(reader.path("kubeconfig"), reader.server().kubeconfig()).unwrap();
    reader.shell(r#"k8s-enc status --config "$config""#).expect(1, "\"key2\"");

    reader.open("repair.md", "#", 4);
    reader.next().expect(1, "none of the configs");
    reader.next().expect(1, "--lost-key key2");
    reader.next().expect(0, "0 left, 0 sealed again, 2 replaced, 1 deleted, 0 created");
    assert_says(reader.key_of_the_secrets(), "key3");
    fs::write(reader.config(), config("secrets", [gcm("key3", 3), gcm("key2", 2)]).file()).unwrap();
    reader.restart();
    reader.next().expect(0, "");
    reader.shell("kubectl get secret unsaved; kubectl get secrets -l later=yes").expect(0, "other");
}
