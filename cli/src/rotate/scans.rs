//! The commands that go through the store once: census, verify and rewrite.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use k8s_enc::rotation::{Checkpoint, Progress, RewriteOptions, Scan, Scope, Store, Verdict};

use super::connection::Connection;
use super::servers::ServerFlags;
use crate::common::gates::{Failures, Gates, print_failures};
use crate::common::json::{self, join};
use crate::common::layout::LayoutFlags;
use crate::common::output::note;
use crate::common::progress::scan_with_bar;
use crate::common::report::{Output, note_warnings, print_census, print_summary, print_verification};
use crate::common::risks::ValueRisks;
use crate::common::{Result, load_config, loader, read_text};

#[derive(Args)]
pub(crate) struct Etcd {
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Work on at most this many values at once
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
}

#[derive(Args)]
pub(crate) struct Census {
    #[command(flatten)]
    etcd: Etcd,
    #[command(flatten)]
    gates: Gates,
    /// The config whose resources --deny-plaintext is for, besides Secrets
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    etcd: Etcd,
    /// The config that you mean to roll out
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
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
    gates: Gates,
    #[command(flatten)]
    failures: Failures,
    #[command(flatten)]
    risks: ValueRisks,
}

#[derive(Args)]
pub(crate) struct Rewrite {
    #[command(flatten)]
    etcd: Etcd,
    /// The config that every API server has loaded
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    servers: ServerFlags,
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
    risks: ValueRisks,
}

impl Etcd {
    pub(crate) fn scan<'a, S: Store>(
        &self,
        store: &'a S,
        on_progress: impl Fn(&Progress<'_>) + Send + Sync + 'a,
    ) -> Result<Scan<'a, S>> {
        let scan = scan_with_bar(store, on_progress).layout(self.layout.layout()?);
        Ok(match self.concurrency {
            Some(values) => scan.concurrency(values),
            None => scan,
        })
    }
}

pub(crate) async fn census(Census { etcd, gates, config }: &Census, output: &mut Output) -> Result {
    let config = config.as_deref().map(load_config).transpose()?;
    let census = etcd.scan(&etcd.connection.connect()?, |_| {})?.census().await?;
    let findings = gates.apply_to_store(&census, config.as_ref(), output)?;
    census.check()?;
    note_warnings(&census);
    output.print(&Ok(()), join(json::Census::new(&census), findings), || print_census(&census))
}

pub(crate) async fn verify(args: &Verify, output: &mut Output) -> Result {
    let (store, registry) = (args.etcd.connection.connect()?, loader().build(load_config(&args.config)?)?);
    let scan = args.failures.watch(args.etcd.scan(&store, |_| {})?.rate_limit(args.rate.unwrap_or(0)));
    let scan = scan.allow(args.risks.allowed());
    let report = scan.verify(&registry).await?;
    let census = if args.gates.are_set() { Some(scan.census().await?) } else { None };
    let findings = match &census {
        Some(census) => args.gates.apply_to_store(census, Some(registry.config()), output)?,
        None => None,
    };
    let failures = args.failures.take();
    let (failures, nothing_stale) = (failures.as_deref(), report.proof_with_nothing_stale().map(drop));
    let text = || print_verification(&report).and_then(|()| print_failures(failures));
    output.print(&nothing_stale, join(json::Verification::new(&report, failures), findings), text)?;
    if Verdict::of(&nothing_stale) == Verdict::Stale && !args.allow_stale {
        note("to check only that every value opens, add --allow-stale");
    }
    Ok(if args.allow_stale { report.proof().map(drop) } else { nothing_stale }?)
}

pub(crate) async fn rewrite(args: &Rewrite, output: &mut Output) -> Result {
    let options =
        RewriteOptions::new().dry_run(args.dry_run).force(args.force).rate_limit(args.rate.unwrap_or(0));
    let mut options = options.drain(Duration::from_secs(args.drain));
    let saved = || args.checkpoint.as_deref().filter(|path| path.exists());
    if let Some(path) = saved() {
        options = options.resume(Checkpoint::from_bytes(read_text(path)?.as_bytes())?);
    }
    let (store, config) = (args.etcd.connection.connect()?, load_config(&args.config)?);
    let save = |progress: &Progress<'_>| {
        if let Some((path, checkpoint)) = args.checkpoint.as_ref().zip(progress.checkpoint) {
            checkpoint.save(path).unwrap_or_else(note);
        }
    };
    let scan = args
        .etcd
        .scan(&store, save)?
        .scope(args.scope())
        .allow(args.servers.allowed())
        .allow(args.risks.allowed());
    let (registry, servers) = (loader().build(config)?, args.servers.servers()?);
    if servers.is_some() || !args.dry_run {
        scan.check_servers(&registry, servers.as_ref()).await?;
    }
    if servers.is_none() {
        for key in scan.census().await?.unused_write_keys(registry.config()) {
            note(format_args!(
                "warning: no stored value uses the write key {key} yet. An API server that has not loaded \
                 this config cannot read what is rewritten. Pass --metrics-cmd to have that checked first."
            ));
        }
    }

    let report = scan.rewrite(&registry, options).await?;
    output.print(&report.check(), json::Summary(report.summary()), || print_summary(report.summary()))?;
    report.check()?;
    if let Some(path) = saved() {
        fs::remove_file(path)?;
    }
    Ok(())
}

impl Rewrite {
    fn scope(&self) -> Scope {
        let mut scope = Scope::whole();
        if let Some(resources) = &self.resource {
            scope = scope.resources(resources);
        }
        if let Some(namespaces) = &self.namespace {
            scope = scope.namespaces(namespaces);
        }
        if let Some(clusters) = &self.cluster {
            scope = scope.clusters(clusters);
        }
        scope
    }
}
