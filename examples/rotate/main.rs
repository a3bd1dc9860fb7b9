//! Key rotation from the command line.
//!
//!     cargo run --release --example rotate
//!     cargo run --release --features etcd,grpc --example rotate -- verify --etcd URL --config FILE

mod connection;

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, iter};

use clap::{Args, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use k8s_enc::config::{Config, Loader, ProviderConfig, Registry, Rule};
use k8s_enc::rotation::{
    Cancel, Census, Checkpoint, KcpLayout, KubernetesLayout, MemoryStore, Operator, Plan, Progress,
    RewriteOptions, Scan, Scope, Store, Summary,
};
use k8s_enc::{Context, Key, Secret};

use self::connection::Connection;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Counts, rewrites and verifies the encrypted values in etcd. With no command, rotates 10,000
/// Secrets in memory. The exit status is 0 only if the job is complete.
#[derive(Parser)]
#[command(name = "rotate")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Count values by resource, provider and key. Needs no config
    Census {
        #[command(flatten)]
        etcd: Etcd,
    },
    /// Rewrite every stale value
    Rewrite(Rewrite),
    /// Check that every value opens under a config
    Verify {
        #[command(flatten)]
        etcd: Etcd,
        /// The config that you mean to roll out
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
}

#[derive(Args)]
struct Etcd {
    #[command(flatten)]
    connection: Connection,
    /// The API server's --etcd-prefix
    #[arg(long, value_name = "PREFIX", default_value = "/registry")]
    etcd_prefix: String,
    /// The keys are laid out by kcp
    #[arg(long)]
    kcp: bool,
}

#[derive(Args)]
struct Rewrite {
    #[command(flatten)]
    etcd: Etcd,
    /// The config that every API server has loaded
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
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

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Cli::parse().command {
        None => demo().await,
        Some(Command::Census { etcd }) => census(&etcd).await,
        Some(Command::Rewrite(args)) => rewrite(&args).await,
        Some(Command::Verify { etcd, config }) => verify(&etcd, &config).await,
    };
    result.map_or_else(
        |error| {
            eprintln!("rotate: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn census(etcd: &Etcd) -> Result {
    let census = etcd.scan(&etcd.connection.connect()?, |_| {}).census().await?;
    if census.rows.is_empty() {
        return Err("the scan saw no keys; check the endpoint".into());
    }
    print_census(&census)
}

async fn verify(etcd: &Etcd, config: &Path) -> Result {
    let report = etcd.scan(&etcd.connection.connect()?, |_| {}).verify(&load(config)?).await?;
    print_summary(report.summary())?;
    let proof = report.proof()?;
    println!("\nAt revision {}, every value opens under {}.", proof.revision(), proof.config_hash());
    if proof.stale() > 0 {
        println!(
            "{} are stale: rewrite them before you retire any key, in the file or in a KMS.",
            proof.stale()
        );
    }
    Ok(())
}

async fn rewrite(args: &Rewrite) -> Result {
    let mut options =
        RewriteOptions::new().dry_run(args.dry_run).force(args.force).rate_limit(args.rate.unwrap_or(0));
    let saved = || args.checkpoint.as_deref().filter(|path| path.exists());
    if let Some(path) = saved() {
        options = options.resume(Checkpoint::from_bytes(&read(path)?)?);
    }
    let save = |progress: &Progress<'_>| {
        if let Some((path, checkpoint)) = args.checkpoint.as_ref().zip(progress.checkpoint) {
            let mut draft = path.clone().into_os_string();
            draft.push(".draft");
            if let Err(error) =
                fs::write(&draft, checkpoint.to_bytes()).and_then(|()| fs::rename(draft, path))
            {
                eprintln!("rotate: cannot save the checkpoint {path:?}: {error}");
            }
        }
    };
    let scope = args.resource.iter().fold(Scope::whole(), Scope::resources);
    let scope = args.namespace.iter().fold(scope, Scope::namespaces);
    let scope = args.cluster.iter().fold(scope, Scope::clusters);

    let (store, registry) = (args.etcd.connection.connect()?, load(&args.config)?);
    let report = args.etcd.scan(&store, save).scope(scope).rewrite(&registry, options).await?;
    print_summary(report.summary())?;
    report.check()?;
    Ok(saved().map_or(Ok(()), fs::remove_file)?)
}

impl Etcd {
    fn scan<'a, S: Store>(
        &self,
        store: &'a S,
        on_progress: impl Fn(&Progress<'_>) + Send + Sync + 'a,
    ) -> Scan<'a, S> {
        match scan_with_bar(store, on_progress) {
            scan if self.kcp => scan.layout(KcpLayout::new().root(&self.etcd_prefix)),
            scan => scan.layout(KubernetesLayout::new().root(&self.etcd_prefix)),
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?)
}

fn load(path: &Path) -> Result<Registry> {
    let config = Config::load(path)?;
    for warning in config.warnings() {
        eprintln!("rotate: warning: {warning}");
    }
    let loader = Loader::new();
    #[cfg(feature = "grpc")]
    let loader = loader.connector(k8s_enc::grpc::connect);
    Ok(loader.build(config)?)
}

/// A scan that draws a bar on a terminal, lists each problem, and stops cleanly on Ctrl-C.
fn scan_with_bar<'a, S: Store>(
    store: &'a S,
    on_progress: impl Fn(&Progress<'_>) + Send + Sync + 'a,
) -> Scan<'a, S> {
    let style =
        ProgressStyle::with_template("{bar:40} {human_pos}/{human_len} keys, {eta} left").expect("valid");
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let (above_bar, cancel) = (bar.clone(), Cancel::new());
    let interrupt = cancel.clone();
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            if interrupt.is_cancelled() {
                std::process::exit(130);
            }
            interrupt.cancel();
        }
    });
    Scan::new(store)
        .cancel_on(cancel)
        .on_problem(move |problem| above_bar.suspend(|| eprintln!("rotate: {problem}")))
        .on_progress(move |progress| {
            bar.set_length(progress.total.unwrap_or(progress.scanned));
            bar.set_position(progress.scanned);
            on_progress(progress);
        })
}

