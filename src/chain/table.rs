//! The entries of a chain, ready to be chosen from.

use std::sync::Arc;

use super::provider::Entry;
use super::selector::Selector;

pub(super) struct Table {
    /// Never empty. The first one writes.
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) selector: Selector,
    /// Identity takes exactly the values that no other entry can, so it is not in the selector.
    pub(super) identity: Option<usize>,
}

impl Table {
    pub(super) fn new(entries: Vec<Arc<Entry>>) -> Self {
        let prefixes = entries.iter().map(|entry| entry.prefix.as_bytes());
        let identity = prefixes.clone().position(<[u8]>::is_empty);
        let selector = Selector::new(prefixes.zip(0..).filter(|(prefix, _)| !prefix.is_empty()));
        Self { entries, selector, identity }
    }
}
