//! What a rotation costs us and the store, and how it compares with `kubectl replace`. Linux only.
//!
//!     testkit/tools/install.sh cluster stores python
//!     cargo bench -p system --bench rotation -- [SECTION...] [small]
//!
//! The sections are `kubectl`, `status`, `rewrite`, `scan`, `kine` and `large`, and the default is all of them.
//! `small` takes a tenth of the keys.

use std::time::{Duration, Instant};
use std::{env, thread};

use benches::child;
use bytes::Bytes;
use k8s_enc::config::Registry;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::{Page, Record, RewriteOptions, Scan, Store, StoreId, Swap};
use pollster::block_on;
use testkit::servers::{ApiServer, Backend, Etcd, k8s_enc, load, run};
use testkit::support::configs::{cbc, gcm, old, registry};
use testkit::support::{object, write};

const SCAN_ROUNDS: usize = 5;

/// Each takes the number to divide its counts of keys by.
type Section = fn(usize);

const SECTIONS: [(&str, Section); 6] = [
    ("kubectl", versus_kubectl),
    ("status", status),
    ("rewrite", rewrites),
    ("scan", scans),
    ("kine", kine_scans),
    ("large", large_values),
];

fn main() {
    if let Some(args) = child::job() {
        return job(&args[0], &args[1], args[2].parse().unwrap());
    }
    let mut chosen: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let divisor = if chosen.iter().any(|arg| arg == "small") { 10 } else { 1 };
    chosen.retain(|arg| arg != "small");
    for arg in &chosen {
        assert!(SECTIONS.iter().any(|(name, _)| name == arg), "there is no section {arg:?}");
    }
    for (name, section) in SECTIONS {
        if chosen.is_empty() || chosen.iter().any(|arg| arg == name) {
            section(divisor);
        }
    }
}

/// Runs in a process of its own.
fn job(name: &str, url: &str, count: usize) {
    let store = || EtcdStore::new([url], &Options::new().timeout(Duration::from_secs(60))).unwrap();
    child::measure(|| match name {
        "generated" => rewrite(&Generated { count, value: old_value(1024).into() }, &both(), count),
        "rewrite" => rewrite(&store(), &both(), count),
        _ => assert_eq!(block_on(Scan::new(&store()).verify(&both())).unwrap().summary().stale, count as u64),
    });
}

/// Both start from the same stale Secrets, under the same server.
fn versus_kubectl(divisor: usize) {
    let (etcd, secrets) = (Etcd::started_as(Backend::Etcd36, &[]), 10_000 / divisor);
    let (server, store) = (ApiServer::start(&etcd, both().config()), etcd.store());
    server.create_secrets(secrets);
    let time = |work: &dyn Fn()| {
        rewrite(&store, &registry("secrets", [cbc("old", 1), gcm("new", 2)]), secrets);
        // Waits for the server's cache to catch up with that.
        server.get("/api/v1/secrets");
        let (start, cpu_before) = (Instant::now(), etcd.cpu_seconds());
        work();
        let seconds = (start.elapsed().as_secs_f64(), etcd.cpu_seconds() - cpu_before);
        assert_eq!(block_on(Scan::new(&store).verify(&both())).unwrap().proof().unwrap().stale(), 0);
        seconds
    };
    println!("\n{secrets} Secrets on etcd 3.6, under a live kube-apiserver:\n");
    println!("| Round | kubectl, s | Ours, s | Ratio | etcd's CPU for kubectl, s | For ours, s |");
    println!("|--:|--:|--:|--:|--:|--:|");
    for round in 1..=2 {
        let (kubectl, their_cpu) = time(&|| {
            let all = run(server.kubectl().args(["get", "secrets", "-A", "-o", "json"]), b"");
            run(server.kubectl().args(["replace", "-f", "-"]), all.as_bytes());
        });
        let (ours, our_cpu) = time(&|| rewrite(&etcd.store(), &both(), secrets));
        println!(
            "| {round} | {kubectl:.1} | {ours:.2} | {:.1} | {their_cpu:.2} | {our_cpu:.2} |",
            kubectl / ours
        );
    }
}

/// The whole command, which opens every value and asks the server.
fn status(divisor: usize) {
    let (etcd, secrets) = (Etcd::started_as(Backend::Etcd36, &[]), 10_000 / divisor);
    let server = ApiServer::start(&etcd, both().config());
    server.create_secrets(secrets);
    std::fs::write(server.dir().join("kubeconfig"), server.kubeconfig()).unwrap();
    let mut command = k8s_enc("status");
    command.current_dir(server.dir()).args([
        "--endpoints",
        &etcd.url,
        "--config=encryption",
        "--kubeconfig=kubeconfig",
    ]);
    let time = |_| {
        let start = Instant::now();
        run(&mut command, b"");
        format!("{:.2}", start.elapsed().as_secs_f64())
    };
    println!(
        "\n`k8s-enc status` on {secrets} Secrets, in seconds: {}",
        Vec::from_iter((0..5).map(time)).join(", ")
    );
}

