//! The entries of a chain, ready to be chosen from, and a loan of them for one call.

use std::borrow::Cow;
use std::sync::Arc;

use super::provider::Entry;
use super::selector::Selector;
use crate::observe::Hook;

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

/// A chain's entries, and who is told of their work. It only borrows, so that a registry can put one
/// together for each call without allocating or counting references.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch<'a> {
    pub(super) table: &'a Arc<Table>,
    pub(super) hook: &'a Hook,
    /// The resource's name. It is joined to its group only when there is something to report.
    pub(super) name: &'a [u8],
    pub(super) group: &'a [u8],
    /// False if no rule covers the resource. kube-apiserver keeps no metrics of it, so only failures are reported.
    pub(super) is_covered: bool,
}

impl<'a> Dispatch<'a> {
    pub(super) fn resource(self) -> Cow<'a, str> {
        let [name, group] = [self.name, self.group].map(String::from_utf8_lossy);
        if group.is_empty() { name } else { [name, group].join(".").into() }
    }
}
