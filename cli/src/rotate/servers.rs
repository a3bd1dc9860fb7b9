//! The flags that name the API servers.

use clap::Args;
use k8s_enc::Op;
use k8s_enc::rotation::{Risk, Servers};

use crate::cluster::api::ApiServer;
use crate::cluster::servers::Kubeconfig;
use crate::common::Result;
use crate::common::output::note;
use crate::common::risks::{RISKS, chosen};

#[derive(Args)]
pub(crate) struct ServerFlags {
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// In place of --kubeconfig: a command that prints one API server's metrics; give it once for each server
    #[arg(long, value_name = "CMD", conflicts_with = "kubeconfig")]
    metrics_cmd: Vec<String>,
    /// A command that prints one API server's /readyz?verbose, and fails unless that is ready; give it once for each
    /// --metrics-cmd, in the same order
    #[arg(long, value_name = "CMD", requires = "metrics_cmd")]
    ready_cmd: Vec<String>,
    /// Go on although more API servers are alive than were found or named
    #[arg(long, help_heading = RISKS)]
    allow_unnamed_servers: bool,
    /// Go on although the servers' Leases do not show that this is their store
    #[arg(long, help_heading = RISKS)]
    allow_unconfirmed_store: bool,
    /// Go on although a server may have a second etcd, since that holds nothing encrypted
    #[arg(long, help_heading = RISKS)]
    allow_second_store: bool,
    /// Go on although nothing shows that each server reaches its KMS
    #[arg(long, help_heading = RISKS)]
    allow_unconfirmed_kms: bool,
}

impl ServerFlags {
    /// Those that the kubeconfig leads to.
    pub(crate) async fn find(&self) -> Result<Vec<ApiServer>> {
        let found = self.kubeconfig.find_servers().await?;
        (1..)
            .zip(&found)
            .for_each(|(number, server)| note(format_args!("server {number} is {}", server.url)));
        Ok(found)
    }

    /// `None` if no server is named. A server that cannot read a value is not ready, so a repair does not need that.
    pub(crate) fn servers(&self, found: &[ApiServer], must_be_ready: bool) -> Result<Option<Servers>> {
        let (count, found) = (found.len(), found.to_vec());
        let fetch = move |server: usize, path: &str| {
            let (page, may_fail) = (found[server].page(path), !must_be_ready && path.starts_with("/readyz"));
            Op::new(
                async move { page.await.and_then(|page| if may_fail { Ok(page.text) } else { page.if_ok() }) },
            )
        };
        Ok(match (&self.metrics_cmd[..], &self.ready_cmd[..]) {
            ([], _) => (count > 0).then(|| Servers::fetching(count, fetch)),
            (metrics, []) => Some(Servers::new(metrics)?),
            (metrics, ready) => Some(Servers::new(metrics)?.ready_commands(ready)?),
        })
    }

    pub(crate) fn allowed(&self) -> Vec<Risk> {
        chosen([
            (Risk::UnnamedServers, self.allow_unnamed_servers),
            (Risk::UnconfirmedStore, self.allow_unconfirmed_store),
            (Risk::SecondStore, self.allow_second_store),
            (Risk::UnconfirmedKms, self.allow_unconfirmed_kms),
        ])
    }
}
