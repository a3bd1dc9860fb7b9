//! Where each key's latest value lies. Both kinds of file are ordered by revision, not by key.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

/// A tree takes twice the memory of a sorted list, so only this many new keys wait in one, or an
/// eighth of all keys if that is more.
const MIN_RECENT: usize = if cfg!(test) { 4 } else { 1 << 15 };

/// One write to a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) revision: i64,
    /// In etcd, the write's place among those of its transaction.
    pub(super) sub_revision: u32,
    /// In etcd, the offset and the length of the message that holds the value.
    pub(super) at: u64,
    pub(super) len: u32,
}

pub(super) struct Slot {
    key_at: usize,
    key_len: u32,
    /// The key was deleted after `entry` was written.
    pub(super) is_deleted: bool,
    pub(super) entry: Entry,
}

#[derive(Default)]
pub(super) struct Index {
    /// Every key, end to end.
    keys: Vec<u8>,
    /// In key order.
    slots: Vec<Slot>,
}

impl Slot {
    fn key_range(&self) -> Range<usize> {
        self.key_at..self.key_at + self.key_len as usize
    }
}

impl Index {
    pub(super) fn key(&self, slot: &Slot) -> &[u8] {
        &self.keys[slot.key_range()]
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&Slot> {
        self.position(key).map(|at| &self.slots[at])
    }

    pub(super) fn is_live(&self, key: &[u8], entry: &Entry) -> bool {
        self.get(key).is_some_and(|slot| !slot.is_deleted && slot.entry == *entry)
    }

    /// The keys under `prefix` that come after `after`, deleted or not.
    pub(super) fn under(&self, prefix: &[u8], after: Option<&[u8]>) -> &[Slot] {
        let is_passed = |key: &[u8]| key < prefix || after.is_some_and(|after| key <= after);
        let rest = &self.slots[self.slots.partition_point(|slot| is_passed(self.key(slot)))..];
        &rest[..rest.partition_point(|slot| self.key(slot).starts_with(prefix))]
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !slot.is_deleted)
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.slots.binary_search_by(|slot| self.key(slot).cmp(key)).ok()
    }
}

/// Takes writes and deletions in the order of their revisions.
#[derive(Default)]
pub(super) struct IndexBuilder {
    index: Index,
    /// The keys that `index` does not have yet, each with whether it is deleted.
    recent: BTreeMap<Box<[u8]>, (Entry, bool)>,
}

impl IndexBuilder {
    pub(super) fn put(&mut self, key: &[u8], entry: Entry) {
        if let Some(at) = self.index.position(key) {
            let slot = &mut self.index.slots[at];
            (slot.entry, slot.is_deleted) = (entry, false);
            return;
        }
        self.recent.insert(key.into(), (entry, false));
        if self.recent.len() > MIN_RECENT.max(self.index.slots.len() / 8) {
            self.merge();
        }
    }

    /// Marks `key` as deleted, and says whether it was live.
    pub(super) fn delete(&mut self, key: &[u8]) -> bool {
        let is_deleted = match (self.index.position(key), self.recent.get_mut(key)) {
            (Some(at), _) => &mut self.index.slots[at].is_deleted,
            (None, Some((_, is_deleted))) => is_deleted,
            (None, None) => return false,
        };
        !mem::replace(is_deleted, true)
    }

    pub(super) fn finish(mut self) -> Index {
        self.merge();
        self.index
    }

    fn merge(&mut self) {
        let Index { keys, slots } = &mut self.index;
        for (key, (entry, is_deleted)) in mem::take(&mut self.recent) {
            slots.push(Slot { key_at: keys.len(), key_len: key.len() as u32, is_deleted, entry });
            keys.extend_from_slice(&key);
        }
        // The stable sort finds the two sorted runs, and merges them.
        slots.sort_by_key(|slot| &keys[slot.key_range()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_agrees_with_a_map() {
        let (mut random, mut builder) = (fastrand::Rng::with_seed(1), IndexBuilder::default());
        let mut expected = BTreeMap::<Vec<u8>, (i64, bool)>::new();
        for revision in 0..3000 {
            let key = format!("/{}/{}", random.u8(..5), random.u8(..100)).into_bytes();
            if random.u8(..3) > 0 {
                builder.put(&key, Entry { revision, ..Entry::default() });
                expected.insert(key, (revision, false));
            } else {
                let was_live = expected.get_mut(&key).is_some_and(|state| !mem::replace(&mut state.1, true));
                assert_eq!(builder.delete(&key), was_live);
            }
        }
        let index = builder.finish();
        for (prefix, after) in [("/", ""), ("/2/", "/1/9"), ("/2/", "/2/50"), ("/2/", "/3"), ("/9/", "")] {
            let (prefix, after) = (prefix.as_bytes(), after.as_bytes());
            let found = index.under(prefix, Some(after)).iter();
            let found = found.map(|slot| (index.key(slot), (slot.entry.revision, slot.is_deleted)));
            let wanted = expected.iter().map(|(key, state)| (&key[..], *state));
            assert!(found.eq(wanted.filter(|(key, _)| key.starts_with(prefix) && *key > after)));
        }
    }
}
