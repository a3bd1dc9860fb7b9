//! The backup that values come from, and whether it is this cluster's.

use super::condition::{Condition, Reader};
use super::fields::uid;
use crate::backup::store::Backup;
use crate::error::Result;
use crate::rotation::Record;

/// So many of the backup's values are in memory at once, each of up to 1.5 MiB.
pub(super) const BATCH: usize = 64;

/// A value, and what it is.
pub(super) type Found = (Record, Condition);

impl Reader<'_, Backup> {
    /// What the backup has at each of these keys.
    pub(super) async fn look_up<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> Result<Vec<Option<Found>>> {
        let records = keys.map(|key| self.walk.scan.store.get(key)).collect::<Result<Vec<_>>>()?;
        let mut conditions =
            self.conditions(&Vec::from_iter(records.iter().flatten().cloned())).await?.into_iter();
        Ok(records.into_iter().map(|record| Some((record?, conditions.next()?))).collect())
    }
}

/// Whether `old` is `live`, or what that very object was before.
pub(super) fn is_earlier_state(old: &Record, live: &Record) -> bool {
    old.create_revision == live.create_revision
        && old.create_revision != 0
        && old.mod_revision <= live.mod_revision
}

/// What the keys that the store and the backup both have say of whose the backup is.
///
/// Revisions alone prove little, since two clusters that were set up alike create their first objects in the same order.
#[derive(Default)]
pub(super) struct Kinship {
    has_same_object: bool,
    /// One store cannot have had two values for one key at one revision. A clone that has gone its own way can.
    has_contradiction: bool,
    earlier_states: u64,
    others: u64,
}

impl Kinship {
    pub(super) fn note(&mut self, live: &Record, condition: &Condition, (old, olds): &Found) {
        let is_earlier = is_earlier_state(old, live);
        match (condition, olds) {
            (Condition::NoObject, _) => return,
            (Condition::Opens { object: now, .. }, Condition::Opens { object: then, .. }) => {
                let same_uid = uid(now).zip(uid(then)).map(|(now, then)| now == then);
                let is_unchanged = *now.opened.data == *then.opened.data;
                self.has_same_object |= same_uid.unwrap_or(is_earlier && is_unchanged);
                self.has_contradiction |= is_earlier && same_uid == Some(false)
                    || old.mod_revision == live.mod_revision && !is_unchanged;
            }
            // Each encryption draws a new nonce.
            _ => self.has_same_object |= is_earlier && old.value == live.value,
        }
        *(if is_earlier { &mut self.earlier_states } else { &mut self.others }) += 1;
    }

    /// `None` if the two have no object in common.
    pub(super) fn is_this_clusters(&self) -> Option<bool> {
        let is_likely = self.has_same_object || self.earlier_states >= self.others;
        (self.earlier_states + self.others > 0).then_some(is_likely && !self.has_contradiction)
    }
}
