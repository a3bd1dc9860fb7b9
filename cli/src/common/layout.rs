//! The flags that say which etcd key holds which resource.

use clap::Args;
use k8s_enc::resource::{KcpLayout, KubernetesLayout, Layout};

use super::Result;

#[derive(Args)]
pub(crate) struct LayoutFlags {
    /// The API server's --etcd-prefix
    #[arg(long, value_name = "PREFIX", default_value = "/registry")]
    etcd_prefix: String,
    /// The keys are laid out by kcp
    #[arg(long)]
    kcp: bool,
    /// Read only the keys under this prefix, where other servers share the store; may be repeated
    #[arg(long, value_name = "PREFIX")]
    within: Vec<String>,
    /// This directory holds this resource, as in gadgets=gadgets.node.k8s.io; may be repeated
    #[arg(long, value_name = "DIRECTORY=RESOURCE", conflicts_with = "kcp")]
    directory: Vec<String>,
}

impl LayoutFlags {
    pub(crate) fn layout(&self) -> Result<Box<dyn Layout>> {
        let within = if self.within.is_empty() { &["/".to_owned()][..] } else { &self.within };
        if self.kcp {
            return Ok(Box::new(KcpLayout::new().root(&self.etcd_prefix).within(within)));
        }
        Ok(Box::new(with_directories(
            KubernetesLayout::new().root(&self.etcd_prefix).within(within),
            &self.directory,
        )?))
    }
}

/// `pairs` are the values of `--directory`.
pub(crate) fn with_directories(layout: KubernetesLayout, pairs: &[String]) -> Result<KubernetesLayout> {
    pairs.iter().try_fold(layout, |layout, pair| {
        let (directory, resource) = pair.rsplit_once('=').ok_or("--directory takes DIRECTORY=RESOURCE")?;
        Ok(layout.directory(directory, resource)?)
    })
}
