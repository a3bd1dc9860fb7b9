//! Deciding what becomes of each key, and doing it.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::diagnosis::{Diagnosis, Doctor};
use super::options::RepairOptions;
use super::quarantine::Quarantine;
use super::report::{Remedy, Repaired};
use crate::backup::scan::is_under;
use crate::backup::store::Backup;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::format::header::is_encrypted;
use crate::resource::Location;
use crate::rotation::scan::patience::wait;
use crate::rotation::{Record, Scan, Store, Swap};
use crate::value::{Context, Plaintext};

const NO_RULE: &str = "the config does not encrypt its resource, so add a rule for that";
const MALFORMED: &str =
    "warning: the backup's value does not parse to its end, so it is probably damaged too";

pub(super) struct Job<'a, S> {
    pub(super) scan: &'a Scan<'a, S>,
    pub(super) registry: &'a Registry,
    /// It has caches of its own, so that a KMS that can wrap but not unwrap is found out.
    pub(super) reader: Registry,
    pub(super) options: &'a RepairOptions<'a>,
    pub(super) source: Option<Source<'a>>,
    /// `None` in a dry run.
    pub(super) quarantine: Option<Quarantine>,
    pub(super) values: Vec<Repaired>,
}

/// The backup that values come from.
pub(super) struct Source<'a> {
    pub(super) backup: &'a Backup,
    pub(super) doctor: Doctor<'a, Backup>,
    /// The resources for which the backup's config is probably the wrong one.
    pub(super) unopened: BTreeMap<String, u64>,
}

/// What is to happen to one key.
enum Change {
    Write { resource: String, plain: Plaintext },
    Delete,
}

