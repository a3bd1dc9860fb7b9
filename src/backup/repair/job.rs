//! A repair's way through the store, and then through the keys that only the backup has.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::condition::{Condition, conditions};
use super::policy::{Decision, Policy};
use super::quarantine::Quarantine;
use super::report::{Remedy, Repaired};
use crate::backup::store::Backup;
use crate::error::{ErrorKind, Result};
use crate::resource::Location;
use crate::rotation::scan::coverage::is_under;
use crate::rotation::scan::reseal::Resealer;
use crate::rotation::scan::sink::{Sink, Write};
use crate::rotation::scan::walk::Walk;
use crate::rotation::{Record, Store, Swap};

/// So many of the backup's values are in memory at once, each of up to 1.5 MiB.
const BATCH: usize = 64;

pub(super) struct Repair<'s, S> {
    pub(super) resealer: Resealer<'s>,
    pub(super) walk: Walk<'s, S>,
    pub(super) policy: Policy<'s>,
    pub(super) source: Option<Source<'s>>,
    /// `None` in a dry run.
    pub(super) quarantine: Option<Quarantine>,
    pub(super) values: Vec<Repaired>,
}

/// The backup that values come from.
pub(super) struct Source<'s> {
    pub(super) walk: Walk<'s, Backup>,
    /// The resources for which the backup's config is probably the wrong one.
    pub(super) unopened: BTreeMap<String, u64>,
}

impl Source<'_> {
    /// What the backup has for each key. Its value counts as lost only if no other config could open it.
    async fn look_up(&mut self, keys: Vec<&[u8]>) -> Result<Vec<(Record, Condition)>> {
        let records = keys.into_iter().filter_map(|key| self.walk.scan.store.get(key).transpose());
        let records = records.collect::<Result<Vec<_>>>()?;
        let mut conditions = conditions(&mut self.walk, &records).await?;
        for condition in &mut conditions {
            if let Condition::Lost { resource, cause } = condition
                && (cause.kind() == ErrorKind::UnknownKey || self.unopened.contains_key(resource))
            {
                let advice = "give the config that opens the backup, or go on without the backup";
                *condition = Condition::InDoubt(cause.clone().followed_by(advice));
            }
        }
        Ok(records.into_iter().zip(conditions).collect())
    }
}

impl<S: Store> Repair<'_, S> {
    /// `missing` has the prefixes under which keys are created.
    pub(super) async fn run(&mut self, missing: &[String]) -> Result<()> {
        let (scan, mut present) = (self.walk.scan, HashSet::new());
        while let Some(records) = self.walk.pager.next_page().await? {
            present.extend(
                records.iter().map(|record| record.key.to_vec()).filter(|key| is_under(missing, key)),
            );
            for batch in records.chunks(BATCH) {
                self.mend(batch).await?;
            }
            self.walk.pager.report_progress(None);
        }
        let Some(backup) = self.source.as_ref().map(|source| source.walk.scan.store) else { return Ok(()) };
        let mut absent = Vec::from_iter(missing.iter().flat_map(|prefix| backup.keys(prefix.as_bytes())));
        absent.retain(|key| {
            let location = scan.layout.locate(key);
            scan.scope.contains(&location) && location != Location::Internal && present.insert(key.to_vec())
        });
        for keys in absent.chunks(BATCH) {
            let in_backup = self.in_backup(keys.into()).await?.into_iter();
            let decisions = in_backup.map(|(old, found)| (self.policy.create(&old, found), old));
            let (decisions, records): (Vec<_>, Vec<_>) = decisions.unzip();
            self.apply(&records, decisions).await?;
        }
        Ok(())
    }

    async fn mend(&mut self, records: &[Record]) -> Result<()> {
        let live = conditions(&mut self.walk, records).await?;
        let lost = records.iter().zip(&live).filter(|(_, live)| matches!(live, Condition::Lost { .. }));
        let lost = Vec::from_iter(lost.map(|(record, _)| &record.key[..]));
        let mut in_backup = self.in_backup(lost).await?.into_iter().peekable();
        let decisions = Vec::from_iter(records.iter().zip(live).map(|(record, live)| {
            self.policy.mend(record, live, in_backup.next_if(|(old, _)| old.key == record.key))
        }));
        self.apply(records, decisions).await
    }

    async fn in_backup(&mut self, keys: Vec<&[u8]>) -> Result<Vec<(Record, Condition)>> {
        match &mut self.source {
            Some(source) => source.look_up(keys).await,
            None => Ok(Vec::new()),
        }
    }

    /// Makes the changes, unless this is a dry run, and notes what came of each.
    async fn apply(&mut self, records: &[Record], decisions: Vec<Option<Decision>>) -> Result<()> {
        let (mut objects, mut changes) = (Vec::new(), Vec::new());
        for (record, decision) in records.iter().zip(decisions) {
            let Some(Decision { remedy, cause, object }) = decision else { continue };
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
            self.walk.scan.cancel.check()?;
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
        Sink::new(self.walk.scan, None).write(&writes, done).await
    }
}