fn print_census(census: &Census) -> Result {
    let text = |text: &Option<String>| text.as_deref().unwrap_or("-").escape_debug().to_string();
    let rows = census.rows.iter().map(|row| {
        let provider =
            row.version.iter().fold(row.provider.clone(), |provider, version| provider + " " + version);
        let (resource, provider) = (text(&Some(row.resource.clone())), text(&Some(provider)));
        [
            resource,
            provider,
            text(&row.name),
            text(&row.kms_key_id),
            row.values.to_string(),
            row.bytes.to_string(),
        ]
    });
    print_table(["RESOURCE", "PROVIDER", "KEY NAME", "KMS KEY ID", "VALUES", "BYTES"], 4, rows)
}

fn print_summary(summary: &Summary) -> Result {
    for key in &summary.unmapped_keys {
        eprintln!("rotate: \"{}\" belongs to no known resource, and was left alone", key.escape_ascii());
    }
    let rows = [
        ("current", summary.current),
        ("stale", summary.stale),
        ("rewritten", summary.rewritten),
        ("deleted meanwhile", summary.deleted),
        ("never encrypted", summary.internal),
        ("unmapped", summary.unmapped),
        ("failed", summary.failed),
    ];
    print_table(["OUTCOME", "VALUES"], 1, rows.map(|(outcome, count)| [outcome.into(), count.to_string()]))
}

/// The first `texts` columns are aligned left, and the rest right.
fn print_table<const N: usize>(
    head: [&str; N],
    texts: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result {
    let rows: Vec<_> = iter::once(head.map(String::from)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    for row in &rows {
        let cells = row.iter().zip(widths).enumerate().map(|(i, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if i < texts { format!("{cell}{padding}") } else { padding + cell }
        });
        writeln!(io::stdout(), "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

async fn demo() -> Result {
    let old = ProviderConfig::AesCbc(vec![Key::new("key1", Secret::generate()?)]);
    let current = Config::new([Rule::new(["secrets"], [old])])?;
    let (store, chain) = (MemoryStore::new(), Registry::new(current.clone())?.chain("secrets"));
    for i in 0..10_000 {
        let (key, object) =
            (format!("/registry/secrets/demo/s{i}"), format!(r#"{{"kind":"Secret","name":"s{i}"}}"#));
        store.put(key.clone(), chain.transform_to_storage(object.as_bytes(), &Context::new(&key)).await?);
    }
    print_census(&Scan::new(&store).census().await?)?;

    let mut plan = Plan::new_key(&current, "key2")?;
    let early = Scan::new(&store).verify(&Registry::new(plan.target().clone())?).await?;
    println!("\nDropping key1 now would lose {} values.\n", early.summary().failed);

    let mut server = PretendServer { loaded: current, stages: Vec::new() };
    plan.run(&scan_with_bar(&store, |_| {}), &Loader::new(), RewriteOptions::new(), &mut server).await?;
    print_table(["STAGE", "CONFIG ON THE SERVERS"], 2, server.stages)?;
    println!();
    print_census(&Scan::new(&store).census().await?)
}

/// One API server that loads a file the moment it is given it.
struct PretendServer {
    loaded: Config,
    stages: Vec<[String; 2]>,
}

impl Operator for PretendServer {
    /// A real operator stores `plan.to_bytes()`. This store does not outlive the process either.
    async fn save(&mut self, plan: &Plan) -> k8s_enc::Result<()> {
        if plan.checkpoint().is_none() {
            self.stages.push([plan.stage().to_string(), plan.config().hash().into()]);
        }
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> k8s_enc::Result<()> {
        self.loaded = config.clone();
        Ok(())
    }

    async fn loaded_hashes(&mut self) -> k8s_enc::Result<Vec<String>> {
        Ok(vec![self.loaded.hash().into()])
    }

    async fn snapshot(&mut self) -> k8s_enc::Result<()> {
        Ok(())
    }
}
