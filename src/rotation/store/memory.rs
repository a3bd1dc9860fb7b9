//! A store in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Mutex;

use bytes::Bytes;

use super::id::StoreId;
use super::interface::{Page, Record, Store, Swap};
use crate::error::Result;
use crate::support::random::Random;
use crate::support::sync::locked;

/// A [`Store`] in memory with etcd's revisions, for tests. A plan on it has no drain.
#[derive(Default)]
pub struct MemoryStore(Mutex<State>);

#[derive(Default)]
struct State {
    records: BTreeMap<Bytes, Record>,
    revision: i64,
    /// Drawn when it is first asked for.
    id: Option<u128>,
}

impl State {
    fn put(&mut self, key: Bytes, value: Bytes, lease: i64) {
        self.revision += 1;
        let create_revision = self.records.get(&key).map_or(self.revision, |old| old.create_revision);
        self.records
            .insert(key.clone(), Record { key, value, mod_revision: self.revision, create_revision, lease });
    }

    fn delete(&mut self, key: &[u8]) -> Option<Record> {
        self.records.remove(key).inspect(|_| self.revision += 1)
    }

    fn if_unchanged(&mut self, old: &Record, change: impl FnOnce(&mut Self)) -> Swap {
        match self.records.get(&old.key) {
            None => Swap::Deleted,
            Some(current) if current.mod_revision != old.mod_revision => Swap::Conflict(current.clone()),
            Some(_) => {
                change(self);
                Swap::Done
            }
        }
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes a value with no lease.
    pub fn put(&self, key: impl Into<Bytes>, value: impl Into<Bytes>) {
        locked(self.0.lock()).put(key.into(), value.into(), 0);
    }

    /// The record at `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Record> {
        locked(self.0.lock()).records.get(key.as_ref()).cloned()
    }

    /// Removes the record at `key`, and gives it.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Option<Record> {
        locked(self.0.lock()).delete(key.as_ref())
    }

    /// Every record, in key order.
    pub fn records(&self) -> Vec<Record> {
        locked(self.0.lock()).records.values().cloned().collect()
    }
}

impl Store for MemoryStore {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        let state = locked(self.0.lock());
        let start = after.map_or(Included(prefix.as_bytes()), Excluded);
        let from_start = state.records.range::<[u8], _>((start, Unbounded)).map(|(_, record)| record);
        let mut rest = from_start.take_while(|record| record.key.starts_with(prefix.as_bytes()));
        let remaining = after.is_none().then(|| rest.clone().count() as u64);
        let records = rest.by_ref().take(limit).cloned().collect();
        Ok(Page { records, more: rest.next().is_some(), revision: state.revision, remaining })
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        Ok(locked(self.0.lock()).if_unchanged(old, |state| state.put(old.key.clone(), value, old.lease)))
    }

    async fn create_if_absent(&self, key: &[u8], value: Bytes) -> Result<Swap> {
        let mut state = locked(self.0.lock());
        if let Some(current) = state.records.get(key) {
            return Ok(Swap::Conflict(current.clone()));
        }
        state.put(Bytes::copy_from_slice(key), value, 0);
        Ok(Swap::Done)
    }

    async fn delete_if_unchanged(&self, old: &Record) -> Result<Swap> {
        Ok(locked(self.0.lock()).if_unchanged(old, |state| _ = state.delete(&old.key)))
    }

    async fn identify(&self) -> Result<StoreId> {
        let fresh = u128::from_ne_bytes(Random::System.array()?);
        let id = *locked(self.0.lock()).id.get_or_insert(fresh);
        Ok(StoreId { is_in_memory: true, ..StoreId::new([format!("memory {id:032x}")]) })
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = locked(self.0.lock());
        f.debug_struct("MemoryStore")
            .field("len", &state.records.len())
            .field("revision", &state.revision)
            .finish()
    }
}
