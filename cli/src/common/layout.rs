//! The flags that say which etcd key holds which resource.

use clap::Args;
use k8s_enc::resource::{KcpLayout, KubernetesLayout, Layout};

use super::Result;

#[derive(Args)]
#[command(next_help_heading = "Which keys are the server's")]
pub(crate) struct LayoutFlags {
    /// The API server's --etcd-prefix, if that is not /registry
    #[arg(long, value_name = "PREFIX")]
    etcd_prefix: Option<String>,
    /// The keys are laid out by kcp
    #[arg(long)]
    pub(crate) kcp: bool,
    /// Read only the keys under this prefix, where other servers share the store; may be repeated
    #[arg(long, value_name = "PREFIX")]
    within: Vec<String>,
    /// This directory holds this resource, as in gadgets=gadgets.node.k8s.io; may be repeated
    #[arg(long, value_name = "DIRECTORY=RESOURCE", conflicts_with = "kcp")]
    directory: Vec<String>,
}

impl LayoutFlags {
    pub(crate) fn layout(&self) -> Result<Box<dyn Layout>> {
        self.layout_with(None)
    }

    /// `servers_prefix` counts if the flag is not given.
    pub(crate) fn layout_with(&self, servers_prefix: Option<&str>) -> Result<Box<dyn Layout>> {
        let root = self.etcd_prefix.as_deref().or(servers_prefix).unwrap_or("/registry");
        let within = if self.within.is_empty() { &["/".to_owned()][..] } else { &self.within };
        if self.kcp {
            return Ok(Box::new(KcpLayout::new().root(root).within(within)));
        }
        Ok(Box::new(with_directories(KubernetesLayout::new().root(root).within(within), &self.directory)?))
    }
}

/// `pairs` are the values of `--directory`.
pub(crate) fn with_directories(layout: KubernetesLayout, pairs: &[String]) -> Result<KubernetesLayout> {
    pairs.iter().try_fold(layout, |layout, pair| {
        let (directory, resource) = pair.rsplit_once('=').ok_or("--directory takes DIRECTORY=RESOURCE")?;
        Ok(layout.directory(directory, resource)?)
    })
}
