//! Reading a prefix in order, at a bounded cost to the store.
//!
//! Two rules keep a key from being missed, in whatever order a store keeps its keys. Every request
//! starts at the last key that was read, and never at a key that we made up. And only a request for the
//! whole rest of the prefix can end a scan. All else here affects only the cost.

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
