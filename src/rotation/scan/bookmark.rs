//! How far a rewrite has come, and what an earlier run has done for it.

use super::setup::Scan;
use crate::config::Config;
use crate::error::Result;
use crate::format::header::is_encrypted;
use crate::rotation::report::checkpoint::{Arguments, Forced, Position};
use crate::rotation::report::codec::FORMAT;
use crate::rotation::report::sample::digest;
use crate::rotation::report::{Checkpoint, Summary};
use crate::rotation::store::{Record, Scope, Store, StoreId};

const MAX_WITNESSES: usize = 8;

impl<S: Store> Scan<'_, S> {
    /// What a rewrite by this scan is asked to do.
    pub(in crate::rotation) fn arguments(&self, config: &Config, forced: bool) -> Result<Arguments> {
        let Scope { resources, namespaces, clusters } = self.scope.clone();
        let (config_hash, layout, prefixes) = (config.hash().into(), self.layout.id(), self.prefixes()?);
        Ok(Arguments { config_hash, forced, layout, prefixes, resources, namespaces, clusters })
    }
}

pub(super) struct Bookmark {
    pub(super) checkpoint: Option<Checkpoint>,
    /// What every checkpoint of this run says. Its `after` is the last key that an earlier run had done, and its `forced`
    /// is that run's, until this store is shown to be the one that it wrote to.
    start: Position,
    /// What a forced rewrite has done, once it has read a page.
    forced: Option<Forced>,
    /// A forced rewrite has written the values with a later revision.
    forced_up_to: i64,
}

impl Bookmark {
    /// Takes `earlier` up, unless it is of another store or a key ID has changed since it was made.
    pub(super) fn new(
        job: Arguments,
        store: &StoreId,
        kms_key_ids: Vec<String>,
        earlier: Option<Checkpoint>,
    ) -> Self {
        let checkpoint = earlier.filter(|Checkpoint(earlier)| {
            store.is_one_of(&earlier.store) != Some(false) && earlier.kms_key_ids == kms_key_ids
        });
        let (after, forced) =
            checkpoint.clone().map(|Checkpoint(earlier)| (earlier.after, earlier.forced)).unwrap_or_default();
        let start = Position {
            format: FORMAT,
            job,
            kms_key_ids,
            after,
            objects: 0,
            store: store.names.clone(),
            forced,
        };
        Self { checkpoint, start, forced: None, forced_up_to: i64::MAX }
    }

    /// Whether an earlier run had done this key.
    pub(super) fn was_passed(&self, record: &Record) -> bool {
        record.key[..] <= self.start.after[..]
    }

    /// Whether `record` is to be written even if it is not stale.
    pub(super) fn is_forced(&self, record: &Record) -> bool {
        // To write an unencrypted value a second time would change nothing.
        let could_change = || is_encrypted(&record.value) || !self.was_passed(record);
        self.start.job.forced && could_change() && record.mod_revision <= self.forced_up_to
    }

    /// Takes an earlier forced run up if the page holds a value that it wrote. The revisions of any other store
    /// would say nothing.
    pub(super) fn note_page(&mut self, records: &[Record], first_revision: i64) {
        let is_witnessed = |earlier: &mut Forced| {
            records.iter().any(|record| {
                is_encrypted(&record.value) && earlier.witnesses.contains(&digest(&record.value))
            })
        };
        if let Some(earlier) = self.start.forced.take_if(is_witnessed) {
            self.forced_up_to = earlier.began_at;
            self.forced = Some(earlier);
        } else if self.start.job.forced {
            self.forced.get_or_insert(Forced { began_at: first_revision, witnesses: Vec::new() });
        }
    }

    pub(super) fn note_written(&mut self, value: &[u8]) {
        if let Some(Forced { witnesses, .. }) = &mut self.forced
            && witnesses.len() < MAX_WITNESSES
            && is_encrypted(value)
        {
            witnesses.push(digest(value));
        }
    }

    /// A checkpoint never passes a value that is left to do, and never goes back.
    pub(super) fn move_to(&mut self, last: &Record, summary: &Summary) {
        if summary.failed > 0 || summary.stale > 0 || summary.objects == 0 {
            return;
        }
        let start = self.start.clone();
        // Until this run has a witness of its own, the earlier run's are worth more.
        let forced = self.forced.clone().filter(|own| !own.witnesses.is_empty()).or(start.forced);
        let after = start.after.max(last.key.to_vec());
        self.checkpoint = Some(Checkpoint(Position { after, objects: summary.objects, forced, ..start }));
    }
}
