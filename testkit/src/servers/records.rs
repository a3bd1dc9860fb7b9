//! Filling a store, and reading it back.

use futures_util::StreamExt;
use k8s_enc::etcd::EtcdStore;
use k8s_enc::rotation::{Record, Store, Swap};

use super::etcd::Etcd;
use crate::grpc::{Client, field};

/// To etcd, a key that does not exist has revision 0.
pub fn create_all(store: &EtcdStore, values: impl IntoIterator<Item = (String, Vec<u8>)>) {
    let create = async |(key, value): (String, Vec<u8>)| {
        match store.swap(&Record::new(key, "", 0), value.clone().into()).await.unwrap() {
            Swap::Done => {}
            // A busy store has made the write after its deadline, and the retry has found it.
            Swap::Conflict(found) => assert!(found.value == value),
            other => panic!("{other:?}"),
        }
    };
    pollster::block_on(futures_util::stream::iter(values).map(create).buffer_unordered(64).count());
}

/// Puts values into etcd many times faster than [`create_all`], in transactions that kine would refuse.
pub fn load(etcd: &Etcd, values: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>) {
    let (client, mut puts) = (Client::new(&etcd.url), Vec::new());
    let commit = |puts: &[Vec<u8>]| drop(client.kv("Txn", &puts.concat()).message());
    for (key, value) in values {
        let put = field(2, field(2, [field(1, key), field(2, value)].concat()));
        // etcd's default limits are 128 operations and 1.5 MiB.
        if puts.len() == 128 || puts.iter().map(Vec::len).sum::<usize>() + put.len() > 1_400_000 {
            commit(&std::mem::take(&mut puts));
        }
        puts.push(put);
    }
    commit(&puts);
}

pub fn all_records(store: &EtcdStore) -> Vec<Record> {
    records_under(store, "/", 1000)
}

/// The keys in the order in which the store gives them, in pages of at most `limit`.
pub fn keys_under(store: &EtcdStore, prefix: &str, limit: usize) -> Vec<Vec<u8>> {
    records_under(store, prefix, limit).into_iter().map(|record| record.key.into()).collect()
}

fn records_under(store: &EtcdStore, prefix: &str, limit: usize) -> Vec<Record> {
    let mut all: Vec<Record> = Vec::new();
    loop {
        let after = all.last().map(|last| &last.key[..]);
        let page = pollster::block_on(store.range(prefix, after, limit)).unwrap();
        assert!(page.records.len() <= limit && !(page.more && page.records.is_empty()));
        all.extend(page.records);
        if !page.more {
            return all;
        }
    }
}
