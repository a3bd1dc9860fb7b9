//! `k8s-enc backup` as an example, with the same flags and the same code. `docs/backups.md` is its guide.
//!
//!     cargo run --release --features backup-kine,grpc --example backup -- --help

#[path = "../cli/src/backup/mod.rs"]
mod backup;
#[path = "../cli/src/common/mod.rs"]
#[allow(dead_code, reason = "each tool uses a part")]
mod common;

fn main() -> std::process::ExitCode {
    <backup::Tool as clap::Parser>::parse().run()
}
