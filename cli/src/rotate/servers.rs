//! The flags that name the API servers.

use clap::Args;
use k8s_enc::rotation::{Risk, Servers};

use crate::common::Result;
use crate::common::risks::chosen;

#[derive(Args)]
pub(crate) struct ServerFlags {
    /// A command that prints one API server's metrics; give it once for each server
    #[arg(long, value_name = "CMD")]
    metrics_cmd: Vec<String>,
    /// A command that prints one API server's /readyz?verbose, and fails unless that is ready; give it once for each
    /// --metrics-cmd, in the same order
    #[arg(long, value_name = "CMD", requires = "metrics_cmd")]
    ready_cmd: Vec<String>,
    /// Go on although more API servers are alive than there are --metrics-cmd
    #[arg(long)]
    allow_unnamed_servers: bool,
    /// Go on although the servers' Leases do not show that this is their store
    #[arg(long)]
    allow_unconfirmed_store: bool,
    /// Go on although a server may have a second etcd, since that holds nothing encrypted
    #[arg(long)]
    allow_second_store: bool,
    /// Go on although nothing shows that each server reaches its KMS
    #[arg(long)]
    allow_unconfirmed_kms: bool,
}

impl ServerFlags {
    /// `None` if no server is named.
    pub(crate) fn servers(&self) -> Result<Option<Servers>> {
        Ok(match (&self.metrics_cmd[..], &self.ready_cmd[..]) {
            ([], _) => None,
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
