use bytes::Bytes;
use fastrand::Rng;
use pollster::block_on;

use super::model::{Dialect, Model, PASSING};
use super::*;
use crate::net::etcd::messages::KeyValue;

type Shape = fn(&mut Rng, usize) -> Vec<u8>;

const TEXT_SHAPES: [(&str, Shape); 7] = [
    ("numbered", |_, i| format!("/r/secrets/default/{i:09}").into()),
    ("unpadded", |_, i| format!("/r/secrets/default/s{i}").into()),
    ("random", |rng, _| format!("/r/secrets/default/{}", word(rng, 12)).into()),
    ("a long prefix", |_, i| format!("/r/{}/{i}", "long".repeat(60)).into()),
    ("many namespaces", |rng, i| format!("/r/secrets/team-{}/{}", i / 3, word(rng, 5)).into()),
    ("long namespaces", |_, i| {
        format!("/r/secrets/t{}-production/sh.helm.release.v1.app.v{i}", i / 700).into()
    }),
    ("folders", |rng, i| format!("/r/{}{}/{i}", word(rng, 1), ["", "-a", "0", " b"][i % 4]).into()),
];
const BINARY: Shape = |rng, _| {
    let tail = (0..rng.usize(1..14)).map(|_| rng.choice([0, 1, b'/', 0x7f, 0x80, 0xff, 0xff]).unwrap());
    b"/r/".iter().copied().chain(tail).collect()
};

fn word(rng: &mut Rng, len: usize) -> String {
    (0..len).map(|_| rng.alphanumeric()).collect()
}

struct Scan {
    after: Option<Bytes>,
    expected: Vec<Bytes>,
    seen: Vec<Bytes>,
}

impl Scan {
    fn new(after: Option<Bytes>, expected: Vec<Bytes>) -> Self {
        Self { after, expected, seen: Vec::new() }
    }

    /// False once the scan has ended.
    fn step(&mut self, pager: &Pager, model: &Model, limit: usize) -> bool {
        let page = block_on(pager.page(model, "/r/".into(), self.after.clone(), limit)).unwrap();
        assert!(page.records.len() <= limit && !(page.more && page.records.is_empty()));
        self.after = page.records.last().map(|record| record.key.clone());
        self.seen
            .extend(page.records.into_iter().map(|record| record.key).filter(|key| !key.ends_with(PASSING)));
        assert!(
            page.more || self.seen == self.expected,
            "{} keys of {}",
            self.seen.len(),
            self.expected.len()
        );
        page.more
    }
}

fn scan_all(model: &Model) {
    let (pager, mut scan) = (Pager::new(), Scan::new(None, model.keys()));
    while scan.step(&pager, model, 1000) {}
}

#[test]
fn no_key_is_missed_on_any_store_by_scans_that_start_anywhere() {
    use Dialect::*;

    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let dialect = [Etcd, Mysql, OldKine, TwoFaced, LatestOnly][seed as usize % 5];
        let mut shapes = TEXT_SHAPES.map(|(_, shape)| shape).to_vec();
        shapes.extend((dialect != Mysql).then_some(BINARY));
        rng.shuffle(&mut shapes);
        shapes.truncate(rng.usize(1..4));
        let mut keys: Vec<_> =
            (0..rng.usize(1..4000)).map(|i| shapes[i % shapes.len()](&mut rng, i)).collect();
        let mut starts = vec![None, Some(b"/a".to_vec()), Some(b"/z".to_vec())];
        starts.extend([rng.choice(keys.clone()), Some(shapes[0](&mut rng, 777))]);
        keys.extend(["/r", "/r.", "/r0", "/r0/a"].map(Vec::from));

        let model = Model::new(dialect, keys.into_iter().map(|key| (key, 1)));
        let scan_from = |after: Option<Vec<u8>>| {
            let (mut expected, start) = (model.keys(), after.as_ref().map(|after| dialect.place(after)));
            expected.retain(|key| key.starts_with(b"/r/") && Some(dialect.place(key)) > start);
            Scan::new(after.map(Bytes::from), expected)
        };
        let (pager, mut scans) = (Pager::new(), Vec::from_iter(starts.into_iter().map(scan_from)));
        model.state().trouble = Some(rng.fork());
        while !scans.is_empty() {
            scans.retain_mut(|scan| {
                scan.step(&pager, &model, rng.choice([1, 2, 40, 41, 300, usize::MAX]).unwrap())
            });
        }
    }
}

#[test]
fn the_cost_of_a_key_hardly_grows_with_the_store_whatever_the_names() {
    for (name, shape) in TEXT_SHAPES.into_iter().chain([("binary", BINARY)]) {
        let cost = |count| {
            let mut rng = Rng::with_seed(1);
            let model = Model::new(Dialect::Etcd, (0..count).map(|i| (shape(&mut rng, i), 1)));
            scan_all(&model);
            let (keys, state) = (model.keys().len() as u64, model.state());
            (state.visits / keys, keys / state.requests)
        };
        // Asking for the whole prefix each time would make it 62 visits to a key, and then 250.
        let ((small, _), (large, keys_per_request)) = (cost(5000), cost(20_000));
        assert!(large <= small + 8 && large < 50, "{name}: {small} visits to a key, and then {large}");
        assert!(keys_per_request > 30, "{name}: {keys_per_request} keys to a request");
    }
}

#[test]
fn large_values_after_small_ones_make_no_long_reply() {
    let sizes = [[10; 2700].as_slice(), &[3 << 19; 500], &[10; 100]].concat();
    let model = Model::new(
        Dialect::Etcd,
        sizes.iter().enumerate().map(|(i, len)| (format!("/r/{i:04}").into(), *len)),
    );
    scan_all(&model);
    assert!(model.state().longest_reply < 64 << 20);
}

#[test]
fn a_store_that_cannot_narrow_is_asked_once_for_each_page() {
    for dialect in [Dialect::OldKine, Dialect::LatestOnly] {
        let model = Model::new(dialect, (0..10_000).map(|i| (format!("/r/{i}").into(), 1)));
        scan_all(&model);
        assert!(model.state().requests < 20, "{dialect:?}");
    }
}

#[test]
fn each_page_knows_how_many_keys_remain_and_whether_there_are_more() {
    let model = Model::new(Dialect::Etcd, (0..3000).map(|i| (format!("/r/{i:04}").into(), 1)));
    let (pager, mut after) = (Pager::new(), None);
    for remaining in (1..=30).rev().map(|pages| 100 * pages) {
        let page = block_on(pager.page(&model, "/r/".into(), after, 100)).unwrap();
        assert_eq!((page.records.len(), page.remaining, page.more), (100, Some(remaining), remaining > 100));
        after = page.records.last().map(|record| record.key.clone());
    }
}

#[test]
fn a_store_that_repeats_one_key_for_ever_ends_the_page() {
    struct Stuck;

    impl Ranges for Stuck {
        async fn range(&self, _: RangeRequest) -> Result<RangeReply> {
            let kvs = vec![KeyValue { key: "/r/a".into(), ..Default::default() }];
            let mut reply = RangeReply { kvs, more: true, count: i64::MAX, ..Default::default() };
            reply.header.revision = 1;
            Ok(reply)
        }
    }

    let page = block_on(Pager::new().page(&Stuck, "/r/".into(), Some("/r/a".into()), 10)).unwrap();
    assert!(page.more && page.records.is_empty());
}
