//! Writing to a store, side by side and at a pace. Each write is a compare-and-swap.

use std::num::NonZeroU32;
use std::sync::OnceLock;

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::pace::Pace;
use super::setup::Scan;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::store::{Record, Store, Swap};

/// A change to the key of a record.
#[cfg_attr(
    not(all(feature = "backup", unix)),
    expect(dead_code, reason = "only a repair creates and deletes")
)]
pub(crate) enum Write<'r> {
    Swap(&'r Record, Bytes),
    Create(&'r Record, Bytes),
    Delete(&'r Record),
}

pub(crate) struct Sink<'s, S> {
    scan: &'s Scan<'s, S>,
    pace: Pace,
}

impl<'s, S: Store> Sink<'s, S> {
    pub(crate) fn new(scan: &'s Scan<'s, S>, per_second: Option<NonZeroU32>) -> Self {
        Self { scan, pace: Pace::new(per_second) }
    }

    /// Tells `done` the index of each write and the store's answer, which is an error if the store refuses that one value.
    ///
    /// Any other error, or a cancellation, ends the job once the writes under way have ended.
    pub(crate) async fn write(
        &self,
        writes: &[Write<'_>],
        mut done: impl FnMut(usize, Result<Swap>),
    ) -> Result<()> {
        let ending = OnceLock::new();
        let write = |index: usize| {
            let ending = &ending;
            async move { (index, self.write_one(&writes[index], ending).await) }
        };
        let limit = self.scan.concurrency.unwrap_or(self.scan.store.concurrency().max(1));
        let mut answers = stream::iter(0..writes.len()).map(write).buffer_unordered(limit);
        while let Some((index, answer)) = answers.next().await {
            match answer {
                Err(error) if error.kind() != ErrorKind::InvalidInput => _ = ending.set(error),
                answer => done(index, answer),
            }
        }
        ending.get().cloned().map_or(Ok(()), Err)
    }

    async fn write_one(&self, write: &Write<'_>, ending: &OnceLock<Error>) -> Result<Swap> {
        if let Some(error) = ending.get() {
            return Err(error.clone());
        }
        self.pace.wait_for_turn(&self.scan.cancel).await?;
        let store = self.scan.store;
        let (record, answer) = match write {
            Write::Swap(record, value) => (record, store.swap(record, value.clone()).await?),
            Write::Create(record, value) => {
                (record, store.create_if_absent(&record.key, value.clone()).await?)
            }
            Write::Delete(record) => (record, store.delete_if_unchanged(record).await?),
        };
        match answer {
            Swap::Conflict(current) if current.key != record.key => {
                Err(Error::new(ErrorKind::Rejected, "the store answered a swap with another key"))
            }
            answer => Ok(answer),
        }
    }
}
