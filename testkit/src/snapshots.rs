//! Saving and restoring etcd with its own tools.

use std::path::Path;
use std::process::Command;

use crate::servers::{Backend, Etcd, free_port, output, run, tool};

pub fn etcd_files() -> Command {
    Command::new(tool("etcd-files"))
}

pub fn save(etcd: &Etcd, path: &Path) {
    run(etcd.etcdctl().args(["--command-timeout=10m", "snapshot", "save"]).arg(path), b"");
}

/// A server with the data of `snapshot`, not yet started. The tools check the snapshot's hash.
pub fn restore(backend: Backend, snapshot: &Path, flags: &[&str]) -> Etcd {
    try_restore(backend, snapshot, flags).expect("the snapshot is refused")
}

pub fn try_restore(backend: Backend, snapshot: &Path, flags: &[&str]) -> Option<Etcd> {
    let port = free_port();
    let (etcd, peer) = (Etcd::member_as(backend, &[port], 0), format!("http://127.0.0.1:{port}"));
    let mut command = if backend == Backend::Etcd34 { etcd.etcdctl() } else { etcd_files() };
    command.current_dir(etcd.dir.path()).args(["snapshot", "restore"]).arg(snapshot).args(flags);
    command.args(["--data-dir=data", "--name=m0", &format!("--initial-cluster=m0={peer}")]);
    output(command.arg(format!("--initial-advertise-peer-urls={peer}")), b"").status.success().then_some(etcd)
}

pub fn revision(etcd: &Etcd) -> i64 {
    let reply: serde_json::Value =
        serde_json::from_str(&etcd.ctl(&["get", "/none", "-w", "json"], b"")).unwrap();
    reply["header"]["revision"].as_i64().unwrap()
}

pub fn compact_and_defragment(etcd: &Etcd) {
    etcd.ctl(&["--command-timeout=10m", "compact", "--physical", &revision(etcd).to_string()], b"");
    etcd.ctl(&["--command-timeout=10m", "defrag"], b"");
}
