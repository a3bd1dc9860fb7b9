//! A proxy in front of etcd that encrypts for an API server that has no encryption config.
//!
//! `docs/servers.md` says what it does with each call. Start reading at `values.rs`, which holds every
//! read and write of a value. The files that follow here each build on the ones before.

mod framing;
mod protobuf;
mod schema;

mod values;

mod call;
mod connection;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use hyper::Uri;
use k8s_enc::Event;
use k8s_enc::config::{Loader, Reloader};
use k8s_enc::resource::KubernetesLayout;
use tokio::net::TcpListener;

use crate::common::output::log;

/// Serves etcd's API, and encrypts and decrypts the values that pass
///
/// It has no TLS and no authentication. The exit status is 2 if a flag or the config is refused, and 1 if it cannot listen.
#[derive(Parser)]
pub(crate) struct Shim {
    /// Where to serve. Whoever can connect reads every value in plaintext, so keep to loopback
    #[arg(long, value_name = "HOST:PORT")]
    listen: String,
    /// The etcd or kine that stores the values, as http://HOST:PORT
    #[arg(long, visible_alias = "endpoints", value_name = "URL", value_parser = host_and_port)]
    etcd: String,
    /// An EncryptionConfiguration, which is reloaded when it changes
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The API server's --etcd-prefix
    #[arg(long, value_name = "PREFIX", default_value = "/registry")]
    etcd_prefix: String,
    /// How often to look at the config file
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    reload_interval: u64,
}

fn host_and_port(url: &str) -> Result<String, &'static str> {
    const EXPECTED: &str = "expected http://HOST:PORT, since the shim has no TLS";
    let url: Uri = url.parse().map_err(|_| EXPECTED)?;
    match (url.scheme_str(), url.host(), url.port_u16(), url.path()) {
        (Some("http"), Some(host), Some(port), "/") => Ok(format!("{host}:{port}")),
        _ => Err(EXPECTED),
    }
}

impl Shim {
    pub(crate) fn run(self) -> ExitCode {
        serve(self)
    }
}

#[tokio::main]
async fn serve(cli: Shim) -> ExitCode {
    let reloader = match load(&cli) {
        Ok(reloader) => reloader,
        Err(error) => {
            log(error);
            return ExitCode::from(2);
        }
    };
    let listener = match listen(&cli.listen).await {
        Ok(listener) => listener,
        Err(error) => {
            log(format_args!("cannot listen on {}: {error}", cli.listen));
            return ExitCode::FAILURE;
        }
    };

    // Polls the KMS plugins, and follows the file.
    let reloading = tokio::spawn(reloader.run());
    tokio::spawn(async {
        let Err(error) = reloading.await;
        log(format_args!("the config is no longer followed: {error}"));
        std::process::exit(1);
    });
    let by_key = reloader.by_key(KubernetesLayout::new().root(&cli.etcd_prefix));
    loop {
        match listener.accept().await {
            Ok((client, _)) => _ = tokio::spawn(connection::serve(client, cli.etcd.clone(), by_key.clone())),
            Err(error) => {
                // The usual cause is a lack of file descriptors, which passes as clients leave.
                log(format_args!("cannot accept a connection: {error}"));
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

fn load(cli: &Shim) -> k8s_enc::Result<Reloader> {
    let reloader = Loader::new()
        .connector(k8s_enc::grpc::connect)
        .observer(Arc::new(log_reloads))
        .reload_interval(Duration::from_secs(cli.reload_interval))
        .watch(&cli.config)?;
    for warning in reloader.current().config().warnings() {
        log(format_args!("warning: {warning}"));
    }
    Ok(reloader)
}

fn log_reloads(event: &Event<'_>) {
    match event {
        Event::ConfigLoaded { hash, .. } => log(format_args!("loaded the config {hash}")),
        Event::Reloaded { error: Some(error), .. } => log(format_args!("kept the old config: {error}")),
        _ => {}
    }
}

async fn listen(address: &str) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address).await?;
    let address = listener.local_addr()?;
    if is_exposed(address) {
        log(format_args!(
            "warning: {address} is not a loopback address. The shim has no TLS and no \
             authentication, so whoever can reach it can read and change every value."
        ));
    }
    log(format_args!("listening on {address}"));
    Ok(listener)
}

fn is_exposed(address: SocketAddr) -> bool {
    !address.ip().to_canonical().is_loopback()
}
