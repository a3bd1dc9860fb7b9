//! Reaching a live cluster: its store, and its API servers.

pub(crate) mod api;
mod connection;
pub(crate) mod lists;
pub(crate) mod servers;
pub(crate) mod static_pod;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use k8s_enc::config::Config;
use k8s_enc::etcd::EtcdStore;
use k8s_enc::resource::Layout;
use k8s_enc::rotation::{Progress, Scan};

use self::connection::Connection;
use self::static_pod::StaticPod;
use crate::common::Result;
use crate::common::layout::LayoutFlags;
use crate::common::progress::scan_with_bar;
use crate::common::report::Output;

pub(crate) const NO_CONFIG: &str = "the manifest has no --encryption-provider-config, so that server encrypts nothing; see `k8s-enc config new`";

#[derive(Args)]
#[command(next_help_heading = "Reaching etcd")]
pub(crate) struct StoreFlags {
    /// kube-apiserver's static Pod manifest, which gives the config's path and etcd's address, prefix and certificates
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Work on at most this many values at once
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    pub(crate) layout: LayoutFlags,
}

/// A store, and what the flags say of it.
pub(crate) struct Cluster {
    pub(crate) store: EtcdStore,
    pub(crate) layout: Arc<dyn Layout>,
    pub(crate) pod: Option<StaticPod>,
    concurrency: Option<usize>,
}

impl StoreFlags {
    pub(crate) fn connect(&self) -> Result<Cluster> {
        let pod = self.manifest.as_deref().map(StaticPod::read).transpose()?;
        let layout = self.layout.layout_with(pod.as_ref().and_then(|pod| pod.flag("etcd-prefix")))?.into();
        Ok(Cluster {
            store: self.connection.connect(pod.as_ref())?,
            layout,
            pod,
            concurrency: self.concurrency,
        })
    }
}

impl Cluster {
    pub(crate) fn scan<'a>(
        &'a self,
        on_progress: impl Fn(&Progress<'_>) + Send + Sync + 'a,
    ) -> Scan<'a, EtcdStore> {
        let scan = scan_with_bar(&self.store, on_progress).layout(self.layout.clone());
        self.concurrency.into_iter().fold(scan, Scan::concurrency)
    }

    /// The file that `--config` names, or else the manifest.
    fn find_config(&self, flag: Option<&Path>) -> Result<Option<PathBuf>> {
        match (flag, &self.pod) {
            (None, Some(pod)) => pod.file(static_pod::CONFIG),
            (flag, _) => Ok(flag.map(PathBuf::from)),
        }
    }

    pub(crate) fn config_path(&self, flag: Option<&Path>) -> Result<PathBuf> {
        Ok(self.find_config(flag)?.ok_or(NO_CONFIG)?)
    }

    pub(crate) fn config(&self, flag: Option<&Path>, output: &mut Output) -> Result<Config> {
        output.load_config(&self.config_path(flag)?)
    }

    pub(crate) fn config_if_any(&self, flag: Option<&Path>, output: &mut Output) -> Result<Option<Config>> {
        self.find_config(flag)?.map(|path| output.load_config(&path)).transpose()
    }
}
