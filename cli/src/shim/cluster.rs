//! etcd's members: connecting to one, and knowing which of them answer.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use clap::Args;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use k8s_enc::internal::{Dial, Endpoint, to_error};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tonic::{Code, Request};

use super::call::RequestBody;
use super::framing::{CALL_WINDOW, CONNECTION_WINDOW, PING_INTERVAL};
use super::stream::{Failure, cause_of};
use super::tls;
use crate::common::Result;
use crate::common::output::log;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PROBE_REPLY_LEN: usize = 16 << 20;
const RANGE: &str = "/etcdserverpb.KV/Range";

/// They have the names of etcdctl's.
#[derive(Args)]
pub(crate) struct EtcdFlags {
    /// The members of one etcd, or a kine, separated by commas: http://HOST:PORT, https://HOST:PORT or unix://PATH
    #[arg(
        long = "endpoints",
        visible_alias = "etcd",
        value_name = "URL",
        required = true,
        value_delimiter = ','
    )]
    etcd: Vec<String>,
    /// The CA that signed etcd's certificate
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// The shim's client certificate
    #[arg(long, value_name = "FILE", requires_all = ["key", "cacert"])]
    cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

pub(crate) struct Cluster {
    endpoints: Vec<Endpoint>,
    /// For each member, the result of its latest probe, if it has had one.
    probes: watch::Sender<Vec<Option<Probe>>>,
    connections: AtomicUsize,
    /// The key that a probe reads, which only a member that has a quorum can do.
    probed_key: String,
}

type Probe = Result<(), String>;

/// A connection to one member.
pub(crate) struct Link {
    pub(crate) member: usize,
    pub(crate) calls: SendRequest<RequestBody>,
    /// Ends with the connection.
    pub(crate) task: JoinHandle<hyper::Result<()>>,
}

impl Cluster {
    pub(crate) fn new(flags: &EtcdFlags, etcd_prefix: &str) -> Result<Arc<Self>> {
        if flags.cacert.is_none() && flags.etcd.iter().any(|url| url.starts_with("https://")) {
            return Err("https needs --cacert".into());
        }
        let identity = flags.cert.as_deref().zip(flags.key.as_deref());
        let identity = identity.map(|(certificate, key)| [("--cert", certificate), ("--key", key)]);
        let tls =
            flags.cacert.as_deref().map(|ca| tls::towards_etcd(("--cacert", ca), identity)).transpose()?;
        let parse = |(url, number): (&String, usize)| {
            Endpoint::parse(url, tls.as_ref()).map_err(|why| format!("--endpoints: endpoint {number}: {why}"))
        };
        let endpoints = flags.etcd.iter().zip(1..).map(parse).collect::<Result<Vec<_>, _>>()?;
        let probes = watch::Sender::new(vec![None; endpoints.len()]);
        let probed_key = format!("{}/health", etcd_prefix.trim_end_matches('/'));
        Ok(Arc::new(Self { endpoints, probes, probed_key, connections: AtomicUsize::new(0) }))
    }

    pub(crate) fn has_a_choice(&self) -> bool {
        self.endpoints.len() > 1
    }

    /// Connects to the members in turn, and to those that do not answer only if no other takes the connection.
    pub(crate) async fn connect(&self) -> Option<Link> {
        let mut members = Vec::from_iter(0..self.endpoints.len());
        members.rotate_left(self.connections.fetch_add(1, Relaxed) % self.endpoints.len());
        let probes = self.probes.borrow().clone();
        members.sort_by_key(|&member| probes[member] != Some(Ok(())));
        for member in members {
            match self.connect_to(member).await {
                Ok(link) => return Some(link),
                Err(failure) => self.log_lost(member, &failure),
            }
        }
        None
    }

    pub(crate) fn log_lost(&self, member: usize, failure: &Failure) {
        log(format_args!("no connection to {}: {}", self.endpoints[member], cause_of(failure)));
    }

    /// Waits until `member` does not answer while another does. Such a member may well keep its connections open.
    pub(crate) async fn has_better_than(&self, member: usize) {
        let is_worse =
            |probes: &Vec<_>| matches!(probes[member], Some(Err(_))) && probes.contains(&Some(Ok(())));
        _ = self.probes.subscribe().wait_for(is_worse).await;
    }

    /// Fails unless a member has answered its latest probe.
    pub(crate) fn check_health(&self) -> Probe {
        let probes = self.probes.borrow();
        let faults = probes.iter().zip(&self.endpoints).map(|(probe, endpoint)| match probe {
            Some(probe) => probe.clone().err(),
            None => Some(format!("{endpoint} has not answered yet")),
        });
        faults.collect::<Option<Vec<_>>>().map_or(Ok(()), |faults| Err(faults.join("\n")))
    }

    pub(crate) fn keep_probing(self: &Arc<Self>) {
        for member in 0..self.endpoints.len() {
            tokio::spawn(self.clone().keep_probing_one(member));
        }
    }

    async fn keep_probing_one(self: Arc<Self>, member: usize) {
        let endpoint = &self.endpoints[member];
        let connection = endpoint.connection();
        loop {
            // prost encodes a string as field 1, which is a Range's key.
            let range = Request::new(self.probed_key.clone());
            let reply = connection.exchange::<_, ()>(RANGE, range, PROBE_TIMEOUT, MAX_PROBE_REPLY_LEN).await;
            let probe = match reply {
                // That code is how an etcd with users asks for a token, which clients bring themselves.
                Err(status) if status.code() != Code::InvalidArgument => {
                    Err(format!("{endpoint} does not answer: {}", to_error(&status)))
                }
                _ => Ok(()),
            };
            self.probes.send_if_modified(|probes| {
                let has_changed = probes[member].as_ref().map(Probe::is_ok) != Some(probe.is_ok());
                match &probe {
                    Ok(()) if has_changed => log(format_args!("{endpoint} answers")),
                    Err(fault) if has_changed => log(fault),
                    _ => {}
                }
                probes[member] = Some(probe);
                has_changed
            });
            sleep(PROBE_INTERVAL).await;
        }
    }

    async fn connect_to(&self, member: usize) -> Result<Link, Failure> {
        let stream = timeout(CONNECT_TIMEOUT, self.endpoints[member].dial()).await??;
        let (calls, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .initial_stream_window_size(CALL_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Link { member, calls, task: tokio::spawn(connection) })
    }
}
