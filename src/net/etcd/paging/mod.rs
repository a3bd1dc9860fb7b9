//! Reading a prefix in order, at a bounded cost to the store.
//!
//! Two rules keep a key from being missed, in whatever order a store keeps its keys. Every request
//! starts at the last key that was read, and never at a key that we made up. And only a request for the
//! whole rest of the prefix can end a scan. All else here affects only the cost.
//!
//! **The store counts every key in a requested range**, however few it returns. Asking each time for the rest of
//! the prefix would cost it time that grows with the square of the keys. So the client halves the range until it
//! holds at most 512 keys, and widens it again when it is used up.
//!
//! **The store builds a whole reply in memory**, and nothing tells a client beforehand how large the values are. So
//! the client asks for at most 40 keys at a time, and joins the replies into a page that is read at one revision.
//! It asks for fewer if the values are large, and after a timeout.
//!
//! Each scan first checks that the store answers a narrow range correctly. kine up to 0.15 does not. On such a
//! store each page is one request for up to 1,000 keys, so the cost grows with the square of the keys, and a page
//! of large values takes much memory.
//!
//! On MySQL, kine sorts keys without regard to case, and a range that starts just after a key skips some of the
//! next ones.

mod cursor;
#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;
mod window;

use std::collections::VecDeque;
use std::sync::Mutex;

use bytes::Bytes;

use self::cursor::Cursor;
use super::messages::{RangeReply, RangeRequest};
use crate::error::Result;
use crate::rotation::Page;
use crate::support::fork::PerProcess;
use crate::support::sync::locked;

/// A scan whose cursor has been pushed out by others only has to find its range again.
const MAX_CURSORS: usize = 64;

/// Whatever answers a Range request.
pub(super) trait Ranges: Sync {
    fn range(&self, request: RangeRequest) -> impl Future<Output = Result<RangeReply>> + Send;
}

/// Remembers where unfinished scans stand, since `Store::range` is told only their last key.
pub(super) struct Pager(PerProcess<Mutex<VecDeque<Cursor>>>);

impl Pager {
    pub(super) fn new() -> Self {
        Self(PerProcess::new())
    }

    pub(super) async fn page(
        &self,
        store: &impl Ranges,
        prefix: String,
        after: Option<Bytes>,
        limit: usize,
    ) -> Result<Page> {
        let mut cursor = self.take(&prefix, after.as_ref()).unwrap_or_else(|| Cursor::new(prefix, after));
        let page = cursor.next_page(store, limit.max(1)).await?;
        if page.more {
            let shared = self.0.get();
            let mut cursors = locked(shared.lock());
            cursors.truncate(MAX_CURSORS - 1);
            cursors.push_front(cursor);
        }
        Ok(page)
    }

    fn take(&self, prefix: &str, after: Option<&Bytes>) -> Option<Cursor> {
        let shared = self.0.get();
        let mut cursors = locked(shared.lock());
        let position = cursors.iter().position(|cursor| cursor.is_at(prefix, after))?;
        cursors.remove(position)
    }
}
