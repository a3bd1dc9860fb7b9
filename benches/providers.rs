//! Each provider in both directions through a chain, and KMS v2 on one and two threads.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use benches::{PROVIDERS, SIZES, chain, config, object, provider, read, write};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use k8s_enc::config::Loader;

fn providers(c: &mut Criterion) {
    for name in PROVIDERS {
        let chain = chain(&config(provider(name)), Loader::new());
        let mut group = c.benchmark_group(name);
        for size in SIZES {
            let plain = object(size);
            let stored = write(&chain, &plain);
            group.throughput(Throughput::Bytes(size as u64));
            group.bench_function(BenchmarkId::new("read", size), |b| {
                b.iter(|| read(&chain, black_box(&stored)))
            });
            group.bench_function(BenchmarkId::new("write", size), |b| {
                b.iter(|| write(&chain, black_box(&plain)))
            });
        }
    }
}

/// The threads share one chain and split the calls, so perfect scaling halves the time.
fn threads(c: &mut Criterion) {
    let new_chain = || chain(&config(provider("kmsv2")), Loader::new());
    let (chain, plain) = (new_chain(), object(1024));
    let (own, foreign) = (write(&chain, &plain), write(&new_chain(), &plain));
    let calls: [(&str, &(dyn Fn() + Sync)); 3] = [
        ("read", &|| read(&chain, &own)),
        ("read another server's", &|| read(&chain, &foreign)),
        ("write", &|| drop(black_box(write(&chain, &plain)))),
    ];
    let mut group = c.benchmark_group("kmsv2 threads");
    for ((name, call), threads) in calls.into_iter().flat_map(|call| [(call, 1), (call, 2)]) {
        group.bench_function(BenchmarkId::new(name, threads), |b| {
            b.iter_custom(|count| {
                let start = Instant::now();
                thread::scope(|scope| {
                    for _ in 0..threads {
                        scope.spawn(|| (0..count / threads).for_each(|_| call()));
                    }
                });
                start.elapsed()
            });
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(30).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
    targets = providers, threads
}
criterion_main!(benches);
