//! A store in memory that answers ranges as each real one does, and counts what that costs.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use fastrand::Rng;

use super::Ranges;
use crate::error::{Error, ErrorKind, Result};
use crate::net::etcd::call::Call;
use crate::net::etcd::messages::{Header, KeyValue, RangeReply, RangeRequest};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Etcd,
    /// kine on MySQL, which ignores case and takes only text.
    Mysql,
    /// Takes its prefix from the range's end, and leaves out the key that a range starts at.
    OldKine,
    /// etcd until it is seen to narrow, and then an old kine, as a balancer in front of both might be.
    TwoFaced,
    /// A shim that refuses any revision but the latest.
    LatestOnly,
}

pub(super) struct Model(Mutex<State>);

pub(super) struct State {
    dialect: Dialect,
    /// Each key and the length of its value, by its place in the store's order.
    keys: BTreeMap<Vec<u8>, (Bytes, usize)>,
    revision: i64,
    /// If set, requests meet compaction, timeouts and the writes of others.
    pub(super) trouble: Option<Rng>,
    pub(super) requests: u64,
    pub(super) visits: u64,
    pub(super) longest_reply: usize,
}

/// What ends the keys that others create and delete.
pub(super) const PASSING: &[u8] = b"+passing";
static ZEROS: [u8; 3 << 19] = [0; 3 << 19];

impl Dialect {
    pub(super) fn place(self, key: &[u8]) -> Vec<u8> {
        if self == Self::Mysql { key.to_ascii_uppercase() } else { key.into() }
    }
}

impl Model {
    pub(super) fn new(dialect: Dialect, keys: impl IntoIterator<Item = (Vec<u8>, usize)>) -> Self {
        let keys = keys.into_iter().map(|(key, len)| (dialect.place(&key), (key.into(), len))).collect();
        let state =
            State { dialect, keys, revision: 1, trouble: None, requests: 0, visits: 0, longest_reply: 0 };
        Self(Mutex::new(state))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(super) fn keys(&self) -> Vec<Bytes> {
        self.state().keys.values().map(|(key, _)| key.clone()).collect()
    }
}

impl Ranges for Model {
    async fn range(&self, mut request: RangeRequest) -> Result<RangeReply> {
        let mut state = self.state();
        state.requests += 1;
        match state.trouble.as_mut().map(|rng| rng.u8(..12)) {
            Some(0) if request.revision != 0 => return Err(Error::new(ErrorKind::Rejected, "compacted")),
            Some(1) => request.shrink(),
            Some(2..6) => state.write_near(&request.key),
            _ => {}
        }
        let is_refused = match state.dialect {
            Dialect::Mysql => request.serializable || str::from_utf8(&request.range_end).is_err(),
            Dialect::LatestOnly => request.revision != 0,
            _ => false,
        };
        if is_refused {
            return Err(Error::new(ErrorKind::Rejected, "unsupported"));
        }
        let reply = state.answer(&request);
        let len = reply.kvs.iter().map(|kv| kv.value.len()).sum();
        state.longest_reply = state.longest_reply.max(len);
        if len > request.max_reply_len() { Err(Error::invalid_input("too large")) } else { Ok(reply) }
    }
}

impl State {
    fn write_near(&mut self, key: &[u8]) {
        let next = self.keys.range(self.dialect.place(key)..).nth(self.revision as usize % 50);
        if let Some((place, (key, _))) = next.map(|(place, entry)| (place.clone(), entry.clone())) {
            if key.ends_with(PASSING) {
                self.keys.remove(&place);
            } else {
                let key = [&key[..], PASSING].concat();
                self.keys.insert(self.dialect.place(&key), (key.into(), 0));
            }
        }
        self.revision += 1;
    }

    fn answer(&mut self, request: &RangeRequest) -> RangeReply {
        let (mut start, mut end) = (self.dialect.place(&request.key), self.dialect.place(&request.range_end));
        if self.dialect == Dialect::OldKine || (self.dialect == Dialect::TwoFaced && self.requests > 3) {
            *end.last_mut().unwrap() -= 1;
            let folder = end.strip_suffix(b"/").unwrap_or(&end).to_vec();
            start.push(0);
            (start, end) = (start.max([&folder[..], b"/"].concat()), [&folder[..], b"0"].concat());
        }
        let range = self.keys.range(start.clone()..end.max(start));
        let count = range.clone().count();
        let kvs: Vec<_> = range
            .take(request.limit as usize)
            .map(|(_, (key, len))| KeyValue {
                key: key.clone(),
                value: ZEROS[..*len].into(),
                ..Default::default()
            })
            .collect();
        self.visits += count as u64;
        let header = Header {
            cluster_id: u64::from(self.dialect == Dialect::Etcd),
            member_id: 0,
            revision: self.revision,
        };
        RangeReply { header, more: count > kvs.len(), kvs, count: count as i64 }
    }
}
