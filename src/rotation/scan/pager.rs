//! Paging through a store, without trusting it to do that right.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::task::Poll;

use bytes::Bytes;

use super::setup::{Progress, Scan};
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::report::Checkpoint;
use crate::rotation::store::{Page, Record, Store};

pub(crate) struct Pager<'s, S> {
    scan: &'s Scan<'s, S>,
    /// Those not yet finished.
    prefixes: VecDeque<String>,
    page_size: usize,
    /// The last key read under the current prefix.
    after: Option<Bytes>,
    orders: Orders,
    revisions: Option<(i64, i64)>,
    scanned: u64,
    total: Option<u64>,
}

impl<S: Store> Scan<'_, S> {
    pub(crate) fn pager(&self, prefixes: Vec<String>) -> Pager<'_, S> {
        Pager {
            scan: self,
            prefixes: prefixes.into(),
            page_size: self.page_size,
            after: None,
            orders: Orders(FOLDS.into()),
            revisions: None,
            scanned: 0,
            total: None,
        }
    }
}

impl<S: Store> Pager<'_, S> {
    /// Keeps a page to ten seconds of work at `rate`. A checkpoint is saved, and a plan asks the servers,
    /// only between two pages.
    pub(super) fn fit_to(&mut self, rate: NonZeroU32) {
        self.page_size = self.page_size.min((rate.get() as usize).saturating_mul(10));
    }

    /// Goes through `prefixes` once more. Call it once the pages have ended.
    pub(super) fn start_again(&mut self, prefixes: Vec<String>) {
        (self.prefixes, self.scanned) = (prefixes.into(), 0);
    }

    /// The next records, or `None` once the store has had no more to give.
    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<Record>>> {
        while let Some(prefix) = self.prefixes.front().cloned() {
            let records = self.read(&prefix).await?;
            // Only an empty page ends a prefix. A store that got `more` wrong would hide the rest from every scan.
            self.after = records.last().map(|record| record.key.clone());
            if self.after.is_some() {
                return Ok(Some(records));
            }
            self.prefixes.pop_front();
        }
        Ok(None)
    }

    async fn read(&mut self, prefix: &str) -> Result<Vec<Record>> {
        self.scan.cancel.check()?;
        yield_now().await;
        let page = self.scan.store.range(prefix, self.after.as_deref(), self.page_size).await?;
        self.check(&page, prefix).map_err(|fault| {
            Error::new(ErrorKind::Rejected, format_args!("the store cannot be scanned: {fault}"))
        })?;
        self.revisions.get_or_insert((page.revision, 0)).1 = page.revision;
        if let Some(remaining) = page.remaining {
            self.total = Some(self.scanned.saturating_add(remaining));
        }
        self.scanned += page.records.len() as u64;
        Ok(page.records)
    }

    /// A store that does any of these could hide keys from a scan, or keep it from ending.
    fn check(&mut self, page: &Page, prefix: &str) -> Result<(), &'static str> {
        if page.more && page.records.is_empty() {
            return Err("it promised more keys and gave none");
        }
        if self.revisions.is_some_and(|(_, latest)| page.revision < latest) {
            return Err("its revision went back, as after a restore");
        }
        let mut previous = self.after.as_ref();
        for Record { key, .. } in &page.records {
            let is_within = self.orders.note_within(prefix.as_bytes(), key);
            if !is_within {
                return Err("it gave a key outside the range");
            }
            let is_in_order = previous.is_none_or(|previous| self.orders.note_after(previous, key));
            if !is_in_order {
                return Err("it gave keys out of order");
            }
            previous = Some(key);
        }
        Ok(())
    }

    /// The store's revision at the first page, and at the latest.
    pub(in crate::rotation) fn revisions(&self) -> (i64, i64) {
        self.revisions.unwrap_or_default()
    }

    pub(crate) fn report_progress(&self, checkpoint: Option<&Checkpoint>) {
        let total = self.total.map(|total| total.max(self.scanned));
        (self.scan.on_progress)(&Progress { scanned: self.scanned, total, checkpoint });
    }
}

/// Lets other tasks run, since a store in memory never makes a job wait.
async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if yielded {
            return Poll::Ready(());
        }
        yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// etcd orders keys by their bytes. kine on MySQL ignores case, and databases differ in the case that
/// they fold to, which decides whether `_` comes before the letters or after them.
const FOLDS: [fn(&u8) -> u8; 3] = [|byte| *byte, u8::to_ascii_uppercase, u8::to_ascii_lowercase];

/// The orders that a store's keys have kept to so far.
///
/// Any one order will do: a scan whose keys rise in it comes to an end, and passes no key over.
struct Orders(Vec<fn(&u8) -> u8>);

impl Orders {
    /// Keeps the orders in which `key` is under `prefix`, and says whether any is left.
    fn note_within(&mut self, prefix: &[u8], key: &[u8]) -> bool {
        if !key.starts_with(prefix) {
            self.0.retain(|&fold| compare(fold, &key[..key.len().min(prefix.len())], prefix).is_eq());
        }
        !self.0.is_empty()
    }

    /// Keeps the orders in which `key` comes after `previous`, and says whether any is left.
    fn note_after(&mut self, previous: &[u8], key: &[u8]) -> bool {
        // What two keys have in common is equal in every order.
        let common = previous.iter().zip(key).take_while(|(a, b)| a == b).count();
        self.0.retain(|&fold| compare(fold, &previous[common..], &key[common..]).is_lt());
        !self.0.is_empty()
    }
}

fn compare(fold: fn(&u8) -> u8, a: &[u8], b: &[u8]) -> Ordering {
    a.iter().map(fold).cmp(b.iter().map(fold))
}
