//! What all connections use.

use std::sync::Arc;

use k8s_enc::config::ByKey;
use tokio_rustls::TlsAcceptor;

use super::cluster::Cluster;

pub(crate) struct Shared {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) acceptor: Option<TlsAcceptor>,
    pub(crate) by_key: ByKey,
    pub(crate) is_on_a_socket: bool,
    /// Where clients reach the shim, if that is known.
    pub(crate) url: Option<String>,
}
