//! A rewrite against `kubectl replace` under a live server, and its time and memory as a store grows.
//!
//!     tests/tools/install.sh cluster
//!     cargo bench --features etcd --bench rotation

#[path = "common/child.rs"]
mod child;
#[path = "../tests/support/servers.rs"]
mod servers;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use bytes::Bytes;
use k8s_enc::config::Registry;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::{Page, Record, RewriteOptions, Scan, Store, Swap};
use pollster::block_on;
use servers::{ApiServer, Etcd, create_all, run};
use support::configs::{cbc, gcm, old, registry};
use support::write;

const SECRETS: usize = 10_000;

/// Only Secrets, so that kubectl's way covers the same values.
fn both() -> Registry {
    registry("secrets", [gcm("new", 2), cbc("old", 1)])
}

fn main() {
    if let Some(args) = child::job() {
        let count = args[1].parse().unwrap();
        return match args[0].as_str() {
            "generated" => {
                child::measure(|| rewrite(&Generated { count, value: old_value().into() }, &both(), count))
            }
            url => {
                child::measure(|| rewrite(&EtcdStore::new([url], &Options::new()).unwrap(), &both(), count))
            }
        };
    }
    versus_kubectl();
    println!("\n| Store | Values of 1 KiB | Seconds | Peak MiB |\n|---|--:|--:|--:|");
    let row = |store: &str, address: &str, count: usize| {
        let (seconds, peak) = child::run(&[address, &count.to_string()]);
        println!("| {store} | {count} | {seconds:.2} | {peak:.1} |");
    };
    for count in [10_000, 30_000, 100_000] {
        let (etcd, value) = (Etcd::started(), old_value());
        create_all(&etcd.store(), (0..count).map(|i| (etcd_key(i), value.clone())));
        row("etcd", &etcd.url, count);
    }
    [10_000, 100_000, 1_000_000].into_iter().for_each(|count| row("generated", "generated", count));
}

/// Both start from the same stale Secrets, under the same server.
fn versus_kubectl() {
    let (etcd, reversed) = (Etcd::started(), registry("secrets", [cbc("old", 1), gcm("new", 2)]));
    let (server, store) = (ApiServer::start(&etcd, both().config()), etcd.store());
    server.create_secrets(SECRETS);
    let time = |work: &dyn Fn()| {
        rewrite(&store, &reversed, SECRETS);
        // Waits for the server's cache to catch up with that.
        server.get("/api/v1/secrets");
        let start = Instant::now();
        work();
        let seconds = start.elapsed().as_secs_f64();
        assert_eq!(block_on(Scan::new(&store).verify(&both())).unwrap().proof().unwrap().stale(), 0);
        seconds
    };
    println!("| Round | kubectl, s | Ours, s | Ratio |\n|--:|--:|--:|--:|");
    for round in 1..=2 {
        let kubectl = time(&|| {
            let all = run(server.kubectl().args(["get", "secrets", "-A", "-o", "json"]), b"");
            run(server.kubectl().args(["replace", "-f", "-"]), all.as_bytes());
        });
        let ours = time(&|| rewrite(&etcd.store(), &both(), SECRETS));
        println!("| {round} | {kubectl:.1} | {ours:.2} | {:.1} |", kubectl / ours);
    }
}

fn rewrite(store: &impl Store, registry: &Registry, expected: usize) {
    let report = block_on(Scan::new(store).rewrite(registry, RewriteOptions::new())).unwrap();
    report.check().unwrap();
    assert_eq!(report.summary().rewritten, expected as u64);
}

fn etcd_key(i: usize) -> String {
    format!("/registry/secrets/default/{i:09}")
}

/// aescbc ignores the etcd key, so one value serves for all.
fn old_value() -> Vec<u8> {
    write(&old().chain("secrets"), &b"k8s\0".repeat(256))
}

/// Makes each page up when it is asked for, and forgets what is written.
struct Generated {
    count: usize,
    value: Bytes,
}

impl Store for Generated {
    async fn range(&self, _: &str, after: Option<&[u8]>, limit: usize) -> k8s_enc::Result<Page> {
        let start = after
            .map_or(0, |key| str::from_utf8(&key[key.len() - 9..]).unwrap().parse::<usize>().unwrap() + 1);
        let end = self.count.min(start + limit);
        Ok(Page::new(
            (start..end).map(|i| Record::new(etcd_key(i), self.value.to_vec(), 1)).collect(),
            end < self.count,
            1,
        ))
    }

    async fn swap(&self, _: &Record, _: Bytes) -> k8s_enc::Result<Swap> {
        Ok(Swap::Done)
    }
}
