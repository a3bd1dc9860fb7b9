//! What every job over a store is told: where, how much, how fast, and whom to tell.

use std::num::NonZeroU32;

use super::cancel::Cancel;
use super::checkpoint::Checkpoint;
use super::pager::Pager;
use super::problem::Problem;
use super::scope::Scope;
use super::summary::Outcome;
use crate::error::Result;
use crate::resource::layout::Layout;
use crate::rotation::store::{Record, Store};

/// What a [`Scan`](super::Scan) collects.
pub(in crate::rotation) struct Settings<'a, S> {
    pub(in crate::rotation) store: &'a S,
    pub(super) layout: Box<dyn Layout + 'a>,
    pub(in crate::rotation) scope: Scope,
    pub(super) page_size: usize,
    pub(super) concurrency: Option<usize>,
    pub(super) rate: Option<NonZeroU32>,
    pub(in crate::rotation) cancel: Cancel,
    pub(super) on_progress: Box<dyn Fn(&Progress<'_>) + Send + Sync + 'a>,
    pub(super) on_problem: Box<dyn Fn(&Problem) + Send + Sync + 'a>,
}

impl<S: Store> Settings<'_, S> {
    pub(super) fn prefixes(&self) -> Result<Vec<String>> {
        self.scope.prefixes(&*self.layout)
    }

    /// Every record in a directory that is known to be small.
    pub(in crate::rotation) async fn read_directory(&self, directory: &str) -> Result<Vec<Record>> {
        let (mut pager, mut all) = (self.pager(vec![directory.into()]), Vec::new());
        while let Some(records) = pager.next_page().await? {
            all.extend(records);
        }
        Ok(all)
    }

    pub(super) fn pager(&self, prefixes: Vec<String>) -> Pager<'_, S> {
        Pager::new(self.store, prefixes, self.page_size, &self.cancel)
    }

    pub(super) fn report_progress(&self, pager: &Pager<'_, S>, checkpoint: Option<&Checkpoint>) {
        (self.on_progress)(&Progress { scanned: pager.scanned(), total: pager.total(), checkpoint });
    }

    pub(super) fn report_problem(&self, record: &Record, outcome: &Outcome) {
        if let Outcome::Failed(error) | Outcome::NotSealed(error) = outcome {
            (self.on_problem)(&Problem { key: record.key.clone(), error: error.clone() });
        }
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The keys that this run has read, in scope or not.
    pub scanned: u64,
    /// About how many it will have read at the end of the current prefix, if the store says.
    pub total: Option<u64>,
    /// Where a rewrite could resume. Save it to survive a crash or an error.
    pub checkpoint: Option<&'a Checkpoint>,
}
