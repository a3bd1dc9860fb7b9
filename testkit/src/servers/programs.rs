//! The program `k8s-enc` and the examples, as Cargo builds them from this checkout.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::process::run;
use crate::support::path;

/// `k8s-enc rotate`, `k8s-enc backup` or `k8s-enc shim`.
pub fn k8s_enc(tool: &str) -> Command {
    let mut command = Command::new(program());
    command.arg(tool);
    command
}

pub fn program() -> PathBuf {
    BUILT.join("k8s-enc")
}

pub fn example(name: &str) -> Command {
    Command::new(BUILT.join("examples").join(name))
}

/// The folder `target/debug`, or `target/release` for an optimised caller. Cargo builds no other package's
/// programs for a test, so they are brought up to date here.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(path("")).args(["build", "--workspace", "--all-features", "--bins", "--examples"]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Cargo's variables for this test would look like a changed environment to build scripts.
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_PKG_")) {
        cargo.env_remove(name);
    }
    run(cargo.env_remove("CARGO_MANIFEST_DIR"), b"");
    // The caller is in that folder's `deps`.
    env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
});
