//! The program `k8s-enc`.

#![forbid(unsafe_code)]
#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a full disk or a closed pipe")]

/// The end of a command's help.
macro_rules! example {
    ($arguments:literal) => {
        concat!("Example:\n  k8s-enc ", $arguments)
    };
}

mod common;

mod cluster;

mod backup;
mod config;
mod rotate;
mod shim;
mod status;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use pollster::block_on;

use self::common::output::say;
use self::common::report::Output;

/// Tools for the encrypted values that Kubernetes keeps in etcd.
#[derive(Parser)]
#[command(name = "k8s-enc", version, propagate_version = true)]
#[command(after_help = example!("status --manifest /etc/kubernetes/manifests/kube-apiserver.yaml --kubeconfig admin.conf"))]
enum Program {
    Config(config::Tool),
    Status(status::Status),
    Rotate(Box<rotate::Rotate>),
    Get(values::Get),
    Decrypt(values::Decrypt),
    Backup(backup::Tool),
    Shim(shim::Shim),
    /// Prints a script with which a shell completes these commands and flags
    #[command(after_help = example!("completions bash >~/.local/share/bash-completion/completions/k8s-enc"))]
    Completions {
        shell: Shell,
    },
}

fn main() -> ExitCode {
    let mut output = Output::new(false);
    let result = match Program::parse() {
        Program::Config(tool) => return tool.run(),
        Program::Status(tool) => return block_on(tool.run()),
        Program::Rotate(tool) => return block_on(tool.run()),
        Program::Backup(tool) => return block_on(tool.run()),
        Program::Shim(tool) => return tool.run(),
        Program::Get(tool) => block_on(tool.run(&mut output)),
        Program::Decrypt(tool) => block_on(tool.run(&mut output)),
        Program::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Program::command(), "k8s-enc", &mut script);
            say(String::from_utf8_lossy(&script).trim_end())
        }
    };
    output.finish(result)
}
