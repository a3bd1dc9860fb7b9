//! Opens, audits and re-encrypts a backup of etcd or kine, with no server.

mod audit;
mod get;
mod manifest;
mod source;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use k8s_enc::backup::Backup;
use k8s_enc::config::Config;
use k8s_enc::rotation::{RewriteOptions, Summary};

use self::source::{Source, decrypting_registry, registry};
use crate::common::output::{note, say, shorten_hashes};
use crate::common::progress::clear_bar;
use crate::common::report::{Output, note_other_roots, print_summary};
use crate::common::{Result, load_config};

/// Opens, audits and re-encrypts a backup of etcd or kine, with no server
///
/// The backup is never changed. The exit status is 0 only on success, and 1 for a bad verdict or a bad file.
#[derive(Parser)]
pub(crate) struct Tool {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Count values by resource, provider and key. Needs no config
    Census {
        #[command(flatten)]
        source: Source,
        /// Also count what stays behind in history, in kine's old_value and in free space
        #[arg(long)]
        history: bool,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check that every live value opens under a config
    Verify {
        #[command(flatten)]
        source: Source,
        /// The EncryptionConfiguration to open it with
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
        /// Fail too if a value is not under the config's write key
        #[arg(long)]
        deny_stale: bool,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Say for each config whether it opens the backup. Succeeds if one does
    WhichConfig {
        #[command(flatten)]
        source: Source,
        /// The configs to try
        #[arg(required = true, value_name = "CONFIG")]
        configs: Vec<PathBuf>,
    },
    /// Print one value, or list the keys under a prefix
    Get(get::Get),
    /// Write a copy with every value under the config's write key, and with no history
    Reencrypt {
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
    },
}

impl Tool {
    pub(crate) fn run(self) -> ExitCode {
        pollster::block_on(run(self.command))
    }
}

async fn run(command: Command) -> ExitCode {
    let mut output = Output::new(matches!(
        command,
        Command::Census { json: true, .. } | Command::Verify { json: true, .. }
    ));
    let result = match command {
        Command::Census { source, history, .. } => census(&source, history, &mut output).await,
        Command::Verify { source, config, deny_stale, .. } => {
            verify(&source, &config, deny_stale, &mut output).await
        }
        Command::WhichConfig { source, configs } => which_config(&source, &configs).await,
        Command::Get(get) => get.run().await,
        Command::Reencrypt { source, config, out, force } => reencrypt(&source, &config, &out, force).await,
    };
    output.finish(result)
}

async fn census(source: &Source, with_history: bool, output: &mut Output) -> Result {
    let backup = source.open()?;
    if with_history {
        let audit = source.scan(&backup)?.audit().await?;
        output.print(|| audit.to_json(), || audit::print(&backup, &audit))?;
        note_other_roots(&audit.live);
        if source.is_narrowed()? {
            note("keys outside the prefixes that were read are left out of the audit");
        }
        return Ok(audit.check()?);
    }
    let census = source.scan(&backup)?.census().await?;
    if census.rows.is_empty() {
        return Err("the backup has no live keys under the prefixes that were read".into());
    }
    output.census(&census)
}

async fn verify(source: &Source, config: &Path, deny_stale: bool, output: &mut Output) -> Result {
    let (config, backup) = (load_config(config)?, source.open()?);
    let registry = registry(config).await?;
    let report = source.scan(&backup)?.verify(&registry).await?;
    let print_text = || {
        print_summary(report.summary())?;
        if report.check_opens().is_ok() {
            say(format_args!(
                "\nEvery live value that was read opens under {}.",
                shorten_hashes(registry.config().hash())
            ))?;
            if report.proof().is_err() {
                say("The KMS did not give its key ID, so some that count as current may be stale.")?;
            }
        }
        Ok(())
    };
    output.print(|| report.to_json(), print_text)?;
    report.check_opens()?;
    if deny_stale {
        report.proof_with_nothing_stale()?;
    }
    Ok(())
}

async fn which_config(source: &Source, configs: &[PathBuf]) -> Result {
    let (backup, mut is_opened) = (source.open()?, false);
    for path in configs {
        let verdict = try_config(source, &backup, path).await;
        clear_bar();
        is_opened |= verdict.is_ok();
        let verdict = match verdict {
            Ok(values) => format!("opens all {values} values"),
            Err(error) => format!("failed: {}", error.to_string().replace('\n', " ")),
        };
        say(format_args!("{}: {verdict}", path.display().to_string().escape_debug()))?;
    }
    if is_opened { Ok(()) } else { Err("none of the configs was shown to open every value".into()) }
}

async fn try_config(source: &Source, backup: &Backup, path: &Path) -> Result<u64> {
    let registry = decrypting_registry(Config::load(path)?)?;
    let report = source.scan(backup)?.verify(&registry).await?;
    report.check_opens()?;
    let Summary { current, stale, .. } = report.summary();
    Ok(current + stale)
}

async fn reencrypt(source: &Source, config: &Path, out: &Path, force: bool) -> Result {
    let (config, backup) = (load_config(config)?, source.open()?);
    let (registry, options) = (registry(config).await?, RewriteOptions::new().force(force));
    let summary = source.scan(&backup)?.reencrypt(&registry, out, options).await?;
    clear_bar();
    print_summary(&summary)?;
    if source.is_narrowed()? {
        note("keys outside the prefixes that were read are copied as they are");
    }
    say(format_args!("\nWrote {out:?} at revision {}, with no history.", backup.revision()))
}
