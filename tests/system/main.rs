//! Tests against real programs: the Go library, a gRPC plugin, etcd and kube-apiserver.
//!
//!     tests/tools/install.sh
//!     cargo test --all-features --test system
//!
//! A plain `cargo test` leaves this program out, so that it needs none of them.

#[path = "../support/peer.rs"]
mod peer;
#[path = "../support/plugin.rs"]
mod plugins;
#[path = "../support/servers.rs"]
mod servers;
#[path = "../support/shim/mod.rs"]
mod shims;
#[cfg(feature = "backup-kine")]
#[path = "../support/snapshots.rs"]
mod snapshots;
#[path = "../support/mod.rs"]
mod support;

mod access;
#[cfg(feature = "backup-kine")]
mod backups;
mod certificates;
mod cluster;
mod differential;
mod etcd;
mod paging;
mod pipe;
mod plugin;
mod plugin_server;
mod quota;
mod rotate;
mod rotate_faults;
mod rotate_live;
mod shim;
mod stores;
