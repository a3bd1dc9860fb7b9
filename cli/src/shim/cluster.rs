//! etcd's members: connecting to one, knowing which of them answer, and keeping to one store.

use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use clap::Args;
use futures_util::future::join_all;
use k8s_enc::internal::Endpoint;
use tokio::sync::watch;
use tokio::time::sleep;
use tonic::Status;

use super::link::Link;
use super::schema::Header;
use super::stream::{Failure, cause_of};
use super::tls;
use crate::common::Result;
use crate::common::output::log;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Each kine on one database learns of the others' writes within a second.
const MAX_LAG: Duration = Duration::from_secs(3);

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

impl EtcdFlags {
    /// Whether etcd gives the shim what it would not give to any user of this machine.
    pub(crate) fn has_rights_of_its_own(&self) -> bool {
        self.cert.is_some()
            || self.etcd.iter().any(|url| url.starts_with("unix://") || url.starts_with("unixs://"))
    }
}

pub(crate) struct Cluster {
    endpoints: Vec<Endpoint>,
    /// The first that a member has told.
    id: OnceLock<u64>,
    /// For each member, the result of its latest probe.
    probes: watch::Sender<Vec<Probe>>,
    connections: AtomicUsize,
    probed_key: String,
}

/// A fault is the rest of a sentence about the member.
#[derive(Clone)]
enum Probe {
    /// It is at this revision, or has not said.
    Answers(u64),
    Silent(String),
    /// It is not of this store, and gets no client.
    Foreign(String),
}

