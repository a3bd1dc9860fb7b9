//! Through the shim, each method answers byte for byte as an etcd that holds the plaintext does.

use bytes::Bytes;
use tonic::Code;

use super::{PLAIN, SECRET, contains, has_seen, put, secrets_only, under};
use testkit::grpc::{Client, field, integer};
use testkit::servers::{Backend, Etcd, all_records, free_port};
use testkit::shims::Shim;

const POD: &str = "/registry/pods/default/web";

fn calls() -> Vec<(&'static str, Vec<u8>)> {
    let secret = |name: &str| put(&format!("{SECRET}-{name}"), &format!("{PLAIN} {name}"));
    let long = |name: &str| put(&format!("{SECRET}-{name}"), &PLAIN.repeat(30_000));
    let all = || under("/registry");
    let (put_prev_kv, delete_prev_kv, ignore_value) = (integer(4, 1), integer(3, 1), integer(5, 1));
    let if_version_is = |version| field(1, [field(3, SECRET), integer(4, version)].concat());
    // One operation of each kind, in the branch with this number.
    let branch = |number, name: &str| {
        let delete = [field(1, format!("{SECRET}-old-{name}")), delete_prev_kv.clone()].concat();
        let ops = [field(2, [secret(name), put_prev_kv.clone()].concat()), field(1, all()), field(3, delete)];
        ops.map(|op| field(number, op)).concat()
    };
    let inner = [if_version_is(99), branch(2, "not-taken"), branch(3, "b")].concat();

    let mut calls = Vec::from(["a", "b", "old-a", "old-b"].map(|name| ("Put", secret(name))));
    calls.extend([
        ("Put", put(SECRET, PLAIN)),
        ("Put", put(POD, "a Pod")),
        ("Put", put("compact_rev_key", "1")),
        ("Put", put(&format!("{SECRET}-empty"), "")),
        ("Put", [put(SECRET, &format!("{PLAIN} again")), put_prev_kv.clone()].concat()),
        ("Put", [field(1, SECRET), ignore_value.clone(), put_prev_kv.clone()].concat()),
        // Of a field that comes twice, the last counts.
        ("Put", [put(POD, PLAIN), secret("twice")].concat()),
        ("Put", [field(2, PLAIN), field(1, format!("{SECRET}-value-first"))].concat()),
        // etcd refuses these three: a value with `ignore_value`, a missing lease, and a future revision.
        ("Put", [put(SECRET, PLAIN), ignore_value].concat()),
        ("Put", [put(SECRET, PLAIN), integer(3, 77)].concat()),
        ("Range", [all(), integer(4, 999)].concat()),
        ("Range", all()),
        ("Range", field(1, "/absent")),
        // With a limit, at an old revision, sorted by mod_revision, `keys_only`, and `count_only`.
        ("Range", [all(), integer(3, 2)].concat()),
        ("Range", [all(), integer(4, 6)].concat()),
        ("Range", [all(), integer(5, 2), integer(6, 3)].concat()),
        ("Range", [all(), integer(8, 1)].concat()),
        ("Range", [all(), integer(9, 1)].concat()),
        ("RangeStream", all()),
        ("Txn", [if_version_is(3), branch(2, "a"), field(2, field(4, inner))].concat()),
        ("Put", long("long-1")),
        ("Put", long("long-2")),
        ("Put", long("long-3")),
        ("DeleteRange", [under("/registry/secrets"), delete_prev_kv].concat()),
        ("Put", put(SECRET, &format!("{PLAIN} last"))),
    ]);
    calls
}

/// The status and the messages of each call, and then of a watch of all that they did.
fn transcript(url: &str) -> Vec<(&'static str, Code, String, Vec<Bytes>)> {
    let client = Client::new(url);
    let make = |(method, request): (&'static str, Vec<u8>)| {
        let reply = client.kv(method, &request);
        (method, reply.status.code(), reply.status.message().to_owned(), reply.messages)
    };
    let mut transcript: Vec<_> = calls().into_iter().map(make).collect();

    // From the first revision, with `prev_kv`, in fragments.
    let mut watch = client.watch(&[under("/registry"), integer(3, 1), integer(6, 1), integer(8, 1)].concat());
    let mut fragments = vec![watch.next_message().unwrap()];
    while !contains(fragments.last().unwrap(), &format!("{PLAIN} last")) {
        fragments.push(watch.next_message().unwrap());
    }
    assert!(fragments.len() > 1);
    transcript.push(("Watch", Code::Ok, String::new(), fragments));
    transcript
}

fn answers_as_etcd_does(backend: Backend) {
    // With the same peer address, the two servers have the same IDs, which are in every reply.
    let peer_port = free_port();
    let start = || {
        let mut etcd = Etcd::member_as(backend, &[peer_port], 0);
        etcd.start();
        etcd.wait();
        etcd
    };
    let etcd = start();
    let expected = transcript(&etcd.url);
    assert!(has_seen(&etcd, PLAIN));
    let failures = expected.iter().filter(|(_, code, ..)| *code != Code::Ok).count();
    assert_eq!(failures, if backend == Backend::Etcd37 { 3 } else { 4 }, "only 3.7 has RangeStream");
    drop(etcd);

    let etcd = start();
    let shim = Shim::start(&etcd.url, &secrets_only());
    for (i, (ours, theirs)) in transcript(&shim.url).iter().zip(&expected).enumerate() {
        assert!(ours == theirs, "call {i}, {}, differs: {:?} {}", ours.0, ours.1, ours.2);
    }
    assert!(!has_seen(&etcd, PLAIN));
    let [pod, secret] = &all_records(&etcd.store())[..] else { panic!("expected two records") };
    assert!(pod.value == "a Pod" && secret.value.starts_with(b"k8s:enc:aesgcm:v1:key1:"));
}

#[test]
fn on_etcd_3_4() {
    answers_as_etcd_does(Backend::Etcd34);
}

#[test]
fn on_etcd_3_6() {
    answers_as_etcd_does(Backend::Etcd36);
}

#[test]
fn on_etcd_3_7() {
    answers_as_etcd_does(Backend::Etcd37);
}

#[test]
fn kine_serves_too() {
    let kine = Etcd::started_as(Backend::KineSqlite, &[]);
    let shim = Shim::start(&kine.url, &secrets_only());
    let client = Client::new(&shim.url);
    let mut watch = client.watch(&under("/registry/secrets"));
    let if_absent = field(1, [integer(2, 2), field(3, SECRET), integer(6, 0)].concat());
    client.kv("Txn", &[if_absent, field(2, field(2, put(SECRET, PLAIN)))].concat()).message();

    assert!(contains(&watch.next_message().unwrap(), PLAIN));
    assert_eq!(shim.ctl(&["get", SECRET, "--print-value-only"]).trim(), PLAIN);
    assert!(kine.ctl(&["get", SECRET, "--print-value-only"], b"").starts_with("k8s:enc:aesgcm:v1:key1:"));
}
