//! Opens, audits and re-encrypts a backup of etcd or kine, with no server.

mod audit;
mod checks;
mod get;
mod source;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use k8s_enc::backup::Backup;
use k8s_enc::config::Config;
use k8s_enc::rotation::{RewriteOptions, Risk, Summary};

use self::source::{Source, registry};
use crate::common::k3s::Managed;
use crate::common::output::{note, say, warn};
use crate::common::progress::clear_bar;
use crate::common::report::{Output, print_summary};
use crate::common::risks::ValueRisks;
use crate::common::{Result, decrypting_registry};

/// Opens, audits and re-encrypts a backup of etcd or kine, with no server
///
/// The backup is never changed. The exit status is 0 only on success, and 1 for a bad verdict or a bad file.
#[derive(Parser)]
#[command(arg_required_else_help = true, after_help = example!("backup verify snapshot.db --config encryption.yaml"))]
pub(crate) struct Tool {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Count values by resource, provider and key. Needs no config
    #[command(after_help = example!("backup census snapshot.db --history"))]
    Census(checks::Check),
    /// Check that every live value opens under a config
    #[command(after_help = example!("backup verify snapshot.db --config encryption.yaml"))]
    Verify(checks::Verify),
    /// Say for each config whether it opens the backup. Succeeds if one does
    #[command(after_help = example!("backup which-config snapshot.db old.yaml new.yaml"))]
    WhichConfig {
        #[command(flatten)]
        source: Source,
        /// The configs to try
        #[arg(required = true, value_name = "CONFIG")]
        configs: Vec<PathBuf>,
    },
    /// Print one value, or list the keys under a prefix
    #[command(after_help = example!("backup get snapshot.db --config encryption.yaml /registry/secrets/default/db"))]
    Get(get::Get),
    /// Write a copy with every value under the config's write key, and with no history
    #[command(after_help = example!("backup reencrypt snapshot.db --config both.yaml --out clean.db"))]
    Reencrypt(Reencrypt),
}

#[derive(Args)]
struct Reencrypt {
    #[command(flatten)]
    source: Source,
    /// A config that has the new key first, and the old keys after it
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The new file, which must not exist
    #[arg(long, value_name = "NEW")]
    out: PathBuf,
    /// Encrypt values that are not stale afresh too, as a new key in a KMS v1 needs
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    managed: Managed,
    #[command(flatten)]
    risks: ValueRisks,
}

impl Tool {
    pub(crate) async fn run(self) -> ExitCode {
        let mut output = Output::new(match &self.command {
            Command::Census(check) | Command::Verify(checks::Verify { check, .. }) => check.json,
            _ => false,
        });
        let result = match self.command {
            Command::Census(check) => check.census(&mut output).await,
            Command::Verify(verify) => verify.run(&mut output).await,
            Command::WhichConfig { source, configs } => which_config(&source, &configs).await,
            Command::Get(get) => get.run(&mut output).await,
            Command::Reencrypt(args) => reencrypt(&args, &mut output).await,
        };
        output.finish(result)
    }
}

async fn which_config(source: &Source, configs: &[PathBuf]) -> Result {
    let (backup, mut is_opened) = (source.open()?, false);
    backup.caveats().iter().for_each(warn);
    for path in configs {
        let verdict = try_config(source, &backup, path).await;
        clear_bar();
        is_opened |= verdict.is_ok();
        let verdict = match verdict {
            Ok(1) => "opens the only value".into(),
            Ok(values) => format!("opens all {values} values"),
            Err(error) => format!("failed: {}", error.to_string().replace('\n', " ")),
        };
        say(format_args!("{}: {verdict}", path.display().to_string().escape_debug()))?;
    }
    if is_opened { Ok(()) } else { Err("none of the configs was shown to open every value".into()) }
}

async fn try_config(source: &Source, backup: &Backup, path: &Path) -> Result<u64> {
    let registry = decrypting_registry(Config::load(path)?)?;
    // Neither has a bearing on which config is the right one.
    let report = source.scan(backup)?.allow([Risk::Malformed, Risk::Unread]).verify(&registry).await?;
    report.check_opens()?;
    let Summary { current, stale, .. } = report.summary();
    Ok(current + stale)
}

async fn reencrypt(
    Reencrypt { source, config, out, force, managed, risks }: &Reencrypt,
    output: &mut Output,
) -> Result {
    let (config, backup) = (output.load_config(config)?, source.open()?);
    let scan =
        source.scan(&backup)?.allow(risks.allowed()).allow(managed.allowed(&backup, &config, None).await?);
    let summary = scan.reencrypt(&registry(config).await?, out, RewriteOptions::new().force(*force)).await?;
    clear_bar();
    say(format_args!("Wrote {out:?} at revision {}, with no history.", backup.revision()))?;
    backup.caveats().iter().for_each(warn);
    if source.is_narrowed()? {
        note("keys outside the prefixes that were read are copied as they are");
    }
    print_summary(&summary)
}