impl<S: Store> Job<'_, S> {
    pub(super) async fn run(&mut self, doctor: &mut Doctor<'_, S>) -> Result<()> {
        let (mut pager, mut present) = (self.scan.pager(self.scan.prefixes()?), HashSet::new());
        while let Some(records) = pager.next_page().await? {
            for record in &records {
                if is_under(&self.options.missing, &record.key) {
                    present.insert(record.key.to_vec());
                }
                self.mend(record, doctor.diagnose(record).await?).await?;
            }
            self.scan.report_progress(&pager, None);
        }
        let Some(Source { backup, .. }) = self.source else { return Ok(()) };
        for prefix in &self.options.missing {
            for key in backup.keys(prefix.as_bytes()) {
                if present.insert(key.to_vec()) {
                    self.create(key).await?;
                }
            }
        }
        Ok(())
    }

    async fn mend(&mut self, record: &Record, diagnosis: Diagnosis) -> Result<()> {
        let (remedy, cause, change) = match diagnosis {
            Diagnosis::NoObject | Diagnosis::Opens { wrapped: None, .. } => return Ok(()),
            Diagnosis::Opens { resource, plain, wrapped, .. } => {
                (Remedy::Unwrapped, wrapped, Some(Change::Write { resource, plain }))
            }
            Diagnosis::InDoubt(cause) => (Remedy::Left, Some(cause), None),
            Diagnosis::Lost { resource, cause } if self.lacks_rule(record, &resource) => {
                (Remedy::Left, Some(cause.followed_by(NO_RULE)), None)
            }
            Diagnosis::Lost { cause, .. } => match self.in_backup(&record.key).await? {
                Some((old, Diagnosis::Opens { resource, plain, is_malformed, .. })) => (
                    Remedy::Replaced { revision: old.mod_revision },
                    Some(if is_malformed { cause.followed_by(MALFORMED) } else { cause }),
                    Some(Change::Write { resource, plain }),
                ),
                Some((_, Diagnosis::InDoubt(doubt))) => {
                    (Remedy::Left, Some(doubt.context("in the backup")), None)
                }
                found => {
                    let cause = match found {
                        Some(_) => cause.followed_by("the backup's value does not open either"),
                        None => cause,
                    };
                    let remedy = if self.options.delete { Remedy::Deleted } else { Remedy::Left };
                    (remedy, Some(cause), self.options.delete.then_some(Change::Delete))
                }
            },
        };
        self.apply(Repaired { key: Bytes::copy_from_slice(&record.key), remedy, cause }, Some(record), change)
            .await
    }

    async fn create(&mut self, key: &[u8]) -> Result<()> {
        let Some((old, diagnosis)) = self.in_backup(key).await? else { return Ok(()) };
        let (remedy, cause, change) = match diagnosis {
            _ if !self.scan.scope.contains(&self.scan.layout.locate(key)) => return Ok(()),
            _ if self.scan.layout.locate(key) == Location::Internal => return Ok(()),
            // Without its lease it would never expire.
            Diagnosis::Opens { .. } if old.lease != 0 => (Remedy::Skipped, None, None),
            Diagnosis::NoObject => (Remedy::Skipped, None, None),
            Diagnosis::Opens { resource, .. } if self.lacks_rule(&old, &resource) => {
                (Remedy::Left, Some(Error::new(ErrorKind::UnknownKey, NO_RULE)), None)
            }
            Diagnosis::Opens { resource, plain, is_malformed, .. } => (
                Remedy::Created { revision: old.mod_revision },
                is_malformed.then(|| Error::new(ErrorKind::Undecryptable, MALFORMED)),
                Some(Change::Write { resource, plain }),
            ),
            Diagnosis::Lost { cause, .. } | Diagnosis::InDoubt(cause) => {
                (Remedy::Left, Some(cause.context("in the backup")), None)
            }
        };
        self.apply(Repaired { key: old.key, remedy, cause }, None, change).await
    }

    async fn in_backup(&mut self, key: &[u8]) -> Result<Option<(Record, Diagnosis)>> {
        let Some(Source { backup, doctor, unopened }) = &mut self.source else { return Ok(None) };
        let Some(record) = backup.get(key)? else { return Ok(None) };
        let diagnosis = match doctor.diagnose(&record).await? {
            Diagnosis::Lost { resource, cause }
                if cause.kind() == ErrorKind::UnknownKey || unopened.contains_key(&resource) =>
            {
                Diagnosis::InDoubt(
                    cause.followed_by("give the config that opens the backup, or go on without the backup"),
                )
            }
            diagnosis => diagnosis,
        };
        Ok(Some((record, diagnosis)))
    }

    /// Whether an encrypted value would give way to an unencrypted one.
    fn lacks_rule(&self, record: &Record, resource: &str) -> bool {
        is_encrypted(&record.value) && self.registry.chain(resource).is_identity()
    }

    /// Makes the change, unless this is a dry run, and notes what came of it. `old` is what the key holds.
    async fn apply(
        &mut self,
        mut repaired: Repaired,
        old: Option<&Record>,
        change: Option<Change>,
    ) -> Result<()> {
        self.scan.cancel.check()?;
        if let Some((change, quarantine)) = change.zip(self.quarantine.as_ref()) {
            let new = match change {
                Change::Write { resource, plain } => Some(self.seal(&resource, &repaired.key, &plain).await?),
                Change::Delete => None,
            };
            old.iter().try_for_each(|old| quarantine.save(old))?;
            let store = self.scan.store;
            let swap = match (old, new.clone()) {
                (Some(old), Some(new)) => store.swap(old, new).await,
                (Some(old), None) => store.delete_if_unchanged(old).await,
                (None, new) => store.create_if_absent(&repaired.key, new.unwrap_or_default()).await,
            };
            match swap {
                Ok(Swap::Done) => {}
                // A request that the store's client had to repeat finds its own work.
                Ok(Swap::Conflict(current)) if Some(&current.value) == new.as_ref() => {}
                Ok(Swap::Deleted) if new.is_none() => {}
                Ok(Swap::Conflict(_) | Swap::Deleted) => repaired.remedy = Remedy::ChangedMeanwhile,
                // The store refuses this one value, such as for its size.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    (repaired.remedy, repaired.cause) = (Remedy::Left, Some(error));
                }
                Err(error) => return Err(error),
            }
        }
        self.values.push(repaired);
        Ok(())
    }

    async fn seal(&self, resource: &str, key: &[u8], plain: &[u8]) -> Result<Bytes> {
        let (cx, cancel) = (Context::new(key), &self.scan.cancel);
        let stored = wait(self.registry.chain(resource).transform_to_storage(plain, &cx), cancel).await?;
        if wait(self.reader.chain(resource).transform_from_storage(&stored, &cx), cancel).await?.data != plain
        {
            return Err(Error::new(ErrorKind::Undecryptable, "its new value opens to something else")
                .about_key("cannot write", key, ""));
        }
        Ok(stored.into())
    }
}
