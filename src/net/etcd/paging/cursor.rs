//! One scan's place in a prefix, and how it puts a page together from short replies.

use bytes::Bytes;
use prost::Message;

use super::Ranges;
use super::window::Windows;
use crate::error::{ErrorKind, Result};
use crate::net::etcd::call::MIN_LIMIT;
use crate::net::etcd::messages::{RangeReply, RangeRequest};
use crate::rotation::{Page, Record};

/// Nothing tells a value's size before etcd has built the whole reply, which takes it up to four
/// times the reply's length. With this many values of 1.5 MiB, that is under 256 MiB.
const MAX_REQUEST_KEYS: usize = 40;
/// We ask for about this many bytes, going by the last reply.
const USUAL_REPLY_LEN: usize = 4 << 20;
/// A page takes no more replies once it has this many bytes.
const FULL_PAGE_LEN: usize = 2 << 20;
const MAX_FAILED_PROBES: u32 = 3;

pub(super) struct Cursor {
    prefix: String,
    after: Option<Bytes>,
    support: Support,
    windows: Windows,
    /// How many keys to ask for next.
    request_keys: usize,
    /// Whether a request has been cut down, as after a timeout. They grow slowly from then on.
    was_cut: bool,
    /// About how many keys of the prefix come after `after`.
    left: u64,
}

/// Whether the store can read a part of a prefix at a given revision.
#[derive(Clone, Copy, PartialEq)]
enum Support {
    Unknown {
        failed_probes: u32,
    },
    Narrow {
        serializable: bool,
    },
    /// Each request costs as much as the rest of the prefix, so a page is one long request.
    WholePrefix,
}

