//! A first pass over the store, which writes nothing. No value can be judged without the others.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::condition::{Condition, KeyName, Reader, Unopened};
use super::report::UnopenedKey;
use super::source::{BATCH, Kinship};
use crate::backup::store::Backup;
use crate::error::{Error, ErrorKind, Result, Verdict};
use crate::rotation::{Record, Store};
use crate::support::escape::quoted;

#[derive(Default)]
pub(super) struct Survey {
    /// The keys under which a value opens.
    working: BTreeSet<KeyName>,
    /// By etcd key, with the revision.
    unopened: HashMap<Vec<u8>, (i64, Unopened)>,
    /// For each list of rules, the revision of its latest encrypted value.
    latest: BTreeMap<Vec<usize>, i64>,
    /// The resources of which the servers' config opens an encrypted value.
    opened: BTreeSet<String>,
    /// For each resource, how many values only the backup's config opens.
    need_other_config: BTreeMap<String, u64>,
    pub(super) kinship: Kinship,
}

/// What is known of why a value does not open.
#[derive(PartialEq)]
pub(super) enum Diagnosis {
    /// No value opens under its key, and the operator has named that as lost.
    KeyLost,
    /// No value opens under its key. The config may be out of date or have a wrong secret, or a KMS may have disabled it.
    KeyMissing,
    /// It has no key, or other values open under its key.
    Damaged,
    /// Its KMS refuses it, and opens others under the same key.
    Refused,
}

impl Survey {
    pub(super) async fn take(
        mut live: Reader<'_, impl Store>,
        mut backup: Option<&mut Reader<'_, Backup>>,
    ) -> Result<Self> {
        let mut survey = Self::default();
        while let Some(page) = live.walk.pager.next_page().await? {
            for records in page.chunks(BATCH) {
                let conditions = live.conditions(records).await?;
                if let Some(backup) = backup.as_mut().filter(|_| !survey.kinship.is_sure()) {
                    let olds = backup.look_up(records.iter().map(|record| &record.key[..])).await?;
                    for ((record, condition), old) in records.iter().zip(&conditions).zip(&olds) {
                        old.iter().for_each(|old| survey.kinship.note(record, condition, old));
                    }
                }
                for (record, condition) in records.iter().zip(conditions) {
                    survey.note(&live, record, condition);
                }
            }
            live.walk.pager.report_progress(None);
        }
        Ok(survey)
    }

    fn note(&mut self, reader: &Reader<'_, impl Store>, record: &Record, condition: Condition) {
        match condition {
            Condition::Opens { object, needs_other_config, .. } => {
                let Some(key) = reader.key_of(&object.resource, &record.value) else { return };
                self.note_revision(&key, record);
                // A KMS v2 value may be too damaged to tell its key ID.
                self.working.extend([KeyName { kms_key_id: None, ..key.clone() }, key]);
                if needs_other_config {
                    *self.need_other_config.entry(object.resource.into()).or_default() += 1;
                } else {
                    self.opened.insert(object.resource.into());
                }
            }
            Condition::Unopened(unopened) => {
                unopened.key.iter().for_each(|key| self.note_revision(key, record));
                self.unopened.insert(record.key.to_vec(), (record.mod_revision, unopened));
            }
            Condition::NoObject | Condition::InDoubt(_) => {}
        }
    }

    fn note_revision(&mut self, key: &KeyName, record: &Record) {
        let latest = self.latest.entry(key.rules.clone()).or_default();
        *latest = record.mod_revision.max(*latest);
    }

    /// Whether this very value failed in the same way then, and so not just for a moment.
    pub(super) fn confirms(&self, record: &Record, now: &Unopened) -> bool {
        self.unopened.get(&record.key[..]).is_some_and(|(revision, then)| {
            *revision == record.mod_revision && self.diagnose(then) == self.diagnose(now)
        })
    }

    pub(super) fn diagnose(&self, Unopened { cause, key, is_key_named_lost, .. }: &Unopened) -> Diagnosis {
        let Some(key) = key else { return Diagnosis::Damaged };
        match (cause.kind(), self.working.contains(key)) {
            (ErrorKind::UnknownKey, _) | (_, false) if *is_key_named_lost => Diagnosis::KeyLost,
            (ErrorKind::UnknownKey, _) | (_, false) => Diagnosis::KeyMissing,
            (ErrorKind::Undecryptable | ErrorKind::DamagedFrame, true) => Diagnosis::Damaged,
            _ => Diagnosis::Refused,
        }
    }

    pub(super) fn unopened_keys(&self) -> Vec<UnopenedKey> {
        let mut keys = BTreeMap::new();
        for (revision, unopened) in self.unopened.values() {
            let (Some(key), Diagnosis::KeyLost | Diagnosis::KeyMissing) =
                (&unopened.key, self.diagnose(unopened))
            else {
                continue;
            };
            let is_named_lost = unopened.is_key_named_lost;
            let entry = keys.entry((key.to_string(), is_named_lost)).or_insert_with(|| UnopenedKey {
                description: key.to_string(),
                name: key.kms_key_id.clone().unwrap_or(key.name.clone()),
                values: 0,
                is_named_lost,
                is_newest: false,
            });
            entry.values += 1;
            entry.is_newest |= self.latest[&key.rules] == *revision;
        }
        keys.into_values().collect()
    }

    /// Fails if the config opens none of a resource's encrypted values, unless the operator has accounted for them.
    pub(super) fn check_config_fits(&self, is_named: impl Fn(&[u8]) -> bool) -> Result<()> {
        let mut counts = self.need_other_config.clone();
        for (key, (_, unopened)) in &self.unopened {
            if self.diagnose(unopened) == Diagnosis::KeyMissing && !is_named(key) {
                *counts.entry(unopened.resource.clone()).or_default() += 1;
            }
        }
        counts.retain(|resource, _| !self.opened.contains(resource));
        if counts.is_empty() {
            return Ok(());
        }
        let all =
            Vec::from_iter(counts.iter().map(|(resource, count)| format!("{} ({count})", quoted(resource))));
        let why = format!(
            "nothing was changed: the config is probably the wrong one, since it opens none of the encrypted values of {}",
            all.join(", ")
        );
        Err(Error::incomplete(why).with_verdict(Verdict::Unsafe))
    }
}
