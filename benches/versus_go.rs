//! This crate and the Go library, in turns. Run it with `benches/versus-go.sh`.

use std::env;
use std::hint::black_box;

use benches::bare::Bare;
use benches::turns::{GO_TURN, fastest, has_flag, round, time};
use benches::{ETCD_KEY, KEY_COUNTS, PROVIDERS, SIZES, chain, config, keys, object, provider, read, write};
use k8s_enc::config::{Loader, ProviderConfig};
use serde_json::json;
use testkit::peer::Peer;

const ROUNDS: usize = 25;

fn main() {
    let program = env::var_os("K8S_ENC_PEER").expect("run this with benches/versus-go.sh");
    let mut go = Peer::start(program.as_ref());
    if has_flag("--keys") {
        return key_counts(&mut go);
    }
    let cells = |name| ["read", "write"].map(|direction| SIZES.map(|size| (name, direction, size)));
    let cells: Vec<_> = PROVIDERS.into_iter().flat_map(cells).flatten().collect();
    let times =
        fastest(ROUNDS, || PROVIDERS.into_iter().flat_map(|name| time_provider(&mut go, name)).collect());
    if has_flag("--tsv") {
        println!("provider\tdirection\tbytes\trust_ns\tgo_config_ns\tgo_bare_ns\tlibrary_ns");
    } else {
        println!(
            "| Provider | Direction | Bytes | Ours, ns | Library, ns | Ours ÷ library | Go config, ns | Go bare, ns \
             | × Go config | Target | × Go bare |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
        );
    }
    for ((name, direction, size), [ours, library, go_config, go_bare]) in cells.into_iter().zip(times) {
        if has_flag("--tsv") {
            println!("{name}\t{direction}\t{size}\t{ours:.1}\t{go_config:.1}\t{go_bare:.1}\t{library:.1}");
            continue;
        }
        let (times, target) = (go_config / ours, target(name, direction, size));
        let verdict = if times < target { ", short" } else { "" };
        println!(
            "| {name} | {direction} | {size} | {ours:.0} | {library:.0} | {:.2} | {go_config:.0} | {go_bare:.0} \
             | {times:.2} | {target}{verdict} | {:.2} |",
            ours / library,
            go_bare / ours
        );
    }
}

/// One round of a provider's reads and then its writes: ours, its library, Go's config and Go bare.
fn time_provider(go: &mut Peer, name: &str) -> Vec<[f64; 4]> {
    let config = config(provider(name));
    go.load(config.file(), true).unwrap();
    let chain = chain(&config, loader());
    let mut times = Vec::new();
    for direction in ["read", "write"] {
        for size in SIZES {
            let plain = object(size);
            let (stored, mut bare) = (write(&chain, &plain), Bare::new(name, &plain));
            let [ours, library] = match direction {
                "read" => round(|| [time(|| read(&chain, black_box(&stored))), time(|| bare.open())]),
                _ => round(|| [time(|| write(&chain, black_box(&plain))), time(|| bare.seal())]),
            };
            times.push([
                ours,
                library,
                time_go(go, direction, "", &plain),
                time_go(go, direction, name, &plain),
            ]);
        }
    }
    times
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
        let turns = || {
            let [ours] = round(|| [time(|| read(&chain, black_box(&stored)))]);
            vec![[ours, time_go(go, "open", "", &stored)]]
        };
        let [ours, theirs] = fastest(ROUNDS, turns)[0];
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
                std::thread::sleep(std::time::Duration::from_millis(200));
                handle.run_upkeep();
            }
        });
    });
    Loader::new().observer(std::sync::Arc::new(k8s_enc::metrics::Metrics::new("bench")))
}

fn time_go(go: &mut Peer, direction: &str, bare: &str, data: &[u8]) -> f64 {
    let request = json!({
        "op": "time", "resource": "secrets", "key": ETCD_KEY, "direction": direction, "bare": bare, "millis": GO_TURN.as_millis(),
    });
    go.ask(request, data).unwrap()["nanos"].as_f64().unwrap()
}

fn target(provider: &str, direction: &str, size: usize) -> f64 {
    let cell = format!("{provider}\t{direction}\t{size}\t");
    include_str!("targets.tsv").lines().find_map(|line| line.strip_prefix(&cell)).unwrap().parse().unwrap()
}