fn rewrites(divisor: usize) {
    print_head("A rewrite of values of 1 KiB");
    for count in [10_000 / divisor, 100_000 / divisor] {
        let (etcd, value) = (Etcd::started_as(Backend::Etcd36, &[]), old_value(1024));
        load(&etcd, (0..count).map(|i| (etcd_key(i).into(), value.clone())));
        print_row("etcd 3.6", &etcd, "rewrite", count);
    }
    for count in [10_000 / divisor, 1_000_000 / divisor] {
        let (seconds, peak) = child::run(&["generated", "", &count.to_string()]);
        println!("| generated | {count} | {seconds:.2} | {peak:.1} | | | |");
    }
}

/// The stores take turns, so that a slow minute harms no one size. Each row is the run that cost etcd least.
fn scans(divisor: usize) {
    print_head("A verification of values of 256 bytes");
    let value = old_value(256);
    let stores = [62_500, 250_000, 1_000_000].map(|count| {
        let (etcd, count) = (quick_etcd(Backend::Etcd36), count / divisor);
        load(&etcd, (0..count).map(|i| (etcd_key(i).into(), value.clone())));
        (etcd, count)
    });
    let round = || stores.each_ref().map(|(etcd, count)| measure("etcd 3.6", etcd, "verify", *count));
    let rounds: Vec<_> = (0..SCAN_ROUNDS).map(|_| round()).collect();
    for size in 0..stores.len() {
        let runs = rounds.iter().map(|round| &round[size]);
        println!("{}", runs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1);
    }
}

fn kine_scans(divisor: usize) {
    print_head("A verification of values of 256 bytes, on SQLite");
    for (name, backend, counts) in [
        ("kine 0.17", Backend::KineSqlite, [25_000, 100_000]),
        ("kine 0.13", Backend::OldKine, [10_000, 40_000]),
    ] {
        for count in counts.map(|count| count / divisor) {
            let mut kine = Etcd::started_as(backend, &[]);
            kine.process = None;
            kine.sqlite(&format!(
                "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {count})
                 INSERT INTO kine(name, created, deleted, create_revision, prev_revision, lease, value)
                 SELECT printf('/registry/secrets/default/%09d', i), 1, 0, 0, 0, 0, x'{}' FROM n",
                hex::encode(old_value(256)),
            ));
            kine.start();
            kine.wait();
            print_row(name, &kine, "verify", count);
        }
    }
}

/// Nothing warns a client that the next values are large.
fn large_values(divisor: usize) {
    let sizes = [vec![256; 2700], vec![1_000_000; 500 / divisor]].concat();
    print_head(&format!("A verification of 2700 small values and then {} of 1 MB", 500 / divisor));
    for (name, backend) in
        [("etcd 3.4", Backend::Etcd34), ("etcd 3.6", Backend::Etcd36), ("etcd 3.7", Backend::Etcd37)]
    {
        let mut etcd = quick_etcd(backend);
        load(&etcd, sizes.iter().enumerate().map(|(i, size)| (etcd_key(i).into(), old_value(*size))));
        // Without syncs, etcd 3.4 loses its last write if it is killed at once.
        thread::sleep(Duration::from_secs(1));
        // etcd keeps its latest writes in memory, which would hide what the scan adds. It drops them
        // on a restart if it has taken a snapshot since.
        etcd.process = None;
        for _ in 0..2 {
            etcd.start_with("", &["--snapshot-count=1"]);
            etcd.wait();
            etcd.ctl(&["put", "compact_rev_key", "x"], b"");
            thread::sleep(Duration::from_secs(1));
            etcd.process = None;
        }
        etcd.start();
        etcd.wait();
        print_row(name, &etcd, "verify", sizes.len());
    }
}

fn quick_etcd(backend: Backend) -> Etcd {
    Etcd::started_as(backend, &["--unsafe-no-fsync"])
}

fn print_head(title: &str) {
    println!("\n{title}:\n");
    println!(
        "| Store | Values | Seconds | Our peak MiB | The store's CPU, s | Its MiB before | Its peak MiB |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
}

fn print_row(name: &str, server: &Etcd, job: &str, count: usize) {
    println!("{}", measure(name, server, job, count).1);
}

/// Runs a job, and looks at the server's memory every few milliseconds. Gives the server's CPU time, and a row.
fn measure(name: &str, server: &Etcd, job: &str, count: usize) -> (f64, String) {
    let (cpu_before, heap_before) = (server.cpu_seconds(), server.heap_mib());
    let mut heap = heap_before;
    let (seconds, peak) = thread::scope(|scope| {
        let child = scope.spawn(|| child::run(&[job, &server.url, &count.to_string()]));
        while !child.is_finished() {
            heap = heap.max(server.heap_mib());
            thread::sleep(Duration::from_millis(5));
        }
        child.join().unwrap()
    });
    let cpu = server.cpu_seconds() - cpu_before;
    (
        cpu,
        format!("| {name} | {count} | {seconds:.2} | {peak:.1} | {cpu:.2} | {heap_before:.0} | {heap:.0} |"),
    )
}

/// Only Secrets, so that kubectl's way covers the same values.
fn both() -> Registry {
    registry("secrets", [gcm("new", 2), cbc("old", 1)])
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
fn old_value(len: usize) -> Vec<u8> {
    write(&old().chain("secrets"), &object(vec![0; len - 9]))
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

    async fn identify(&self) -> k8s_enc::Result<StoreId> {
        Ok(StoreId::default())
    }

    async fn check_writable(&self, _: &[u8]) -> k8s_enc::Result<()> {
        Ok(())
    }
}
