//! Finding, running and ending programs.

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, iter, thread};

use crate::support::path;

pub(crate) fn tool(name: &str) -> PathBuf {
    let tool = path(if name == "python" { "target/tools/venv/bin" } else { "target/tools/bin" }).join(name);
    assert!(tool.exists(), "{name} is missing; run tests/tools/install.sh");
    tool
}

/// A server may bind its port much later, so none is given twice, and none is from the range in which the
/// system picks ports for others. Two test programs at once start far apart.
pub(crate) fn free_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + (std::process::id() % 20 * 1000 + GIVEN.fetch_add(1, Relaxed)) % 20_000;
    iter::repeat_with(|| next() as u16).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

pub(crate) fn output(command: &mut Command, input: &[u8]) -> Output {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

#[track_caller]
pub(crate) fn run(command: &mut Command, input: &[u8]) -> String {
    let Output { status, stdout, stderr } = output(command, input);
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into()
}

pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn logged(command: &mut Command, log: &Path) -> Self {
        let log = fs::File::create(log).unwrap();
        Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub(crate) fn signal(&self, signal: i32) {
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

/// Builds an example or the program with all features, optimised if this program is, and gives its path.
pub(crate) fn example(name: &str) -> PathBuf {
    static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(build_all);
    BUILT.iter().find(|path| path.ends_with(name)).unwrap().clone()
}

fn build_all() -> Vec<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(path(""));
    cargo.args(["build", "--workspace", "--all-features", "--message-format=json", "--bins", "--examples"]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Cargo's variables for this test would look like a changed environment to build scripts.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_PKG_"))
    {
        cargo.env_remove(name);
    }
    let messages = run(cargo.env_remove("CARGO_MANIFEST_DIR"), b"");
    let built =
        |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().filter_map(built).collect()
}
