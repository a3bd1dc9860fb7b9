//! `k8s-enc rotate` as an example, with the same flags and the same code. `docs/rotation.md` is its guide.
//!
//!     cargo run --release --features etcd,grpc --example rotate -- --help

#[path = "../cli/src/common/mod.rs"]
#[allow(dead_code, reason = "each tool uses a part")]
mod common;
#[path = "../cli/src/rotate/mod.rs"]
mod rotate;

fn main() -> std::process::ExitCode {
    <rotate::Rotate as clap::Parser>::parse().run()
}
