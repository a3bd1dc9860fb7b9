//! Key rotation from the command line. `docs/rotation.md` is its guide.

mod plans;
mod servers;
mod snapshots;

mod operator;
mod progress;

mod repair;
mod run;
mod scans;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::common::report::Output;

/// Rotates the keys that encrypt the values in etcd, whole or step by step
///
/// The exit status is 0 only if the job is complete.
#[derive(Parser)]
#[command(arg_required_else_help = true)]
#[command(after_help = example!("rotate run --manifest kube-apiserver.yaml --kubeconfig admin.conf --snapshot-dir snapshots"))]
pub(crate) struct Rotate {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Do a whole rotation, or go on with one that was interrupted
    #[command(after_help = example!("rotate run --manifest kube-apiserver.yaml --kubeconfig admin.conf --snapshot-dir snapshots"))]
    Run(Box<run::Run>),
    /// Say where a run stands, from its state file
    #[command(after_help = example!("rotate status --config encryption.yaml"))]
    Status(progress::Status),
    /// Write the three config files of a rotation, to roll them out yourself
    #[command(after_help = example!("rotate plan --config encryption.yaml --out staged"))]
    Plan(plans::WriteFiles),
    /// List what could go wrong in going straight from one config to another
    #[command(after_help = example!("rotate compare encryption.yaml edited.yaml"))]
    Compare {
        /// The config that the servers have
        old: PathBuf,
        /// The config that would replace it
        new: PathBuf,
    },
    /// Count values by resource, provider and key. Needs no config
    #[command(after_help = example!("rotate census --endpoints http://127.0.0.1:2379"))]
    Census(scans::Census),
    /// Rewrite every stale value
    #[command(after_help = example!("rotate rewrite --endpoints http://127.0.0.1:2379 --config encryption.yaml --kubeconfig admin.conf"))]
    Rewrite(scans::Rewrite),
    /// Check that every value opens under a config, and that none is stale
    #[command(after_help = example!("rotate verify --endpoints http://127.0.0.1:2379 --config encryption.yaml"))]
    Verify(scans::Verify),
    /// Mend the values that do not open, from a backup or by deleting them
    #[command(after_help = example!("rotate repair --endpoints http://127.0.0.1:2379 --config encryption.yaml --from backup.db --dry-run"))]
    Repair(repair::Repair),
}

impl Rotate {
    pub(crate) async fn run(self) -> ExitCode {
        let mut output = Output::new(self.json);
        let result = match self.command {
            Command::Run(args) => args.run(&mut output).await,
            Command::Status(args) => progress::status(&args, &mut output),
            Command::Plan(args) => plans::write_files(&args, &mut output),
            Command::Compare { old, new } => plans::compare(&old, &new, &mut output),
            Command::Census(args) => scans::census(&args, &mut output).await,
            Command::Rewrite(args) => scans::rewrite(&args, &mut output).await,
            Command::Verify(args) => scans::verify(&args, &mut output).await,
            Command::Repair(args) => args.run(&mut output).await,
        };
        output.finish(result)
    }
}
