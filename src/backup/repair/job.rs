//! A repair's way through the store.

use std::collections::HashSet;

use bytes::Bytes;

use super::condition::{Condition, Reader};
use super::policy::{Decision, Policy};
use super::quarantine::Quarantine;
use super::report::{Remedy, Repaired};
use super::source::BATCH;
use crate::backup::store::Backup;
use crate::error::Result;
use crate::rotation::scan::reseal::Resealer;
use crate::rotation::scan::sink::{Sink, Write};
use crate::rotation::{Record, Store, Swap};

pub(super) struct Repair<'s, S> {
    pub(super) resealer: Resealer<'s>,
    pub(super) live: Reader<'s, S>,
    pub(super) backup: Option<Reader<'s, Backup>>,
    pub(super) policy: Policy<'s>,
    /// `None` in a dry run.
    pub(super) quarantine: Option<Quarantine>,
    pub(super) values: Vec<Repaired>,
}

impl<S: Store> Repair<'_, S> {
    /// Mends the store's values. Gives those of its keys that were named as missing.
    pub(super) async fn mend_all(&mut self) -> Result<HashSet<Vec<u8>>> {
        let mut present = HashSet::new();
        while let Some(records) = self.live.walk.pager.next_page().await? {
            let keys = records.iter().map(|record| &record.key);
            present
                .extend(keys.filter(|key| self.policy.options.names_as_missing(key)).map(|key| key.to_vec()));
            for batch in records.chunks(BATCH) {
                self.mend(batch).await?;
            }
            self.live.walk.pager.report_progress(None);
        }
        Ok(present)
    }

    async fn mend(&mut self, records: &[Record]) -> Result<()> {
        let mut decisions = Vec::new();
        for (record, live) in records.iter().zip(self.live.conditions(records).await?) {
            let old = match (&live, &mut self.backup) {
                (Condition::Unopened(_), Some(backup)) => {
                    backup.look_up([&record.key[..]].into_iter()).await?.remove(0)
                }
                _ => None,
            };
            decisions.extend(self.policy.mend(record, live, old).map(|decision| (record.clone(), decision)));
        }
        self.apply(decisions).await
    }

    /// Makes the changes, unless this is a dry run, and notes what came of each.
    pub(super) async fn apply(&mut self, decisions: Vec<(Record, Decision)>) -> Result<()> {
        let (records, decisions): (Vec<_>, Vec<_>) = decisions.into_iter().unzip();
        let (mut objects, mut changes) = (Vec::new(), Vec::new());
        for (record, Decision { remedy, cause, object }) in records.iter().zip(decisions) {
            let repaired = Repaired::new(Bytes::copy_from_slice(&record.key), remedy, cause);
            if self.quarantine.is_none() || matches!(remedy, Remedy::Left | Remedy::Skipped) {
                self.values.push(repaired);
            } else {
                objects.extend(object.map(|object| (record, object)));
                changes.push((record, repaired));
            }
        }
        let Some(quarantine) = &self.quarantine else { return Ok(()) };

        let (mut sealed, mut writes) = (self.resealer.reseal(&objects).await?.into_iter(), Vec::new());
        for &(record, Repaired { remedy, .. }) in &changes {
            self.live.walk.scan.cancel.check()?;
            let value = if remedy == Remedy::Deleted { None } else { sealed.next().transpose()? };
            let write = match (remedy, value) {
                (Remedy::Created { .. }, Some(value)) => Write::Create(record, value),
                (_, Some(value)) => quarantine.save(record).map(|()| Write::Swap(record, value))?,
                (_, None) => quarantine.save(record).map(|()| Write::Delete(record))?,
            };
            writes.push(write);
        }

        let done = |index: usize, answer| {
            let repaired = changes[index].1.clone();
            self.values.push(match (answer, &writes[index]) {
                (Ok(Swap::Done), _) | (Ok(Swap::Deleted), Write::Delete(_)) => repaired,
                // A request that the store's client had to repeat finds its own work.
                (Ok(Swap::Conflict(now)), Write::Swap(_, new) | Write::Create(_, new))
                    if now.value == new =>
                {
                    repaired
                }
                (Ok(_), _) => Repaired { remedy: Remedy::ChangedMeanwhile, ..repaired },
                (Err(refusal), _) => Repaired::new(repaired.key, Remedy::Left, Some(refusal)),
            });
        };
        Sink::new(self.live.walk.scan, None).write(&writes, done).await
    }
}
