//! A KMS plugin in a process of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use k8s_enc::config::KmsConfig;
use k8s_enc::kms::Version;
use tempfile::TempDir;

use crate::servers::{Process, tool};
use crate::support::path;

/// `testkit/tools/kms_plugin.py` or `testkit/go/plugin`, not yet started.
pub struct Plugin {
    /// The one API that the Go plugin serves. The Python one serves both.
    go_api: Option<Version>,
    dir: TempDir,
    socket: String,
    pub process: Option<Process>,
}

impl Plugin {
    pub fn new(is_abstract: bool) -> Self {
        let dir = TempDir::new().unwrap();
        let socket = format!("{}{}/kms.sock", if is_abstract { "@" } else { "" }, dir.path().display());
        Self { go_api: None, dir, socket, process: None }
    }

    pub fn on_grpc_go(is_abstract: bool, version: Version) -> Self {
        Self { go_api: Some(version), ..Self::new(is_abstract) }
    }

    pub fn started() -> Self {
        let mut plugin = Self::new(false);
        plugin.start();
        plugin
    }

    pub fn start(&mut self) {
        let mut command = Command::new(tool(if self.go_api.is_some() { "kms-plugin" } else { "python" }));
        match self.go_api {
            Some(version) => command.arg(format!("-api={version}")),
            None => command.arg(path("testkit/tools/kms_plugin.py")).args([
                "--status-file=status",
                "--annotation=b.example=1",
                "--annotation=a.example=2",
            ]),
        };
        command.args(["--key-id-file=key-id", &self.socket]).current_dir(self.dir.path());
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.starts_with("listening"), "the plugin did not start");
        self.process = Some(process);
    }

    /// Stops the plugin with its connections open, and hands it over, so that a successor can start.
    pub fn hang(&mut self) -> Process {
        let process = self.process.take().unwrap();
        process.signal(libc::SIGSTOP);
        process
    }

    pub fn entry(&self, version: Version, name: &str) -> KmsConfig {
        let mut entry =
            KmsConfig::new(version, name, format!("unix:///{}", self.socket.trim_start_matches('/')));
        entry.timeout = Duration::from_secs(30);
        entry
    }

    pub fn set_key_id(&self, key_id: &str) {
        fs::write(self.dir.path().join("key-id"), key_id).unwrap();
    }

    pub fn set_status(&self, fields: serde_json::Value) {
        fs::write(self.dir.path().join("status"), fields.to_string()).unwrap();
    }
}
