//! Filling a store, and reading it back.

use futures_util::StreamExt;
use k8s_enc::etcd::EtcdStore;
use k8s_enc::rotation::{Record, Store, Swap};

/// To etcd, a key that does not exist has revision 0.
pub(crate) fn create_all(store: &EtcdStore, values: impl IntoIterator<Item = (String, Vec<u8>)>) {
    let create =
        |(key, value): (String, Vec<u8>)| async { store.swap(&Record::new(key, "", 0), value.into()).await };
    let results = futures_util::stream::iter(values).map(create).buffer_unordered(64);
    pollster::block_on(results.for_each(async |swap| assert!(matches!(swap.unwrap(), Swap::Done))));
}

pub(crate) fn all_records(store: &EtcdStore) -> Vec<Record> {
    let mut all: Vec<Record> = Vec::new();
    loop {
        let page = pollster::block_on(store.range("/", all.last().map(|last| &last.key[..]), 1000)).unwrap();
        all.extend(page.records);
        if !page.more {
            return all;
        }
    }
}
