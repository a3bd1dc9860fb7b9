//! Paging through a store, without trusting it to do that right.

use std::collections::VecDeque;
use std::task::Poll;

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::checkpoint::Checkpoint;
use super::judge::KeyIds;
use super::settings::{Progress, Scan};
use super::summary::{Outcome, Problem, Summary, incomplete};
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::store::{Page, Record, Store};

/// A damaged value or a lost key can fail as an outage would. After this many in a row, ask the KMS.
const MAX_UNAVAILABLE: u32 = 32;

pub(super) struct Walk<'s, 'a, S> {
    scan: &'s Scan<'a, S>,
    /// Those not yet finished.
    prefixes: VecDeque<String>,
    /// The last key read.
    pub(super) after: Option<Bytes>,
    /// The revisions of the first page and of the latest.
    pub(super) revisions: Option<(i64, i64)>,
    pub(super) summary: Summary,
    scanned: u64,
    total: Option<u64>,
    unavailable: u32,
}

impl<'s, 'a, S: Store> Walk<'s, 'a, S> {
    pub(super) fn new(scan: &'s Scan<'a, S>, after: Option<Bytes>) -> Result<Self> {
        let mut prefixes = scan.scope.prefixes(&*scan.layout)?;
        if let Some(after) = &after {
            prefixes.retain(|prefix| after.starts_with(prefix.as_bytes()) || after[..] < *prefix.as_bytes());
        }
        let summary = Summary::default();
        Ok(Self {
            scan,
            prefixes: prefixes.into(),
            after,
            revisions: None,
            summary,
            scanned: 0,
            total: None,
            unavailable: 0,
        })
    }

    /// The next records, or `None` once the store has said that there are no more.
    pub(super) async fn next_page(&mut self) -> Result<Option<Vec<Record>>> {
        let Some(prefix) = self.prefixes.front() else {
            return Ok(None);
        };
        self.check_cancelled()?;
        yield_now().await;
        let after = self.after.as_deref().filter(|after| after.starts_with(prefix.as_bytes()));
        let page = self.scan.store.range(prefix, after, self.scan.page_size).await?;
        if let Some(fault) = fault(&page, prefix, after, self.revisions) {
            return Err(Error::new(
                ErrorKind::Rejected,
                format_args!("the store cannot be scanned: {fault}"),
            ));
        }
        if !page.more {
            self.prefixes.pop_front();
        }
        self.revisions = Some((self.revisions.map_or(page.revision, |(first, _)| first), page.revision));
        self.after = page.records.last().map(|record| record.key.clone()).or(self.after.take());
        self.total = page.remaining.map(|remaining| self.scanned.saturating_add(remaining)).or(self.total);
        self.scanned += page.records.len() as u64;
        Ok(Some(page.records))
    }

    /// Runs `visit` on several records at once, and counts the outcomes. `None` means cancelled.
    pub(super) async fn visit<F>(
        &mut self,
        records: Vec<Record>,
        registry: &Registry,
        visit: impl Fn(Record) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<Option<Outcome>>>,
    {
        let (scan, mut unvisited) = (self.scan, records.len());
        let visits = records.into_iter().take_while(|_| !scan.cancel.is_cancelled()).map(|record| {
            let (key, outcome) = (record.key.clone(), visit(record));
            async { (key, outcome.await) }
        });
        let mut outcomes = stream::iter(visits).buffer_unordered(scan.concurrency);
        while let Some((key, outcome)) = outcomes.next().await {
            if let Some(outcome) = outcome? {
                self.count(key, outcome);
                unvisited -= 1;
            }
            if self.unavailable >= MAX_UNAVAILABLE {
                KeyIds::poll(registry).await?;
                self.unavailable = 0;
            }
        }
        if unvisited > 0 { Err(cancelled()) } else { Ok(()) }
    }

    fn count(&mut self, key: Bytes, outcome: Outcome) {
        match &outcome {
            Outcome::Failed(error) => {
                (self.scan.on_problem)(&Problem { key: key.clone(), error: error.clone() });
                self.unavailable += u32::from(error.is_retryable());
            }
            _ => self.unavailable = 0,
        }
        self.summary.add(key, outcome);
    }

    pub(super) fn report(&self, checkpoint: Option<&Checkpoint>) {
        let total = self.total.map(|total| total.max(self.scanned));
        (self.scan.on_progress)(&Progress { scanned: self.scanned, total, checkpoint });
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.scan.cancel.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }
}

pub(in crate::rotation) fn cancelled() -> Error {
    incomplete("the job was cancelled")
}

/// A store that does any of these could hide keys from a scan, or keep it from ending.
fn fault(
    page: &Page,
    prefix: &str,
    after: Option<&[u8]>,
    revisions: Option<(i64, i64)>,
) -> Option<&'static str> {
    let keys = || page.records.iter().map(|record| &record.key[..]);
    if page.more && page.records.is_empty() {
        Some("it promised more keys and gave none")
    } else if !keys().all(|key| key.starts_with(prefix.as_bytes())) {
        Some("it gave a key outside the range")
    } else if !after.into_iter().chain(keys()).is_sorted_by(|a, b| a < b) {
        Some("it gave keys out of order")
    } else if revisions.is_some_and(|(_, latest)| page.revision < latest) {
        Some("its revision went back, as after a restore")
    } else {
        None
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
