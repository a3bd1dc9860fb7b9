//! A first pass over the store, which writes nothing. No value can be judged without the others.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::condition::{Condition, KeyName, Reader, Unopened};
use super::report::UnopenedKey;
use super::source::{BATCH, Kinship};
use crate::backup::store::Backup;
use crate::error::{Error, ErrorKind, Result, Verdict};
use crate::rotation::{Record, Store};
use crate::support::escape::quoted;

/// Fewer values than this may well have been damaged in a row.
const MIN_UNDER_A_NEW_SECRET: u64 = 3;

#[derive(Default)]
pub(super) struct Survey {
    /// The keys under which values open, with how many do and the latest one's revision.
    working: BTreeMap<KeyName, (u64, i64)>,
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
                if let Some(backup) = &mut backup {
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
        survey.forget_replaced_secrets();
        Ok(survey)
    }

    /// If the latest values under a name fail, and outnumber those that open, the name has probably been given a new secret.
    fn forget_replaced_secrets(&mut self) {
        let mut later = BTreeMap::<&KeyName, u64>::new();
        for (revision, Unopened { key, .. }) in self.unopened.values() {
            if let Some(key) =
                key.as_ref().filter(|key| self.working.get(key).is_some_and(|(_, latest)| revision > latest))
            {
                *later.entry(key).or_default() += 1;
            }
        }
        self.working.retain(|key, (opened, _)| {
            later.get(key).is_none_or(|&failed| failed < MIN_UNDER_A_NEW_SECRET || failed <= *opened)
        });
    }

    fn note(&mut self, reader: &Reader<'_, impl Store>, record: &Record, condition: Condition) {
        match condition {
            Condition::Opens { object, needs_other_config, .. } => {
                let Some(key) = reader.key_of(&object.resource, &record.value) else { return };
                self.note_revision(&key, record);
                // A KMS v2 value may be too damaged to tell its key ID.
                for key in BTreeSet::from([KeyName { kms_key_id: None, ..key.clone() }, key]) {
                    let (count, latest) = self.working.entry(key).or_default();
                    (*count, *latest) = (*count + 1, record.mod_revision.max(*latest));
                }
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

    pub(super) fn diagnose(&self, Unopened { cause, key, lost_as, .. }: &Unopened) -> Diagnosis {
        let Some(key) = key else { return Diagnosis::Damaged };
        let is_working = self.working.contains_key(key);
        match cause.kind() {
            ErrorKind::Undecryptable | ErrorKind::DamagedFrame if is_working => Diagnosis::Damaged,
            // Nothing shows which of its keys a KMS v1 has used.
            ErrorKind::Rejected | ErrorKind::Unavailable if is_working && key.provider != "kms:v1" => {
                Diagnosis::Refused
            }
            _ if lost_as.is_some() => Diagnosis::KeyLost,
            _ => Diagnosis::KeyMissing,
        }
    }

    /// Each value that fails for its key, with its revision.
    fn under_unopened_keys(&self) -> impl Iterator<Item = (i64, &KeyName, Option<&String>)> {
        self.unopened.values().filter_map(|(revision, unopened)| {
            let is_for_its_key =
                matches!(self.diagnose(unopened), Diagnosis::KeyLost | Diagnosis::KeyMissing);
            Some((*revision, unopened.key.as_ref().filter(|_| is_for_its_key)?, unopened.lost_as.as_ref()))
        })
    }

    pub(super) fn unopened_keys(&self) -> Vec<UnopenedKey> {
        let (all, mut keys) =
            (BTreeSet::from_iter(self.under_unopened_keys().map(|(_, key, _)| key)), BTreeMap::new());
        for (revision, key, lost_as) in self.under_unopened_keys() {
            let name = || match &key.kms_key_id {
                Some(id) => id.clone(),
                None if all.iter().any(|other| other.name == key.name && other.provider != key.provider) => {
                    format!("{}:{}", key.provider, key.name)
                }
                None => key.name.clone(),
            };
            let (description, is_named_lost) = (key.to_string(), lost_as.is_some());
            let entry = keys.entry((description.clone(), is_named_lost)).or_insert_with(|| UnopenedKey {
                description,
                name: name(),
                values: 0,
                is_named_lost,
                is_newest: false,
            });
            entry.values += 1;
            entry.is_newest |= self.latest[&key.rules] == revision;
        }
        keys.into_values().collect()
    }

    /// Fails if one name that was given as lost fits the keys of two providers.
    pub(super) fn check_names_are_clear(&self) -> Result<()> {
        let mut meant = HashMap::new();
        for (_, key, name) in self.under_unopened_keys() {
            if let Some(name) =
                name.filter(|&name| *meant.entry(name).or_insert(&key.provider) != &key.provider)
            {
                let name = quoted(name);
                return Err(Error::invalid_input(format_args!(
                    "keys of several providers are called {name}; leave that out of a dry run, which then gives each one's full name"
                )));
            }
        }
        Ok(())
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
