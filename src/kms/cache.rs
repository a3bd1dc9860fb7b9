//! Unwrapped keys: bounded in number and age, and fetched once however many readers miss.
//!
//! Derived keys are not cached, because deriving one is cheap.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_utils::sync::ShardedLock;

use super::common::Common;
use super::flight::{Flight, Flights};
use crate::error::Result;
use crate::observe::Event;
use crate::support::clock::Moment;
use crate::support::sync::locked;

/// Readers lock a shard of their own thread's, so they share no cache line and never exclude each
/// other. That rules out LRU order, so eviction gives each entry a second chance instead.
pub(super) struct Cache<V> {
    common: Arc<Common>,
    /// Seeds expire; KMS v1's data keys do not.
    lifetime: Option<Duration>,
    table: ShardedLock<Table<V>>,
    flights: Flights<Arc<V>>,
}

struct Table<V> {
    slots: HashMap<Arc<[u8]>, Slot<V>>,
    /// The keys of `slots`, with the next to consider for eviction in front.
    queue: VecDeque<Arc<[u8]>>,
}

struct Slot<V> {
    value: Arc<V>,
    added: Moment,
    used: AtomicBool,
}

impl<V: Send + Sync + 'static> Cache<V> {
    pub(super) fn new(common: Arc<Common>, lifetime: Option<Duration>) -> Arc<Self> {
        let table = ShardedLock::new(Table { slots: HashMap::new(), queue: VecDeque::new() });
        Arc::new(Self { common, lifetime, table, flights: Flights::default() })
    }

    /// Runs `hit` on the value under `key`, or hands `input` back. `hit` must not use the cache.
    #[inline]
    pub(super) fn with<I, T>(
        &self,
        key: impl FnOnce(&I) -> &[u8],
        input: I,
        hit: impl FnOnce(&Arc<V>, I) -> T,
    ) -> Result<T, I> {
        let table = locked(self.table.read());
        match table.slots.get(key(&input)) {
            Some(slot) if self.is_live(slot) => {
                if !slot.used.load(Ordering::Relaxed) {
                    slot.used.store(true, Ordering::Relaxed);
                }
                Ok(hit(&slot.value, input))
            }
            _ => Err(input),
        }
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<Arc<V>> {
        self.with(|key| key, key, |value, _| Arc::clone(value)).ok()
    }

    /// After a miss: joins or begins the one `unwrap` of `key`, and keeps what it gives.
    pub(super) fn fetch(
        self: &Arc<Self>,
        key: &[u8],
        unwrap: impl Future<Output = Result<V>> + Send + 'static,
    ) -> Flight<Arc<V>> {
        self.common.emit(Event::KmsCacheMissed { provider: &self.common.name });
        let (this, owned_key) = (Arc::clone(self), key.to_vec());
        self.flights.join(key, async move {
            // An earlier call may have landed between the miss and now.
            if let Some(value) = this.get(&owned_key) {
                return Ok(value);
            }
            let value = Arc::new(unwrap.await?);
            this.insert(&owned_key, Arc::clone(&value));
            Ok(value)
        })
    }

    pub(super) fn insert(&self, key: &[u8], value: Arc<V>) {
        let capacity = self.common.options.cache_size;
        if capacity == 0 {
            return;
        }
        let slot = Slot { value, added: self.common.now(), used: AtomicBool::new(false) };
        self.change(|table| {
            if !table.slots.contains_key(key) {
                table.shrink_to(capacity - 1);
                table.queue.push_back(key.into());
            }
            table.slots.insert(key.into(), slot);
        });
    }

    /// Wipes the entries that are past their lifetime.
    pub(super) fn sweep(&self) {
        if locked(self.table.read()).slots.values().any(|slot| !self.is_live(slot)) {
            self.retain(|slot| self.is_live(slot));
        }
    }

    pub(super) fn clear(&self) {
        self.retain(|_| false);
    }

    fn retain(&self, keep: impl Fn(&Slot<V>) -> bool) {
        self.change(|Table { slots, queue }| {
            slots.retain(|_, slot| keep(slot));
            queue.retain(|key| slots.contains_key(key));
        });
    }

    fn change(&self, change: impl FnOnce(&mut Table<V>)) {
        let mut table = locked(self.table.write());
        change(&mut table);
        let len = table.slots.len();
        drop(table);
        let Common { name, options, .. } = &*self.common;
        let seeds = self.lifetime.is_some();
        self.common.emit(Event::KmsCacheChanged { provider: name, seeds, len, capacity: options.cache_size });
    }

    #[inline]
    fn is_live(&self, slot: &Slot<V>) -> bool {
        let Some(lifetime) = self.lifetime else { return true };
        self.common.now().since(slot.added).is_none_or(|age| age < lifetime)
    }
}

impl<V> Table<V> {
    fn shrink_to(&mut self, len: usize) {
        while self.slots.len() > len
            && let Some(key) = self.queue.pop_front()
        {
            let was_used = self.slots.get(&key).is_some_and(|slot| slot.used.swap(false, Ordering::Relaxed));
            if was_used {
                self.queue.push_back(key);
            } else {
                self.slots.remove(&key);
            }
        }
    }
}
