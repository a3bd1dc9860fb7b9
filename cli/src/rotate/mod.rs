//! Key rotation from the command line. `docs/rotation.md` is its guide.

mod connection;
mod plans;
mod repair;
mod run;
mod scans;
mod servers;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::common::report::Output;

/// Rotates the keys that encrypt the values in etcd, whole or step by step
///
/// The exit status is 0 only if the job is complete.
#[derive(Parser)]
#[command(arg_required_else_help = true)]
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
    Run(Box<run::Run>),
    /// Say where a run stands, from its state file
    Status {
        /// The run's --state
        #[arg(long, value_name = "FILE")]
        state: PathBuf,
    },
    /// Write the three config files of a rotation, to roll them out yourself
    Plan(plans::WriteFiles),
    /// List what could go wrong in going straight from one config to another
    Compare {
        /// The config that the servers have
        old: PathBuf,
        /// The config that would replace it
        new: PathBuf,
    },
    /// Count values by resource, provider and key. Needs no config
    Census(scans::Census),
    /// Rewrite every stale value
    Rewrite(scans::Rewrite),
    /// Check that every value opens under a config, and that none is stale
    Verify(scans::Verify),
    /// Mend the values that do not open, from a backup or by deleting them
    Repair(repair::Repair),
}

impl Rotate {
    pub(crate) async fn run(self) -> ExitCode {
        let mut output = Output::new(self.json);
        let result = match self.command {
            Command::Run(args) => run::run(&args, &mut output).await,
            Command::Status { state } => run::status(&state, &mut output),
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
