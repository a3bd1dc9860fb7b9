//! The program `k8s-enc`.

#![forbid(unsafe_code)]
#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a full disk or a closed pipe")]

mod common;

mod backup;
mod rotate;
mod shim;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use self::common::output::say;
use self::common::report::Output;

/// Tools for the encrypted values that Kubernetes keeps in etcd.
#[derive(Parser)]
#[command(name = "k8s-enc", version, propagate_version = true)]
enum Program {
    Rotate(Box<rotate::Rotate>),
    Backup(backup::Tool),
    Shim(shim::Shim),
    /// Prints a script with which a shell completes these commands and flags
    Completions {
        shell: Shell,
    },
}

fn main() -> ExitCode {
    match Program::parse() {
        Program::Rotate(tool) => pollster::block_on(tool.run()),
        Program::Backup(tool) => pollster::block_on(tool.run()),
        Program::Shim(tool) => tool.run(),
        Program::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Program::command(), "k8s-enc", &mut script);
            Output::new(false).finish(say(String::from_utf8_lossy(&script).trim_end()))
        }
    }
}
