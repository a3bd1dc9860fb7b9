//! Tests against real programs: the Go library, a gRPC plugin, etcd, kube-apiserver and `k8s-enc` itself.
//!
//!     testkit/tools/install.sh
//!     cargo test --workspace --all-features --test system
//!
//! A plain `cargo test` leaves this program out, so that it needs none of them.

mod access;
mod arguments;
mod backups;
mod certificates;
mod cluster;
mod differential;
mod etcd;
mod everyday;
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