impl Cursor {
    pub(super) fn new(prefix: String, after: Option<Bytes>) -> Self {
        // On MySQL, a key can be under the prefix and have it in another case.
        let is_under = |key: &Bytes| {
            key.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        Self {
            after: after.filter(|after| after[..] >= *prefix.as_bytes() || is_under(after)),
            prefix,
            support: Support::Unknown { failed_probes: 0 },
            windows: Windows::default(),
            request_keys: 32,
            was_cut: false,
            left: 0,
        }
    }

    pub(super) fn is_at(&self, prefix: &str, after: Option<&Bytes>) -> bool {
        self.prefix == prefix && self.after.as_ref() == after
    }

    /// All of a page is read at the revision of its first reply.
    pub(super) async fn next_page(&mut self, store: &impl Ranges, limit: usize) -> Result<Page> {
        let (mut page, mut len) = (Page::new(Vec::new(), true, 0), 0);
        loop {
            // A full page goes on asking only to learn whether there are more keys.
            let room = if len < FULL_PAGE_LEN { limit - page.records.len() } else { 0 };
            let wanted = room.min(self.request_keys);
            let request = self.request(wanted, page.revision);
            let reply = match store.range(request.clone()).await {
                Ok(reply) => reply,
                Err(error) if error.kind() == ErrorKind::InvalidInput && wanted > 1 => {
                    self.request_keys = wanted.div_ceil(8);
                    continue;
                }
                Err(error) if request.revision == 0 => return Err(error),
                // The revision may be compacted, or may not have reached this member. Any other cause
                // will show again in the next request, which asks for the latest.
                Err(_) if page.records.is_empty() => {
                    page.revision = 0;
                    continue;
                }
                Err(_) => break,
            };
            if request.revision == 0 {
                page.revision = reply.header.revision;
            }
            self.probe(store, &request, &reply).await;
            self.resize(&request, &reply);
            len += reply.encoded_len();

            let (records, range_has_more) = self.advance(reply, wanted);
            let is_stuck = records.is_empty();
            page.records.extend(records);
            if range_has_more {
                let is_full = page.records.len() == limit || len >= FULL_PAGE_LEN;
                if is_full || is_stuck || !matches!(self.support, Support::Narrow { .. }) {
                    break;
                }
            } else if self.windows.end().is_some() {
                self.windows.widen();
            } else {
                page.more = false;
                break;
            }
        }
        page.remaining = Some(self.left.saturating_add(page.records.len() as u64));
        Ok(page)
    }

    /// It starts at the last key itself. kine turns "that key and a NUL" into a later one on MySQL and
    /// PostgreSQL, and so would pass over `admin role` after `admin`.
    fn request(&self, wanted: usize, revision: i64) -> RangeRequest {
        let prefix_end = || format!("{}0", self.prefix.strip_suffix('/').unwrap_or(&self.prefix)).into();
        RangeRequest {
            key: self.after.clone().unwrap_or_else(|| self.prefix.clone().into()),
            range_end: self.windows.end().map_or_else(prefix_end, narrow_end),
            limit: wanted.max(1) as i64 + i64::from(self.after.is_some()),
            revision,
            serializable: revision != 0 && self.support == Support::Narrow { serializable: true },
        }
    }

    /// Asks again for the first keys of `reply`, the way a narrow request would, and compares.
    async fn probe(&mut self, store: &impl Ranges, request: &RangeRequest, reply: &RangeReply) {
        let Support::Unknown { failed_probes } = self.support else {
            return;
        };
        let expected: Vec<_> = reply.kvs.iter().take(MIN_LIMIT as usize).map(|kv| &kv.key).collect();
        let Some(last) = expected.last().filter(|_| reply.more) else {
            return;
        };
        let (revision, serializable) = (reply.header.revision, reply.header.is_from_etcd());
        let (key, limit) = (request.key.clone(), expected.len() as i64);
        let narrow = RangeRequest { key, range_end: narrow_end(last), limit, revision, serializable };
        self.support = match store.range(narrow).await {
            Ok(again) if revision > 0 && again.kvs.iter().map(|kv| &kv.key).eq(expected) => {
                Support::Narrow { serializable }
            }
            Err(_) if failed_probes + 1 < MAX_FAILED_PROBES => {
                Support::Unknown { failed_probes: failed_probes + 1 }
            }
            _ => Support::WholePrefix,
        };
    }

    fn resize(&mut self, request: &RangeRequest, reply: &RangeReply) {
        if reply.kvs.is_empty() {
            return;
        }
        if reply.more && (reply.kvs.len() as i64) < request.limit {
            (self.request_keys, self.was_cut) = (reply.kvs.len() - 1, true);
        }
        let grown = if self.was_cut { self.request_keys + 1 } else { self.request_keys * 4 };
        let fitting = USUAL_REPLY_LEN.saturating_mul(reply.kvs.len()) / reply.encoded_len();
        let most = if self.support == Support::WholePrefix { usize::MAX } else { MAX_REQUEST_KEYS };
        self.request_keys = grown.min(fitting).clamp(1, most);
    }

    /// Moves past at most `wanted` new records. Gives them, and whether their range has more.
    fn advance(&mut self, reply: RangeReply, wanted: usize) -> (Vec<Record>, bool) {
        let repeated = usize::from(reply.kvs.first().is_some_and(|kv| Some(&kv.key) == self.after.as_ref()));
        let has_more = reply.more || reply.kvs.len() - repeated > wanted;
        let records: Vec<_> = reply.kvs.into_iter().skip(repeated).take(wanted).map(Record::from).collect();

        let count = u64::try_from(reply.count).unwrap_or(0).saturating_sub(repeated as u64);
        let in_prefix = if self.windows.end().is_none() { count } else { self.left };
        self.left = in_prefix.saturating_sub(records.len() as u64);
        if let Some(last) = records.last() {
            self.after = Some(last.key.clone());
        }
        if let (Support::Narrow { .. }, Some(last), true) = (self.support, &self.after, has_more) {
            self.windows.narrow(&self.prefix, last, count, count.saturating_sub(records.len() as u64));
        }
        (records, has_more)
    }
}

/// kine up to 0.15 reads the folder whose name is the range's end less one, and so could jump ahead.
/// With this last byte, that name ends in a space, and the answer is empty.
fn narrow_end(end: &[u8]) -> Bytes {
    [end, b"!"].concat().into()
}
