//! `k8s-enc shim` in a process of its own.

use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use k8s_enc::config::Config;
use tempfile::TempDir;

use crate::servers::{Process, eventually, free_port, k8s_enc, run, tool};

pub struct Shim {
    /// With `http`, whatever the shim serves.
    pub url: String,
    pub process: Process,
    command: Command,
    /// It has the files `config` and `log`.
    pub dir: TempDir,
}

impl Shim {
    pub fn start(etcd_url: &str, config: &Config) -> Self {
        Self::start_with(etcd_url, config, &[])
    }

    pub fn start_with(etcd_url: &str, config: &Config, flags: &[&str]) -> Self {
        Self::start_at(&format!("127.0.0.1:{}", free_port()), etcd_url, config, flags)
    }

    pub fn start_at(address: &str, etcd_url: &str, config: &Config, flags: &[impl AsRef<OsStr>]) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("config"), config.file()).unwrap();
        let mut command = k8s_enc("shim");
        command
            .current_dir(&dir)
            .args(["--listen", address, "--config=config", "--etcd", etcd_url])
            .args(flags);
        let process = Self::spawn(&mut command, &dir);
        Self { url: format!("http://{address}"), process, command, dir }
    }

    /// Starts the same command again, once the process has ended.
    pub fn restart(&mut self) {
        self.process = Self::spawn(&mut self.command, &self.dir);
    }

    fn spawn(command: &mut Command, dir: &TempDir) -> Process {
        let mut process = Process::logged(command, &dir.path().join("log"));
        eventually("the shim listens", || {
            let log = fs::read_to_string(dir.path().join("log")).unwrap();
            assert!(process.0.try_wait().unwrap().is_none(), "{log}");
            log.contains("listening on ")
        });
        process
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    /// Replaces the config file, and waits until the log says `outcome`.
    pub fn replace_config(&self, file: &[u8], outcome: &str) {
        fs::write(self.dir.path().join("draft"), file).unwrap();
        fs::rename(self.dir.path().join("draft"), self.dir.path().join("config")).unwrap();
        eventually(&format!("the shim logs {outcome}"), || self.log().contains(outcome));
    }

    pub fn ctl(&self, args: &[&str]) -> String {
        run(Command::new(tool("etcdctl")).args(["--endpoints", &self.url]).args(args), b"")
    }
}
