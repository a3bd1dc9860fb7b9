//! The recorder's handles for the series that every read and write touches.

use std::collections::HashMap;

use crossbeam_utils::sync::ShardedLock;

use crate::support::sync::locked;

/// Building labels and looking a series up costs more than decrypting a short value.
#[derive(Debug)]
pub(super) struct Handles<H>(ShardedLock<HashMap<String, H>>);

impl<H> Default for Handles<H> {
    fn default() -> Self {
        Self(ShardedLock::default())
    }
}

impl<H> Handles<H> {
    /// Calls `record` with the handles for `labels`, which `register` makes the first time.
    pub(super) fn with(&self, labels: &[&str], register: impl FnOnce() -> H, record: impl FnOnce(&H)) {
        let key = labels.join("\0");
        if let Some(handles) = locked(self.0.read()).get(&key) {
            return record(handles);
        }
        record(locked(self.0.write()).entry(key).or_insert_with(register));
    }
}
