//! Finding, running and ending programs.

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, iter, thread};

use crate::support::path;

/// With `K8S_ENC_LATEST` set, Kubernetes' servers are those that `install.sh latest` builds.
pub fn tool(name: &str) -> PathBuf {
    let folder = match name {
        "python" => "venv/bin",
        "kube-apiserver" | "kube-controller-manager" if std::env::var_os("K8S_ENC_LATEST").is_some() => {
            "latest"
        }
        _ => "bin",
    };
    let tool = path("target/tools").join(folder).join(name);
    assert!(tool.exists(), "{name} is missing; run testkit/tools/install.sh");
    tool
}

/// A server may bind its port much later, so none is given twice, and none is from the range in which the
/// system picks ports for others. Two test programs at once start far apart.
pub fn free_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + (std::process::id() % 20 * 1000 + GIVEN.fetch_add(1, Relaxed)) % 20_000;
    iter::repeat_with(|| next() as u16).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

pub fn output(command: &mut Command, input: &[u8]) -> Output {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

#[track_caller]
pub fn run(command: &mut Command, input: &[u8]) -> String {
    let Output { status, stdout, stderr } = output(command, input);
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into()
}

pub struct Process(pub Child);

impl Process {
    pub fn logged(command: &mut Command, log: &Path) -> Self {
        let log = fs::File::create(log).unwrap();
        Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the ID is of our own child, which has not been waited for.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
        if signal == libc::SIGSTOP {
            // Until then, another of its threads may still answer.
            // SAFETY: as above, and the status may be null.
            assert!(unsafe { libc::waitpid(self.0.id() as i32, std::ptr::null_mut(), libc::WUNTRACED) } > 0);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
