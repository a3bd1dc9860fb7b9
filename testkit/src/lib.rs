//! What the tests and the benchmarks share. `tools/install.sh` installs the programs that it starts.

pub mod peer;
pub mod support;

#[cfg(feature = "servers")]
pub mod grpc;
#[cfg(feature = "servers")]
pub mod plugins;
#[cfg(feature = "servers")]
pub mod servers;
#[cfg(feature = "servers")]
pub mod shims;
#[cfg(feature = "servers")]
pub mod snapshots;
