//! The commands that go through the store once: census, verify and rewrite.

use std::fs;
use std::path::PathBuf;

use clap::Args;
use k8s_enc::rotation::{Checkpoint, Progress, RewriteOptions, Scan, Scope, Servers, Store};

use super::connection::Connection;
use crate::common::gates::{Failures, Gates, print_failures};
use crate::common::json::{self, join};
use crate::common::layout::LayoutFlags;
use crate::common::output::note;
use crate::common::progress::scan_with_bar;
use crate::common::report::{Output, note_warnings, print_census, print_summary, print_verification};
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
    /// Fail if any value is stale too. Use it before any key goes, in the file or in a KMS
    #[arg(long)]
    deny_stale: bool,
    /// Open at most this many values a second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    failures: Failures,
}

#[derive(Args)]
pub(crate) struct Rewrite {
    #[command(flatten)]
    etcd: Etcd,
    /// The config that every API server has loaded
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// A command that prints one API server's metrics, to check that it has loaded the config; give it
    /// once for each server
    #[arg(long, value_name = "CMD")]
    metrics_cmd: Vec<String>,
    /// Write nothing; succeed only if there is nothing to write
    #[arg(long)]
    dry_run: bool,
    /// Rewrite values that are not stale too
    #[arg(long)]
    force: bool,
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
    let report = scan.verify(&registry).await?;
    let census = if args.gates.are_set() { Some(scan.census().await?) } else { None };
    let findings = match &census {
        Some(census) => args.gates.apply_to_store(census, Some(registry.config()), output)?,
        None => None,
    };
    let failures = args.failures.apply(report.summary(), output);
    let (failures, nothing_stale) = (failures.as_deref(), report.proof_with_nothing_stale().map(drop));
    let text = || print_verification(&report).and_then(|()| print_failures(failures));
    output.print(&nothing_stale, join(json::Verification::new(&report, failures), findings), text)?;
    Ok(if args.deny_stale { nothing_stale } else { report.proof().map(drop) }?)
}

pub(crate) async fn rewrite(args: &Rewrite, output: &mut Output) -> Result {
    let mut options =
        RewriteOptions::new().dry_run(args.dry_run).force(args.force).rate_limit(args.rate.unwrap_or(0));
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
    let scan = args.etcd.scan(&store, save)?.scope(args.scope());
    if !args.metrics_cmd.is_empty() {
        Servers::new(&args.metrics_cmd)?.check_loaded(&config).await?;
    } else {
        for key in scan.census().await?.unused_write_keys(&config) {
            note(format_args!(
                "warning: no stored value uses the write key {key} yet. An API server that has not loaded \
                 this config cannot read what is rewritten. Pass --metrics-cmd to have that checked first."
            ));
        }
    }

    let report = scan.rewrite(&loader().build(config)?, options).await?;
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
