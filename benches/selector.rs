//! The chain's selector beside the structures that it was chosen over.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use foldhash::HashMap;
use k8s_enc::internal::{Matches, Selector};

/// The alternatives get an easier job than the selector has: they assume that no prefixes overlap.
fn one(position: Option<usize>) -> Matches {
    position.map_or(Matches::None, Matches::One)
}

fn scan(prefixes: &[Vec<u8>]) -> impl Fn(&[u8]) -> Matches {
    move |value| one(prefixes.iter().position(|prefix| value.starts_with(prefix)))
}

fn binary_search(prefixes: &[Vec<u8>]) -> impl Fn(&[u8]) -> Matches {
    let mut sorted: Vec<_> = prefixes.iter().map(Vec::as_slice).zip(0..).collect();
    sorted.sort_unstable();
    move |value| {
        let below = sorted[..sorted.partition_point(|(prefix, _)| *prefix <= value)].last();
        one(below.filter(|(prefix, _)| value.starts_with(prefix)).map(|&(_, position)| position))
    }
}

/// One look-up for each distinct length at which the value has a colon.
fn hash(prefixes: &[Vec<u8>]) -> impl Fn(&[u8]) -> Matches {
    let table: HashMap<_, _> = prefixes.iter().map(Vec::as_slice).zip(0..).collect();
    let mut lengths: Vec<_> = prefixes.iter().map(Vec::len).collect();
    lengths.sort_unstable();
    lengths.dedup();
    move |value| {
        let mut heads =
            lengths.iter().filter_map(|&len| value.get(..len)).filter(|head| head.ends_with(b":"));
        one(heads.find_map(|head| table.get(head).copied()))
    }
}

fn radix_tree(prefixes: &[Vec<u8>]) -> impl Fn(&[u8]) -> Matches {
    let selector = Selector::new(prefixes.iter().map(Vec::as_slice).zip(0..));
    move |value| selector.select(value)
}

fn prefix(key: usize) -> Vec<u8> {
    format!("k8s:enc:aesgcm:v1:key{key}:").into()
}

fn measure(c: &mut Criterion, name: &str, keys: usize, select: impl Fn(&[u8]) -> Matches) {
    for (case, key, expected) in
        [("first", 1, Some(0)), ("last", keys, Some(keys - 1)), ("miss", keys + 1, None)]
    {
        let value = [prefix(key), vec![0xa5; 256]].concat();
        assert_eq!(select(&value), one(expected));
        c.bench_function(&format!("{name}/{keys}/{case}"), |b| b.iter(|| select(black_box(&value))));
    }
}

fn selectors(c: &mut Criterion) {
    for keys in [1, 2, 8, 64, 1024] {
        let prefixes: Vec<_> = (1..=keys).map(prefix).collect();
        measure(c, "scan", keys, scan(&prefixes));
        measure(c, "binary search", keys, binary_search(&prefixes));
        measure(c, "hash", keys, hash(&prefixes));
        measure(c, "radix tree", keys, radix_tree(&prefixes));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(30).nresamples(2000).warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_millis(400));
    targets = selectors
}
criterion_main!(benches);
