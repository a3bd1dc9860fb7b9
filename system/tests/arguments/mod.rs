//! `k8s-enc` with one argument wrong or missing, and with the right one.

mod files;
mod plaintext;
mod servers;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use k8s_enc::Context;
use k8s_enc::config::{Config, Registry};
use k8s_enc::rotation::Record;
use tempfile::TempDir;
use testkit::servers::*;
use testkit::support::assert_says;
use testkit::support::configs::{cbc, config};

const SECRET: &[u8] = br#"{"apiVersion":"v1","kind":"Secret","data":{"k":"cHJlY2lvdXM="}}"#;

/// A rotation in which the copy `loaded` stands for an API server.
const RUN: &str = "rotate run --config=live --state=state --drain=0 --snapshot-cmd=true --metrics-cmd=sha256sum~loaded \
    --roll-out-cmd=cp~live~loaded";

fn first() -> Config {
    config("secrets", [cbc("key1", 1)])
}

/// A folder with the files `live` and `loaded`, and the store that commands are given.
struct Desk {
    dir: TempDir,
    url: String,
}

impl Desk {
    fn new(url: &str, live: &Config) -> Self {
        let desk = Self { dir: TempDir::new().unwrap(), url: url.into() };
        ["live", "loaded"].iter().for_each(|name| desk.write(name, live.file()));
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path("draft"), bytes).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// A `~` is a space within a word.
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(program());
        command.current_dir(&self.dir).env("ETCDCTL_ENDPOINTS", &self.url);
        command.args(words.split_whitespace().map(|word| word.replace('~', " ")));
        command
    }

    /// Gives all that it prints.
    #[track_caller]
    fn expect(&self, status: i32, words: &str) -> String {
        let result = output(&mut self.command(words), b"");
        let text = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
        assert_eq!(result.status.code(), Some(status), "{words}: {text}");
        text
    }

    /// It must fail with each of `facts`, and leave the live file and the Secrets of `etcd` as they are.
    #[track_caller]
    fn refuses(&self, etcd: &Etcd, words: &str, facts: &[&str]) {
        let before = (self.read("live"), secrets(etcd));
        let said = self.expect(1, words);
        assert!((self.read("live"), secrets(etcd)) == before, "{words} has written: {said}");
        facts.iter().for_each(|fact| assert_says(&said, fact));
    }
}

fn secrets(etcd: &Etcd) -> Vec<Record> {
    all_records(&etcd.store())
        .into_iter()
        .filter(|record| String::from_utf8_lossy(&record.key).contains("/secrets/"))
        .collect()
}

fn put(etcd: &Etcd, config: &Config, key: &str, plain: &[u8]) {
    let chain = Registry::new(config.clone()).unwrap().chain("secrets");
    create_all(
        &etcd.store(),
        [(key.into(), chain.transform_to_storage(plain, &Context::new(key)).wait().unwrap())],
    );
}

/// A store with three Secrets under `config`.
fn started(backend: Backend, config: &Config) -> (Etcd, Desk) {
    let etcd = Etcd::started_as(backend, &[]);
    (0..3).for_each(|i| put(&etcd, config, &format!("/registry/secrets/a/s{i}"), SECRET));
    let desk = Desk::new(&etcd.url, config);
    (etcd, desk)
}

fn are_all_under(etcd: &Etcd, key: &str) -> bool {
    secrets(etcd)
        .iter()
        .all(|record| record.value.starts_with(format!("k8s:enc:aescbc:v1:{key}:").as_bytes()))
}
