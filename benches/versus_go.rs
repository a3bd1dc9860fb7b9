//! This crate and the Go library, in turns. Run it with `benches/versus-go.sh`.

mod common;
#[path = "../tests/support/peer.rs"]
mod peer;

use std::env;
use std::hint::black_box;
use std::time::{Duration, Instant};

use common::{ETCD_KEY, KEY_COUNTS, PROVIDERS, SIZES, chain, config, keys, object, provider, read, write};
use k8s_enc::config::{Loader, ProviderConfig};
use peer::Peer;
use serde_json::json;

const ROUNDS: usize = 7;
const TURN: Duration = Duration::from_millis(60);

fn main() {
    let has = |flag: &str| env::args().any(|arg| arg == flag);
    let program = env::var_os("K8S_ENC_PEER").expect("run this with benches/versus-go.sh");
    let mut go = Peer::start(program.as_ref());
    if has("--keys") {
        return key_counts(&mut go);
    }
    if has("--tsv") {
        println!("provider\tdirection\tbytes\trust_ns\tgo_config_ns\tgo_bare_ns");
    } else {
        println!(
            "| Provider | Direction | Bytes | Ours, ns | Go config, ns | Go bare, ns | × Go config | Target | × Go bare |"
        );
        println!("|---|---|--:|--:|--:|--:|--:|--:|--:|");
    }
    for name in PROVIDERS {
        let config = config(provider(name));
        go.load(config.file(), true).unwrap();
        let chain = chain(&config, loader());
        for (direction, size) in
            ["read", "write"].into_iter().flat_map(|direction| SIZES.map(|size| (direction, size)))
        {
            let plain = object(size);
            let stored = write(&chain, &plain);
            let [ours, go_config, go_bare] = medians(|| {
                let ours = match direction {
                    "read" => time_ours(size, || read(&chain, black_box(&stored))),
                    _ => time_ours(size, || drop(black_box(write(&chain, black_box(&plain))))),
                };
                [ours, time_go(&mut go, direction, "", &plain), time_go(&mut go, direction, name, &plain)]
            });
            if has("--tsv") {
                println!("{name}\t{direction}\t{size}\t{ours:.1}\t{go_config:.1}\t{go_bare:.1}");
                continue;
            }
            let (times, target) = (go_config / ours, target(name, direction, size));
            let verdict = if times < target { ", short" } else { "" };
            println!(
                "| {name} | {direction} | {size} | {ours:.0} | {go_config:.0} | {go_bare:.0} | {times:.2} | {target}{verdict} | {:.2} |",
                go_bare / ours
            );
        }
    }
}

/// A whole read of 256 bytes that the last of many aesgcm keys wrote.
fn key_counts(go: &mut Peer) {
    println!("| Keys | Ours, ns | Go config, ns |\n|--:|--:|--:|");
    for count in KEY_COUNTS {
        let [all, last] =
            [0, count - 1].map(|from| config(ProviderConfig::AesGcm(keys(count).split_off(from))));
        let stored = write(&chain(&last, Loader::new()), &object(256));
        let chain = chain(&all, loader());
        go.load(all.file(), true).unwrap();
        let [ours, theirs] = medians(|| {
            [time_ours(256, || read(&chain, black_box(&stored))), time_go(go, "open", "", &stored)]
        });
        println!("| {count} | {ours:.0} | {theirs:.0} |");
    }
}

#[cfg(not(feature = "metrics"))]
fn loader() -> Loader {
    Loader::new()
}

/// Records into a real exporter, whose samples are drained as a scrape would drain them.
#[cfg(feature = "metrics")]
fn loader() -> Loader {
    static RECORDER: std::sync::Once = std::sync::Once::new();
    RECORDER.call_once(|| {
        let exporter = metrics_exporter_prometheus::PrometheusBuilder::new().set_buckets(&[1.0]).unwrap();
        let handle = exporter.install_recorder().unwrap();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(Duration::from_secs(1));
                handle.run_upkeep();
            }
        });
    });
    Loader::new().observer(std::sync::Arc::new(k8s_enc::metrics::Metrics::new("bench")))
}

fn time_ours(size: usize, call: impl Fn()) -> f64 {
    let (batch, mut calls, start) = (1 + 100_000 / (size + 1000), 0, Instant::now());
    while start.elapsed() < TURN {
        (0..batch).for_each(|_| call());
        calls += batch;
    }
    start.elapsed().as_nanos() as f64 / calls as f64
}

fn time_go(go: &mut Peer, direction: &str, bare: &str, data: &[u8]) -> f64 {
    let request = json!({
        "op": "time", "resource": "secrets", "key": ETCD_KEY, "direction": direction, "bare": bare, "millis": TURN.as_millis(),
    });
    go.ask(request, data).unwrap()["nanos"].as_f64().unwrap()
}

fn medians<const N: usize>(mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let mut rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect();
    std::array::from_fn(|side| {
        rounds.sort_by(|a, b| a[side].total_cmp(&b[side]));
        rounds[ROUNDS / 2][side]
    })
}

fn target(provider: &str, direction: &str, size: usize) -> f64 {
    let cell = format!("{provider}\t{direction}\t{size}\t");
    include_str!("targets.tsv").lines().find_map(|line| line.strip_prefix(&cell)).unwrap().parse().unwrap()
}
