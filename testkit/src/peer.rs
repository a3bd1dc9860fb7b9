//! The Go program in `testkit/go`, as a child process.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde_json::{Value, json};

pub struct Peer {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Peer {
    pub fn start(program: &Path) -> Self {
        let child = Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot start {program:?}: {error}"));
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Sends `request` with `data` added, and gives the reply or its error.
    pub fn ask(&mut self, mut request: Value, data: &[u8]) -> Result<Value, String> {
        request["data"] = BASE64.encode(data).into();
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        let reply: Value = serde_json::from_str(&line).expect("the Go program stopped answering");
        reply["error"].as_str().map(String::from).map_or(Ok(reply), Err)
    }

    pub fn load(&mut self, config: &[u8], offline: bool) -> Result<(), String> {
        self.ask(json!({"op": "load", "offline": offline}), config).map(drop)
    }

    /// From then on, it works as a 1.38 server's storage does.
    pub fn load_compression(&mut self, config: &[u8]) -> Result<(), String> {
        self.ask(json!({"op": "load-compression"}), config).map(drop)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = self.child.wait();
    }
}
