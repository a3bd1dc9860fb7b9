//! The `etcd_shim` example in a process of its own, and a client for it.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

pub(crate) mod client;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use k8s_enc::config::Config;
use tempfile::TempDir;

use crate::servers::{Process, eventually, example, run, tool};

pub(crate) static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example("etcd_shim"));

pub(crate) struct Shim {
    pub(crate) url: String,
    pub(crate) process: Process,
    dir: TempDir,
}

impl Shim {
    pub(crate) fn start(etcd_url: &str, config: &Config) -> Self {
        Self::start_with(etcd_url, config, &[])
    }

    pub(crate) fn start_with(etcd_url: &str, config: &Config, flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("config"), config.file()).unwrap();
        let mut command = Command::new(&*PROGRAM);
        command.args(["--listen=127.0.0.1:0", "--config=config", "--etcd", etcd_url]).args(flags);
        let process = Process::logged(command.current_dir(dir.path()), &dir.path().join("log"));

        let mut shim = Self { url: String::new(), process, dir };
        eventually("the shim listens", || {
            assert!(shim.process.0.try_wait().unwrap().is_none(), "{}", shim.log());
            let log = shim.log();
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            shim.url = address.map(|(address, _)| format!("http://{address}")).unwrap_or_default();
            address.is_some()
        });
        shim
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    /// Replaces the config file, and waits until the log says `outcome`.
    pub(crate) fn replace_config(&self, file: &[u8], outcome: &str) {
        fs::write(self.dir.path().join("draft"), file).unwrap();
        fs::rename(self.dir.path().join("draft"), self.dir.path().join("config")).unwrap();
        eventually(&format!("the shim logs {outcome}"), || self.log().contains(outcome));
    }

    pub(crate) fn ctl(&self, args: &[&str]) -> String {
        run(Command::new(tool("etcdctl")).args(["--endpoints", &self.url]).args(args), b"")
    }
}
