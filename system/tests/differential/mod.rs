//! Seeded random input, through this crate and the Go library.
//!
//! `K8S_ENC_CASES` sets the number of cases in each test, and `K8S_ENC_SEED` the seed.

mod compression;
mod configs;
mod generated;
mod values;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use fastrand::Rng;
use serde_json::json;

use testkit::peer::Peer;
use testkit::support::ETCD_KEY;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn start() -> (Peer, Rng, u64) {
    let go = Peer::start(&testkit::servers::tool("peer"));
    (go, Rng::with_seed(setting("K8S_ENC_SEED", 1)), setting("K8S_ENC_CASES", 5000))
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The data, and whether it is stale.
fn call(go: &mut Peer, op: &str, resource: &str, data: &[u8]) -> Result<(Vec<u8>, bool), String> {
    let reply = go.ask(json!({"op": op, "resource": resource, "key": ETCD_KEY}), data)?;
    Ok((BASE64.decode(reply["data"].as_str().unwrap()).unwrap(), reply["stale"] == true))
}
