//! What a scan asks of a real etcd, and that it still sees every key.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::Store;
use pollster::block_on;
use prost::Message;

use testkit::grpc::{Action, Client, Proxy};
use testkit::servers::*;

#[derive(Message)]
struct Request {
    #[prost(int64, tag = 3)]
    limit: i64,
}

#[derive(Message)]
struct Reply {
    #[prost(int64, tag = 4)]
    count: i64,
}

fn numbered(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|i| format!("/registry/secrets/default/{i:09}").into()).collect()
}

fn etcd_with(keys: &[Vec<u8>]) -> Etcd {
    let etcd = Etcd::started_as(Backend::Etcd36, &["--unsafe-no-fsync"]);
    load(&etcd, keys.iter().map(|key| (key.clone(), b"v".into())));
    etcd
}

/// To fill in a reply's count, etcd visits every key in the range. It also builds the reply whole.
#[test]
fn etcd_counts_each_key_a_bounded_number_of_times_and_builds_no_long_reply() {
    let (keys, requests) = (numbered(30_000), Arc::new(Mutex::new(Vec::new())));
    let (etcd, seen) = (etcd_with(&keys), Arc::clone(&requests));
    let proxy = Proxy::start(&etcd.url, move |_, message| {
        seen.lock().unwrap().push(message.to_vec());
        Action::Forward
    });
    assert!(keys_under(&EtcdStore::new([&proxy.url], &Options::new()).unwrap(), "/", 1000) == keys);

    let (client, requests) = (Client::new(&etcd.url), requests.lock().unwrap());
    let count = |request: &Vec<u8>| Reply::decode(client.kv("Range", request).message()).unwrap().count;
    let visits = requests.iter().map(count).sum::<i64>() / keys.len() as i64;
    let longest = requests.iter().map(|request| Request::decode(&request[..]).unwrap().limit).max().unwrap();
    assert!(visits < 35 && longest <= 41, "{visits} visits to a key, and up to {longest} keys in a reply");
}

#[test]
fn a_request_that_times_out_is_repeated_for_fewer_keys() {
    let keys = numbered(200);
    let etcd = etcd_with(&keys);
    let slow = Proxy::start(&etcd.url, |_, message| match Request::decode(message).unwrap().limit {
        ..25 => Action::Forward,
        _ => Action::Hang,
    });
    let store = EtcdStore::new([&slow.url], &Options::new().timeout(Duration::from_secs(1))).unwrap();
    assert_eq!(keys_under(&store, "/", 1000), keys);
}

#[test]
fn scans_that_share_a_store_see_every_key_through_a_proxy_under_writes_and_compaction() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut keys = BTreeSet::from_iter(numbered(3000));
    for i in 0..3000 {
        keys.insert(format!("/registry/secrets/namespace-{}-production/token", rng.u32(..)).into());
        keys.insert([&b"/registry/secrets/\xff\xff"[..], &rng.u16(..).to_be_bytes(), b"\xff"].concat());
        keys.insert(format!("/registry/{}/{i}", "long".repeat(50)).into());
    }
    let keys = Vec::from_iter(keys);
    let (etcd, address) = (etcd_with(&keys), format!("127.0.0.1:{}", free_port()));
    let mut proxy = Command::new(tool("etcd"));
    proxy.current_dir(etcd.dir.path()).args(["grpc-proxy", "start", "--endpoints", &etcd.url]);
    proxy.args(["--listen-addr", &address, "--advertise-client-url", &address]);
    let _proxy = Process::logged(&mut proxy, &etcd.dir.path().join("proxy.log"));
    let (store, is_done) =
        (EtcdStore::new([&address], &Options::new().retries(30)).unwrap(), AtomicBool::new(false));

    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                let near = || [rng.choice(&keys).unwrap(), &b"-passing"[..]].concat();
                let passing = BTreeSet::from_iter(std::iter::repeat_with(near).take(5));
                load(&etcd, passing.into_iter().map(|key| (key, Vec::new())));
                let revision = block_on(store.range("/none/", None, 1)).unwrap().revision;
                etcd.ctl(&["compact", &revision.to_string()], b"");
            }
        });
        let store = &store;
        let scans = [90, 1000, 1000, 5000].map(|limit| scope.spawn(move || keys_under(store, "/", limit)));
        let results = scans.map(|scan| scan.join());
        is_done.store(true, Relaxed);
        for mut seen in results.map(Result::unwrap) {
            seen.retain(|key| !key.ends_with(b"-passing"));
            assert!(seen == keys);
        }
    });
}
