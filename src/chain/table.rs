//! The entries of a chain, ready to be chosen from, and a loan of them for one call.

use std::borrow::Cow;
use std::sync::Arc;

use super::provider::{Entry, Provider};
use super::selector::{Matches, Selector};
use crate::format::header::is_encrypted;
use crate::observe::Hook;

pub(crate) struct Table {
    /// Never empty. The first one writes.
    pub(super) entries: Vec<Arc<Entry>>,
    pub(super) selector: Selector,
    /// Identity takes exactly the values that no other entry can, so it is not in the selector.
    pub(super) identity: Option<usize>,
}

impl Table {
    /// There must be at least one provider.
    pub(crate) fn new(providers: impl IntoIterator<Item = Provider>) -> Arc<Self> {
        let entries = Vec::from_iter(providers.into_iter().flat_map(|provider| provider.entries));
        let identity = entries.iter().position(|entry| entry.is_identity());
        let others = entries.iter().zip(0..).filter(|(entry, _)| !entry.is_identity());
        let selector = Selector::new(others.map(|(entry, position)| (entry.prefix.as_bytes(), position)));
        Arc::new(Self { entries, selector, identity })
    }

    /// Whether a read would take `value` for plaintext.
    #[inline]
    pub(super) fn is_left_to_identity(&self, value: &[u8]) -> bool {
        !is_encrypted(value) && self.selector.select(value) == Matches::None
    }
}

/// A chain's entries, and who is told of their work. It only borrows, so that a registry can put one
/// together for each call without allocating or counting references.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch<'a> {
    pub(crate) table: &'a Arc<Table>,
    pub(crate) hook: &'a Hook,
    /// The resource's name. It is joined to its group only when there is something to report.
    pub(crate) name: &'a [u8],
    pub(crate) group: &'a [u8],
    /// False if no rule covers the resource. kube-apiserver keeps no metrics of it, so only failures are reported.
    pub(crate) is_covered: bool,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn observed(self, resource: &'a str, hook: &'a Hook) -> Self {
        Self { hook, name: resource.as_bytes(), group: b"", is_covered: true, ..self }
    }

    pub(super) fn resource(self) -> Cow<'a, str> {
        let [name, group] = [self.name, self.group].map(String::from_utf8_lossy);
        if group.is_empty() { name } else { [name, group].join(".").into() }
    }
}
