//! `k8s-enc shim` as an example, with the same flags and the same code. `docs/shim.md` is its guide.
//!
//!     cargo run --release --all-features --example etcd_shim -- --help

#[path = "../cli/src/common/mod.rs"]
#[allow(dead_code, reason = "each tool uses a part")]
mod common;
#[path = "../cli/src/shim/mod.rs"]
mod shim;

fn main() -> std::process::ExitCode {
    <shim::Shim as clap::Parser>::parse().run()
}
