//! The commands that go through the store once: census, verify and rewrite.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use k8s_enc::rotation::{Checkpoint, Progress, RewriteOptions, Scope, Verdict};

use super::servers::ServerFlags;
use crate::cluster::StoreFlags;
use crate::common::gates::{Failures, Gates, print_failures};
use crate::common::json::{self, join};
use crate::common::output::{counted, note, say, warn};
use crate::common::report::{Output, note_warnings, print_census, print_summary};
use crate::common::risks::ValueRisks;
use crate::common::{Result, loader, read_text};

#[derive(Args)]
pub(crate) struct Census {
    /// The config whose resources --deny-plaintext is for, besides Secrets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    gates: Gates,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// The config that you mean to roll out
    #[arg(long, value_name = "FILE", required_unless_present = "manifest")]
    config: Option<PathBuf>,
    /// Succeed if every value opens, although some are stale or in plaintext. No key may go then
    #[arg(long)]
    allow_stale: bool,
    /// Fail if any value is stale. That is the default
    #[arg(long, conflicts_with = "allow_stale")]
    deny_stale: bool,
    /// Open at most this many values a second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    failures: Failures,
    #[command(flatten)]
    risks: ValueRisks,
}

#[derive(Args)]
pub(crate) struct Rewrite {
    /// The config that every API server has loaded
    #[arg(long, value_name = "FILE", required_unless_present = "manifest")]
    config: Option<PathBuf>,
    /// Write nothing; succeed only if there is nothing to write
    #[arg(long)]
    dry_run: bool,
    /// Rewrite values that are not stale too
    #[arg(long)]
    force: bool,
    /// With --force and a KMS v1, first let writes under its old key land for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 45, requires = "force")]
    drain: u64,
    /// At most this many writes a second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Keep progress in this file, and resume from it; it is removed when the job is complete
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    checkpoint: Option<PathBuf>,
    /// Only this resource; may be repeated
    #[arg(long, value_name = "NAME")]
    resource: Option<Vec<String>>,
    /// Only this namespace; may be repeated
    #[arg(long, value_name = "NAME")]
    namespace: Option<Vec<String>>,
    /// Only this kcp logical cluster; may be repeated
    #[arg(long, value_name = "NAME", requires = "kcp")]
    cluster: Option<Vec<String>>,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    servers: ServerFlags,
    #[command(flatten)]
    risks: ValueRisks,
}

pub(crate) async fn census(Census { store, gates, config }: &Census, output: &mut Output) -> Result {
    let cluster = store.connect()?;
    let config = cluster.config_if_any(config.as_deref(), output)?;
    let census = cluster.scan(|_| {}).census().await?;
    let findings = gates.apply_to_store(&census, config.as_ref(), output);
    census.check()?;
    note_warnings(&census);
    output.print(&Ok(()), join(json::Census::new(&census), findings), || print_census(&census))
}

pub(crate) async fn verify(args: &Verify, output: &mut Output) -> Result {
    let cluster = args.store.connect()?;
    let registry = loader().build(cluster.config(args.config.as_deref(), output)?)?;
    cluster
        .pod
        .iter()
        .try_for_each(|pod| pod.check_one_store(|resource| registry.config().has_key_for(resource)))?;
    let scan = args
        .failures
        .watch(cluster.scan(|_| {}).rate_limit(args.rate.unwrap_or(0)))
        .allow(args.risks.allowed());
    let report = scan.verify(&registry).await?;
    let census = if args.gates.are_set() { Some(scan.census().await?) } else { None };
    let findings =
        census.as_ref().and_then(|census| args.gates.apply_to_store(census, Some(registry.config()), output));
    let failures = args.failures.take();
    let (failures, nothing_stale) = (failures.as_deref(), report.proof_with_nothing_stale().map(drop));
    let ending = if args.allow_stale { report.proof().map(drop) } else { nothing_stale.clone() };
    output.lead(&ending, report.proof().map(|proof| proof.to_string()).unwrap_or_default())?;
    if Verdict::of(&nothing_stale) == Verdict::Stale {
        note(match args.allow_stale {
            true => "rewrite what is stale before you retire any key, in the file or in a KMS",
            false => "to check only that every value opens, add --allow-stale",
        });
    }
    let text = || {
        if ending.is_ok() && report.summary().unmapped > 0 {
            say(
                "That leaves out the unencrypted values among the unmapped ones, which may be another server's.",
            )?;
        }
        print_summary(report.summary()).and_then(|()| print_failures(failures))
    };
    output.print(&nothing_stale, join(json::Verification::new(&report, failures), findings), text)?;
    Ok(ending?)
}

pub(crate) async fn rewrite(args: &Rewrite, output: &mut Output) -> Result {
    let options =
        RewriteOptions::new().dry_run(args.dry_run).force(args.force).rate_limit(args.rate.unwrap_or(0));
    let mut options = options.drain(Duration::from_secs(args.drain));
    let saved = || args.checkpoint.as_deref().filter(|path| path.exists());
    if let Some(path) = saved() {
        options = options.resume(Checkpoint::from_bytes(read_text(path)?.as_bytes())?);
    }
    let cluster = args.store.connect()?;
    let registry = loader().build(cluster.config(args.config.as_deref(), output)?)?;
    let save = |progress: &Progress<'_>| {
        if let Some((path, checkpoint)) = args.checkpoint.as_ref().zip(progress.checkpoint) {
            checkpoint.save(path).unwrap_or_else(note);
        }
    };
    let scan =
        cluster.scan(save).scope(args.scope()).allow(args.servers.allowed()).allow(args.risks.allowed());
    let servers = args.servers.servers(&args.servers.find().await?, true)?;
    if servers.is_some() || !args.dry_run {
        scan.check_servers(&registry, servers.as_ref()).await?;
    }
    if servers.is_none() {
        for key in scan.census().await?.unused_write_keys(registry.config()) {
            warn(format_args!(
                "no stored value uses the write key {key} yet. An API server that has not loaded this config cannot \
                 read what is rewritten. Give --kubeconfig or --metrics-cmd to have that checked first."
            ));
        }
    }

    let report = scan.rewrite(&registry, options).await?;
    let summary = report.summary();
    let success = match args.dry_run {
        true => "No value would be rewritten.".into(),
        false => {
            format!("Rewrote {}, and none is left.", counted(summary.rewritten + summary.caught_up, "value"))
        }
    };
    output.lead(&report.check(), success)?;
    output.print(&report.check(), json::Summary(summary), || print_summary(summary))?;
    report.check()?;
    if let Some(path) = saved() {
        fs::remove_file(path)?;
    }
    Ok(())
}

impl Rewrite {
    fn scope(&self) -> Scope {
        let scope = self.resource.iter().fold(Scope::whole(), Scope::resources);
        self.cluster.iter().fold(self.namespace.iter().fold(scope, Scope::namespaces), Scope::clusters)
    }
}
