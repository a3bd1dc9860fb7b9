//! A proxy in front of etcd that encrypts for an API server that has no encryption config.
//!
//! `docs/shim.md` says what it does with each call. Start reading at `values.rs`, which holds every
//! read and write of a value. The files that follow here each build on the ones before.

mod protobuf;
mod stream;

mod framing;
mod schema;
mod tls;

mod link;
mod listener;
mod metrics;
mod values;

mod cluster;

mod health;
mod shared;

mod replies;

mod call;

mod connection;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use k8s_enc::config::Reloader;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::{Event, Observer};
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::timeout;

use self::cluster::{Cluster, EtcdFlags};
use self::health::Health;
use self::listener::{ClientFlags, Listener};
use self::shared::Shared;
use crate::common::layout::with_directories;
use crate::common::output::log;
use crate::common::{Result, loader};

/// How long calls may go on after a signal. Kubernetes kills a container after 30 s.
const GRACE: Duration = Duration::from_secs(25);

/// Serves etcd's API, and encrypts and decrypts the values that pass
///
/// The exit status is 2 if a flag, a certificate, an endpoint or the config is refused, and 1 if it cannot listen. After SIGTERM it
/// is 0, or 1 if calls had to be cut off.
#[derive(Parser)]
#[command(after_help = example!("shim --config encryption.yaml --listen unix:///run/shim.sock --endpoints http://127.0.0.1:2379"))]
pub(crate) struct Shim {
    /// An EncryptionConfiguration, which is reloaded when it changes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The API server's --etcd-prefix
    #[arg(long, value_name = "PREFIX", default_value = "/registry")]
    etcd_prefix: String,
    /// This directory holds this resource, as in gadgets=gadgets.node.k8s.io; may be repeated
    #[arg(long, value_name = "DIRECTORY=RESOURCE")]
    directory: Vec<String>,
    /// How often to look at the config file
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    reload_interval: u64,
    /// Serve /livez, /readyz and /metrics here, over plain HTTP
    #[arg(long, value_name = "HOST:PORT")]
    health_listen: Option<String>,
    #[command(flatten, next_help_heading = "Towards clients")]
    clients: ClientFlags,
    #[command(flatten, next_help_heading = "Towards etcd")]
    etcd: EtcdFlags,
}

impl Shim {
    pub(crate) fn run(self) -> ExitCode {
        let Ok(runtime) = Runtime::new().inspect_err(|error| log(error)) else { return ExitCode::FAILURE };
        let status = runtime.block_on(self.start());
        // Dropping it would wait for a read of the config that hangs.
        runtime.shutdown_background();
        status
    }

    async fn start(self) -> ExitCode {
        let (error, status) = match self.prepare().await {
            Err(error) => (error, 2),
            Ok((shared, reloader, metrics)) => match self.serve(shared, reloader, metrics).await {
                Err(error) => (error, 1),
                Ok(()) => return ExitCode::SUCCESS,
            },
        };
        log(error);
        ExitCode::from(status)
    }

    /// Checks every flag, and reads every file that one names.
    async fn prepare(&self) -> Result<(Shared, Reloader, Option<PrometheusHandle>)> {
        let (cluster, acceptor) = (Cluster::new(&self.etcd, &self.etcd_prefix)?, self.clients.acceptor()?);
        self.clients.check(self.etcd.has_rights_of_its_own())?;
        let layout = with_directories(KubernetesLayout::new().root(&self.etcd_prefix), &self.directory)?;
        let (recorder, metrics) = self.health_listen.as_deref().map(metrics::install).transpose()?.unzip();
        let observer = move |event: &Event<'_>| {
            log_reloads(event);
            recorder.iter().for_each(|metrics| metrics.observe(event));
        };
        let reloader = loader()
            .observer(Arc::new(observer))
            .reload_interval(Duration::from_secs(self.reload_interval))
            .watch(&self.config)?;
        if cluster.has_a_choice() {
            cluster.check_members().await?;
        }
        let (by_key, is_on_a_socket) = (reloader.by_key(layout), self.clients.is_on_a_socket());
        Ok((Shared { cluster, acceptor, by_key, is_on_a_socket, url: None }, reloader, metrics))
    }

    async fn serve(&self, shared: Shared, reloader: Reloader, metrics: Option<PrometheusHandle>) -> Result {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        // Each connection holds a receiver, so this also tells when all have ended.
        let is_stopping = watch::Sender::new(false);
        let listener = Listener::bind("--listen", &self.clients.listen).await?;
        let shared = Arc::new(Shared { url: self.clients.url(&listener), ..shared });
        if let Some((address, metrics)) = self.health_listen.as_ref().zip(metrics) {
            let (cluster, reloader, is_stopping) =
                (shared.cluster.clone(), reloader.clone(), is_stopping.clone());
            let listener = Listener::bind("--health-listen", address).await?;
            log(format_args!("serving health and metrics on {listener}"));
            tokio::spawn(Health { cluster, reloader, metrics, is_stopping }.serve(listener));
        }
        if self.health_listen.is_some() || shared.cluster.has_a_choice() {
            shared.cluster.keep_probing();
        }
        log(format_args!("listening on {listener}"));

        // Polls the KMS plugins, and follows the file.
        let mut reloading = tokio::spawn(reloader.run());
        loop {
            tokio::select! {
                client = listener.accept() => {
                    tokio::spawn(connection::serve(client, shared.clone(), is_stopping.subscribe()));
                }
                Err(error) = &mut reloading => return Err(format!("the config is no longer followed: {error}").into()),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
        drop(listener);
        is_stopping.send_replace(true);
        log("stopping, once the calls under way have ended");
        let ended = timeout(GRACE, is_stopping.closed()).await;
        Ok(ended.map_err(|_| format!("cut off the connections that were still open after {GRACE:?}"))?)
    }
}

fn log_reloads(event: &Event<'_>) {
    match event {
        Event::ConfigLoaded { hash, warnings, .. } => {
            log(format_args!("loaded the config {hash}"));
            warnings.iter().for_each(|warning| log(format_args!("warning: {warning}")));
        }
        Event::Reloaded { error: Some(error), .. } => log(format_args!("kept the old config: {error}")),
        _ => {}
    }
}
