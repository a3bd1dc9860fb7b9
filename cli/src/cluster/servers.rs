//! Finding each API server of a cluster.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use clap::Args;
use futures_util::future::{join_all, try_join_all};
use kube_client::Config;

use super::api::{ApiServer, items, read_kubeconfig};
use super::lists::IDENTITIES;
use crate::common::Result;
use crate::common::output::warn;

/// Where each server publishes its own address.
const ENDPOINTS: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes";
/// The name by which Pods know whichever of those they reach.
const SERVICE_NAME: &str = "kubernetes.default.svc";
/// So many connections all reach one of two servers behind a balancer that picks at random only once in 2,048 times.
const TRIAL_CONNECTIONS: usize = 12;

pub(crate) const NAME_EACH: &str = "give each server's own address as --server URL";

#[derive(Args)]
#[command(next_help_heading = "Asking the API servers")]
pub(crate) struct Kubeconfig {
    /// Find each API server through this kubeconfig, and ask it for its config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context of the kubeconfig, and not the current one
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,
    /// One API server's own address, where they cannot be found or reached by themselves; give it once for each
    #[arg(long, value_name = "URL", requires = "kubeconfig")]
    server: Vec<String>,
}

impl Kubeconfig {
    /// Empty without the flag.
    pub(crate) async fn find_servers(&self) -> Result<Vec<ApiServer>> {
        let Some(path) = &self.kubeconfig else { return Ok(Vec::new()) };
        let config = read_kubeconfig(path, self.context.as_deref()).await?;
        let servers = match &self.server[..] {
            [] => published(config).await?,
            urls => urls.iter().map(|url| server_at(url, config.clone())).collect::<Result<_>>()?,
        };
        let processes = try_join_all(servers.iter().map(process_at)).await?;
        if self.server.is_empty() && processes.contains(&None) {
            warn(format_args!(
                "a server does not answer at the address that it publishes; if it is up, {NAME_EACH}"
            ));
        }
        Ok(servers)
    }
}

async fn published(mut config: Config) -> Result<Vec<ApiServer>> {
    let front = ApiServer::new(config.clone())?;
    let slice = front.json(ENDPOINTS).await?.unwrap_or_default();
    let port = slice["ports"][0]["port"].as_u64().and_then(|port| u16::try_from(port).ok());
    let addresses = items(&slice["endpoints"]).filter_map(|endpoint| {
        Some(SocketAddr::new(endpoint["addresses"][0].as_str()?.parse::<IpAddr>().ok()?, port?))
    });
    let addresses = BTreeSet::from_iter(addresses);
    // A server that is down has withdrawn its address, and would come back with the config that it had. Its Lease stays for an hour.
    let leases = front.list(IDENTITIES).await?;
    if leases.len() > addresses.len().max(1) {
        let hosts = Vec::from_iter(
            leases.iter().map(|lease| lease["labels"]["kubernetes.io/hostname"].as_str().unwrap_or("?")),
        );
        let why =
            format!("there are API servers on the hosts {hosts:?}, and not all of them publish an address");
        return Err(format!("{why}; start any that is down, or {NAME_EACH}").into());
    }
    // The kubeconfig's address is the one that is known to work from here.
    if addresses.len() <= 1 {
        return Ok(vec![front]);
    }
    config.tls_server_name.get_or_insert(SERVICE_NAME.into());
    addresses.iter().map(|address| server_at(&format!("https://{address}"), config.clone())).collect()
}

fn server_at(url: &str, mut config: Config) -> Result<ApiServer> {
    config.cluster_url = url.parse().map_err(|_| "--server takes https://HOST:PORT")?;
    ApiServer::new(config)
}

/// When the process at the server's address started, or `None` if nothing answers there. Fails if several take turns.
async fn process_at(server: &ApiServer) -> Result<Option<String>> {
    let mut starts = BTreeSet::new();
    for page in join_all((0..TRIAL_CONNECTIONS).map(|_| server.page_afresh("/metrics/slis")))
        .await
        .into_iter()
        .flatten()
    {
        let text = page.if_ok().map_err(|error| format!("{}/metrics/slis: {error}", server.url))?;
        starts.insert(
            text.lines().filter(|line| line.starts_with("process_start_time_seconds ")).collect::<String>(),
        );
    }
    if starts.len() > 1 {
        return Err(format!(
            "several API servers answer at {}, as behind a load balancer; {NAME_EACH}",
            server.url
        )
        .into());
    }
    Ok(starts.pop_first())
}
