//! Where each key's latest value lies. Both kinds of file are ordered by revision, not by key.

use std::hash::BuildHasher;
use std::mem;
use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use foldhash::fast::RandomState;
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

pub(super) struct Index {
    /// Every key, end to end.
    keys: Bytes,
    /// In the order in which their keys were met.
    slots: Vec<Slot>,
    /// The positions of the slots, in key order. A job that goes by revision never needs it.
    by_key: OnceLock<Vec<usize>>,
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

    pub(super) fn shared_key(&self, slot: &Slot) -> Bytes {
        self.keys.slice(slot.key_range())
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&Slot> {
        self.under(key, None).next().filter(|slot| self.key(slot) == key)
    }

    /// The keys under `prefix` that come after `after`, in order, deleted or not.
    pub(super) fn under(
        &self,
        prefix: &[u8],
        after: Option<&[u8]>,
    ) -> impl Iterator<Item = &Slot> + Clone + use<'_> {
        let (all, key) = (self.by_key(), |&at: &usize| self.key(&self.slots[at]));
        let is_passed = |key: &[u8]| key < prefix || after.is_some_and(|after| key <= after);
        let rest = &all[all.partition_point(|at| is_passed(key(at)))..];
        rest[..rest.partition_point(|at| key(at).starts_with(prefix))].iter().map(|&at| &self.slots[at])
    }

    /// In no order.
    pub(super) fn live(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !slot.is_deleted)
    }

    /// In no order.
    pub(super) fn live_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.live().map(|slot| self.key(slot))
    }

    /// The live keys in the order of the file, which is that of their revisions.
    pub(super) fn by_revision(&self) -> Vec<&Slot> {
        let mut slots = Vec::from_iter(self.live());
        slots.sort_by_cached_key(|slot| slot.entry.order());
        slots
    }

    fn by_key(&self) -> &[usize] {
        self.by_key.get_or_init(|| {
            let mut items = Vec::from_iter((0..self.len()).map(|at| ([0; 2], at)));
            self.sort(&mut items, 0);
            items.iter().map(|&(_, at)| at).collect()
        })
    }

    /// Sorts the positions of slots whose keys are alike before `from`, by 16 bytes that it puts beside each.
    ///
    /// The keys lie all over memory, and fetching two of them for each comparison would take most of the time.
    fn sort(&self, items: &mut [([u64; 2], usize)], from: usize) {
        if items.len() < 8 || from >= 128 {
            return items.sort_unstable_by_key(|&(_, at)| self.key(&self.slots[at]));
        }
        for (part, at) in &mut *items {
            let rest = self.key(&self.slots[*at]).get(from..).unwrap_or_default();
            let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
            let bytes = u128::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
            *part = [(bytes >> 64) as u64, bytes as u64];
        }
        items.sort_unstable_by_key(|&([high, low], _)| u128::from(high) << 64 | u128::from(low));
        for alike in items.chunk_by_mut(|a, b| a.0 == b.0) {
            self.sort(alike, from + 16);
        }
    }
}

/// Takes writes and deletions in the order of their revisions.
#[derive(Default)]
pub(super) struct IndexBuilder {
    keys: Vec<u8>,
    slots: Vec<Slot>,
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
        let Self { keys, slots, .. } = self;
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
        Index { keys: self.keys.into(), slots: self.slots, by_key: OnceLock::new() }
    }

    fn find(&mut self, hash: u64, key: &[u8]) -> Option<&mut Slot> {
        let is_same =
            |&(other, at): &(u64, usize)| other == hash && self.keys[self.slots[at].key_range()] == *key;
        let &(_, at) = self.positions.find(hash, is_same)?;
        Some(&mut self.slots[at])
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
            let found = index.under(prefix, Some(after));
            let found = found.map(|slot| (index.key(slot), (slot.entry.revision, slot.is_deleted)));
            let wanted = expected.iter().map(|(key, state)| (&key[..], *state));
            assert!(found.eq(wanted.filter(|(key, _)| key.starts_with(prefix) && *key > after)));
        }
    }
}
