//! The arguments that an operator gets wrong, and the store that a run then meets.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::rotation::store::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slip {
    /// Nothing writes to it.
    Copy,
    /// Its servers renew these Leases, and its revisions are this far from ours.
    AnotherStore {
        has_our_names: bool,
        offset: i64,
    },
    SecondStore {
        is_told_by_readiness: bool,
    },
    /// The last server is not named.
    UnnamedServer,
    /// Each server's hash is that of the live file.
    FileSum,
    NarrowScan,
}

pub(super) const SLIPS: [(&str, Slip); 9] = [
    ("a copy", Slip::Copy),
    ("another store", Slip::AnotherStore { has_our_names: false, offset: 0 }),
    ("a busier store on hosts of our names", Slip::AnotherStore { has_our_names: true, offset: 100_000 }),
    ("a quieter store on hosts of our names", Slip::AnotherStore { has_our_names: true, offset: -100_000 }),
    ("a second store that is told", Slip::SecondStore { is_told_by_readiness: true }),
    ("a second store that is not told", Slip::SecondStore { is_told_by_readiness: false }),
    ("an unnamed server", Slip::UnnamedServer),
    ("the sum of the live file", Slip::FileSum),
    ("a narrow scan", Slip::NarrowScan),
];

#[derive(Clone)]
pub(super) struct Etcd {
    pub(super) records: BTreeMap<Bytes, Record>,
    pub(super) revision: i64,
}

impl Etcd {
    pub(super) fn put(&mut self, key: Bytes, value: Bytes) {
        self.revision += 1;
        self.records.insert(key.clone(), Record::new(key, value, self.revision));
    }

    pub(super) fn renew(&mut self, lease: &str) {
        let object = format!(r#"{{"apiserver.kubernetes.io/identity":{}}}"#, self.revision);
        self.put(format!("/registry/leases/kube-system/{lease}").into(), object.into());
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &Record> {
        self.records.values().filter(|record| record.key.starts_with(b"/registry/secrets/"))
    }
}

pub(super) fn lease_name(server: usize) -> String {
    format!("apiserver-{server}")
}
