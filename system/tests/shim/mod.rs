//! `k8s-enc shim`.

mod cluster;
mod deployed;
mod guards;
mod methods;
mod refusals;
mod relay;
mod serving;

use std::process::Command;

use k8s_enc::config::Config;
use tonic::Code;

use testkit::grpc::{Reply, field};
use testkit::servers::{Etcd, output, tool};
use testkit::support::assert_says;
use testkit::support::configs::{config, gcm};

const SECRET: &str = "/registry/secrets/default/db";

/// Every value that has to be encrypted contains this.
const PLAIN: &str = "a-plaintext-that-etcd-must-not-see";

const WATCHERS: &str = "etcd_debugging_mvcc_watcher_total";

fn secrets_only() -> Config {
    config("secrets", [gcm("key1", 1)])
}

fn put(key: &str, value: &str) -> Vec<u8> {
    [field(1, key), field(2, value)].concat()
}

fn can_put(endpoint: &str, flags: Vec<String>) -> bool {
    let mut etcdctl = Command::new(tool("etcdctl"));
    output(etcdctl.args(["--endpoints", endpoint, "put", SECRET, PLAIN]).args(flags), b"").status.success()
}

/// The first two fields of a request for a range, a deletion or a watch.
fn under(prefix: &str) -> Vec<u8> {
    [field(1, format!("{prefix}/")), field(2, format!("{prefix}0"))].concat()
}

fn contains(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

/// Whether etcd has ever been given `text` to store. Its write-ahead log has every request that writes.
fn has_seen(etcd: &Etcd, text: &str) -> bool {
    let mut grep = Command::new("grep");
    grep.args(["-rqF", "--include=*.wal", text]).arg(etcd.dir.path());
    let status = grep.env("LC_ALL", "C").status().unwrap().code();
    assert!(matches!(status, Some(0 | 1)), "grep failed");
    status == Some(0)
}

fn metric(etcd: &Etcd, name: &str) -> f64 {
    let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
    etcd.metrics().lines().find_map(value).unwrap()
}

#[track_caller]
fn assert_fails(reply: &Reply, code: Code, words: &str) {
    assert_eq!((reply.status.code(), reply.messages.len()), (code, 0), "{}", reply.status.message());
    assert_says(reply.status.message(), words);
    assert!(!reply.status.message().contains(PLAIN));
    assert_eq!(reply.headers["k8s-enc-shim"], "1");
}
