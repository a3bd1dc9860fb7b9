//! Where each key's latest value lies. Both kinds of file are ordered by revision, not by key.

use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::ops::Range;

use hashbrown::HashTable;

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

impl Entry {
    /// What tells this write from every other, and orders them.
    pub(super) fn order(&self) -> (i64, u32) {
        (self.revision, self.sub_revision)
    }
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

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&Slot> {
        self.slots.get(self.slots.binary_search_by(|slot| self.key(slot).cmp(key)).ok()?)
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
}

/// Takes writes and deletions in the order of their revisions.
#[derive(Default)]
pub(super) struct IndexBuilder {
    /// Its slots are in the order in which their keys were met.
    index: Index,
    /// Each key's hash, and the position of its slot.
    positions: HashTable<(u64, usize)>,
    hasher: RandomState,
}

impl IndexBuilder {
    pub(super) fn put(&mut self, key: &[u8], entry: Entry) {
        let hash = self.hasher.hash_one(key);
        if let Some(slot) = self.find(hash, key) {
            (slot.entry, slot.is_deleted) = (entry, false);
            return;
        }
        let Index { keys, slots } = &mut self.index;
        self.positions.insert_unique(hash, (hash, slots.len()), |&(hash, _)| hash);
        slots.push(Slot { key_at: keys.len(), key_len: key.len() as u32, is_deleted: false, entry });
        keys.extend_from_slice(key);
    }

    /// Marks `key` as deleted, and says whether it was live.
    pub(super) fn delete(&mut self, key: &[u8]) -> bool {
        self.find(self.hasher.hash_one(key), key)
            .is_some_and(|slot| !mem::replace(&mut slot.is_deleted, true))
    }

    pub(super) fn finish(self) -> Index {
        let Index { keys, mut slots } = self.index;
        drop(self.positions);
        sort(&mut slots, &keys, 0);
        Index { keys, slots }
    }

    fn find(&mut self, hash: u64, key: &[u8]) -> Option<&mut Slot> {
        let index = &mut self.index;
        let &(_, at) =
            self.positions.find(hash, |&(other, at)| other == hash && index.key(&index.slots[at]) == key)?;
        Some(&mut index.slots[at])
    }
}

/// Sorts slots whose keys are alike before `from`, by 16 bytes of them at a time.
///
/// The keys lie all over memory, and fetching two of them for each comparison would take most of the time.
fn sort(slots: &mut [Slot], keys: &[u8], from: usize) {
    if slots.len() < 64 || from >= 128 {
        return slots.sort_unstable_by_key(|slot| &keys[slot.key_range()]);
    }
    let part = |slot: &Slot| {
        let rest = keys[slot.key_range()].get(from..).unwrap_or_default();
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        u128::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded))
    };
    slots.sort_by_cached_key(part);
    for alike in slots.chunk_by_mut(|a, b| part(a) == part(b)) {
        sort(alike, keys, from + 16);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_index_agrees_with_a_map() {
        let (mut random, mut builder) = (fastrand::Rng::with_seed(1), IndexBuilder::default());
        let mut expected = BTreeMap::<Vec<u8>, (i64, bool)>::new();
        for revision in 0..3000 {
            let (middle, end) = ("/".repeat(40 * random.usize(..5)), "\0".repeat(random.usize(..3)));
            let key = format!("/{}/{middle}{}{end}", random.u8(..5), random.u8(..20)).into_bytes();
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
