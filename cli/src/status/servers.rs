//! What the API servers tell.

use futures_util::future::join_all;
use k8s_enc::config::Config;
use k8s_enc::rotation::{ServerState, Verdict};
use serde::Serialize;

use super::Problem;
use crate::cluster::Cluster;
use crate::cluster::api::{ApiServer, Page};
use crate::cluster::lists::count_live_hosts;
use crate::cluster::servers::NAME_EACH;
use crate::common::Result;
use crate::common::output::{counted, say, shorten_hashes};
use crate::common::table::print_table;

#[derive(Serialize)]
pub(super) struct Server {
    url: String,
    config_hash: Option<String>,
    /// Why it could not be asked, or is not ready.
    trouble: Option<String>,
}

impl Server {
    pub(super) async fn ask(servers: &[ApiServer]) -> Vec<Self> {
        let ask = async |server: &ApiServer| {
            let (metrics, readiness) = (server.page("/metrics"), server.page("/readyz"));
            let (metrics, readiness) =
                (metrics.await.and_then(Page::if_ok), readiness.await.and_then(Page::if_ok));
            let state = metrics.as_ref().ok().and_then(|metrics| ServerState::from_metrics(metrics).ok());
            let config_hash = state.and_then(|state| state.config_hash().map(String::from));
            let trouble = metrics.and(readiness).err().map(|error| error.to_string());
            Self { url: server.url.clone(), config_hash, trouble }
        };
        join_all(servers.iter().map(ask)).await
    }
}

/// Without a config, the servers are held against the first.
pub(super) fn disagreements(servers: &[Server], config: Option<&Config>) -> Vec<Problem> {
    let wanted = config.map(Config::hash).or(servers.first().and_then(|first| first.config_hash.as_deref()));
    let problem = |Server { url, config_hash, trouble }: &Server| match (config_hash.as_deref(), trouble) {
        (Some(hash), _) if Some(hash) != wanted => {
            let wanted = wanted.unwrap_or("none, as the first has");
            Some(Problem::new(Verdict::Outdated, format!("{url} has the config {hash}, and not {wanted}")))
        }
        (_, Some(trouble)) => {
            Some(Problem::new(Verdict::Unreachable, format!("{url} is not ready: {trouble}")))
        }
        (None, None) => Some(Problem::new(
            Verdict::Outdated,
            format!("{url} has no config, or is older than Kubernetes 1.34"),
        )),
        _ => None,
    };
    servers.iter().filter_map(problem).collect()
}

/// Fails if what was found may not be all that there is, or not the servers' own.
pub(super) async fn check_store(
    cluster: &Cluster,
    servers: &[ApiServer],
    at_stake: impl Fn(&str) -> bool,
) -> Result<(), Problem> {
    let Some(first) = servers.first() else { return Ok(()) };
    let alive = count_live_hosts(first).await.map_err(|error| Problem::of(&error))?;
    if alive > servers.len() {
        let why =
            format!("{alive} API servers are alive, and only {} could be found; {NAME_EACH}", servers.len());
        return Err(Problem::new(Verdict::Incomplete, why));
    }
    let lists = cluster.check_lists(servers, at_stake).await;
    let refused = |error| {
        Problem::new(
            Verdict::Incomplete,
            format!("{error}; if you know better, add --allow-unconfirmed-store"),
        )
    };
    lists.and(cluster.check_leases(first).await).map_err(refused)
}

/// For when there is no problem.
pub(super) fn verdict(servers: &[Server], config: Option<&Config>) -> String {
    let which = if config.is_some() { "this" } else { "the same" };
    match servers.len() {
        0 => "No API server was asked, for lack of --kubeconfig.".into(),
        1 => format!("The API server has {} config.", if config.is_some() { "this" } else { "a" }),
        count => format!("All {} have {which} config.", counted(count as u64, "API server")),
    }
}

pub(super) fn print(servers: &[Server]) -> Result {
    if servers.is_empty() {
        return Ok(());
    }
    let row = |Server { url, config_hash, trouble }: &Server| {
        let ready = if trouble.is_some() { "no" } else { "yes" };
        [url.clone(), shorten_hashes(config_hash.as_deref().unwrap_or("-")), ready.into()]
    };
    say("")?;
    print_table(["API SERVER", "CONFIG", "READY"], 3, servers.iter().map(row))
}