impl Probe {
    fn fault(&self) -> Option<&str> {
        match self {
            Self::Answers(_) => None,
            Self::Silent(fault) | Self::Foreign(fault) => Some(fault),
        }
    }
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
        let probes = watch::Sender::new(vec![Probe::Silent("has not answered yet".into()); endpoints.len()]);
        let probed_key = format!("{}/health", etcd_prefix.trim_end_matches('/'));
        Ok(Arc::new(Self {
            endpoints,
            id: OnceLock::new(),
            probes,
            probed_key,
            connections: AtomicUsize::new(0),
        }))
    }

    pub(crate) fn has_a_choice(&self) -> bool {
        self.endpoints.len() > 1
    }

    /// Fails if the members that answer now are not of one store. Any other has to show that when it is first used.
    pub(crate) async fn check_members(&self) -> Result {
        // The first round finds the latest revision, and the second holds each member against it.
        for _ in 0..2 {
            let probe = async |member| self.probe(member, &mut None, self.latest_revision()).await;
            self.probes.send_replace(join_all((0..self.endpoints.len()).map(probe)).await);
        }
        for (probe, endpoint) in self.probes.borrow().iter().zip(&self.endpoints) {
            if let Probe::Foreign(fault) = probe {
                return Err(format!("--endpoints: {endpoint} {fault}").into());
            }
        }
        Ok(())
    }

    /// The error is the rest of a sentence about the member that sent `header`.
    pub(crate) fn check(&self, Header { cluster_id, .. }: Header) -> Result<(), String> {
        match *self.id.get_or_init(|| cluster_id) {
            ours if ours == cluster_id => Ok(()),
            ours => Err(format!(
                "is of another cluster, {cluster_id:x}, than the first that answered, {ours:x}; if etcd has been \
                 restored, restart the shim"
            )),
        }
    }

    /// Connects to the members in turn, and to those that do not answer only if no other takes the connection.
    pub(crate) async fn connect(&self) -> Option<(usize, Link)> {
        let mut members = Vec::from_iter(0..self.endpoints.len());
        members.rotate_left(self.connections.fetch_add(1, Relaxed) % self.endpoints.len());
        let probes = self.probes.borrow().clone();
        members.retain(|&member| !matches!(probes[member], Probe::Foreign(_)));
        members.sort_by_key(|&member| probes[member].fault().is_some());
        for member in members {
            match self.connect_to(member).await {
                Ok(link) => return Some((member, link)),
                Err(failure) => self.log_lost(member, &failure),
            }
        }
        None
    }

    /// A reply would show another cluster only once that had been written to.
    async fn connect_to(&self, member: usize) -> Result<Link, Failure> {
        let mut link = Link::open(&self.endpoints[member]).await?;
        // There is nothing to hold against a first member, or against kine.
        if self.id.get().is_some_and(|&id| id != 0) {
            let header = link.header().await.map_err(|status| describe(&status))?;
            header.map_or(Ok(()), |header| self.check(header)).map_err(|why| format!("it {why}"))?;
        }
        Ok(link)
    }

    pub(crate) fn log_lost(&self, member: usize, failure: &Failure) {
        log(format_args!("no connection to {}: {}", self.endpoints[member], self.explain(member, failure)));
    }

    fn explain(&self, member: usize, failure: &Failure) -> String {
        match self.endpoints[member].likely_cause().filter(|_| self.id.get().is_none()) {
            Some(likely) => format!("{}; {likely}", cause_of(failure)),
            None => cause_of(failure),
        }
    }

    /// Waits until `member` is found to be foreign, or does not answer while another does. Such a member may well keep its
    /// connections open.
    pub(crate) async fn has_better_than(&self, member: usize) {
        let is_worse = |probes: &Vec<Probe>| match &probes[member] {
            Probe::Answers(_) => false,
            Probe::Silent(_) => probes.iter().any(|probe| probe.fault().is_none()),
            Probe::Foreign(_) => true,
        };
        _ = self.probes.subscribe().wait_for(is_worse).await;
    }

    /// Fails unless a member has answered its latest probe.
    pub(crate) fn check_health(&self) -> Result<(), String> {
        let probes = self.probes.borrow();
        let faults = probes
            .iter()
            .zip(&self.endpoints)
            .map(|(probe, endpoint)| Some(format!("{endpoint} {}", probe.fault()?)));
        faults.collect::<Option<Vec<_>>>().map_or(Ok(()), |faults| Err(faults.join("\n")))
    }

    pub(crate) fn keep_probing(self: &Arc<Self>) {
        for member in 0..self.endpoints.len() {
            tokio::spawn(self.clone().keep_probing_one(member));
        }
    }

    async fn keep_probing_one(self: Arc<Self>, member: usize) {
        let (mut link, mut wanted, mut logged) = (None, 0, None);
        loop {
            // A copy stays one when the real members stop answering.
            let was_foreign = matches!(self.probes.borrow()[member], Probe::Foreign(_));
            wanted = self.latest_revision().max(if was_foreign { wanted } else { 0 });
            let probe = match self.probe(member, &mut link, wanted).await {
                Probe::Silent(fault) if was_foreign => Probe::Foreign(fault),
                probe => probe,
            };
            let has_changed = logged.replace(discriminant(&probe)) != Some(discriminant(&probe));
            if has_changed {
                log(format_args!("{} {}", self.endpoints[member], probe.fault().unwrap_or("answers")));
            }
            self.probes.send_if_modified(|probes| {
                probes[member] = probe;
                has_changed
            });
            sleep(PROBE_INTERVAL).await;
        }
    }

    fn latest_revision(&self) -> u64 {
        let revision = |probe: &Probe| if let Probe::Answers(revision) = probe { *revision } else { 0 };
        self.probes.borrow().iter().map(revision).max().filter(|_| self.has_a_choice()).unwrap_or(0)
    }

    /// A restored copy may have the cluster's ID, and kine has none. But only a member soon has the revision that is `wanted`.
    async fn probe(&self, member: usize, link: &mut Option<Link>, wanted: u64) -> Probe {
        let start = Instant::now();
        loop {
            let header = match self.read(member, link).await {
                Ok(Some(header)) => header,
                Ok(None) => return Probe::Answers(0),
                Err(failure) => {
                    return Probe::Silent(format!("does not answer: {}", self.explain(member, &failure)));
                }
            };
            match (self.check(header), header.revision) {
                (Err(why), _) => return Probe::Foreign(why),
                (_, revision) if revision >= wanted => return Probe::Answers(revision),
                (_, revision) if start.elapsed() > MAX_LAG => {
                    return Probe::Foreign(format!(
                        "stays at revision {revision}, and an endpoint has told of {wanted}, so one is a copy or another store"
                    ));
                }
                _ => sleep(MAX_LAG / 10).await,
            }
        }
    }

    /// `kept` is the connection from the last time, if that went well.
    async fn read(&self, member: usize, kept: &mut Option<Link>) -> Result<Option<Header>, Failure> {
        let mut link = match kept.take() {
            Some(link) => link,
            None => Link::open(&self.endpoints[member]).await?,
        };
        let header = link.read(&self.probed_key).await.map_err(|status| describe(&status))?;
        *kept = Some(link);
        Ok(header)
    }
}

fn describe(status: &Status) -> String {
    format!("{:?}: {}", status.code(), status.message())
}
