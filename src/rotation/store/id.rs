//! Telling one store from another.

use std::collections::BTreeSet;

/// Which store a job ran on: the result of [`Store::identify`](super::Store::identify).
///
/// A copy of a store holds the same values and revisions, and a restored etcd can even have the same
/// cluster ID. So a store is known by where it is reached.
///
/// `==` says whether two IDs were made alike, and not whether they are of one store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreId {
    pub(crate) names: BTreeSet<String>,
    /// No plan accepts a report or a proof that was made on a backup.
    pub(crate) is_backup: bool,
    /// No write can land late in it, so a plan needs no drain.
    pub(crate) is_in_memory: bool,
    /// Beside each value it keeps the one that was replaced, which no compaction removes. kine does.
    pub(crate) keeps_old_values: bool,
    /// What a scan of it cannot see or vouch for. They become the warnings of a census and of a verification.
    pub(crate) caveats: Vec<String>,
}

impl StoreId {
    /// A store with these names, such as one for each of its addresses. Two IDs that share a name are
    /// of one store. The names are saved with a rotation's state, so keep secrets out of them.
    ///
    /// A store with no name is recognised only by a sample of its values.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Whether this is the store that had `names`. `None` if either has no name.
    pub(in crate::rotation) fn is_one_of(&self, names: &BTreeSet<String>) -> Option<bool> {
        (!self.names.is_empty() && !names.is_empty()).then(|| !self.names.is_disjoint(names))
    }
}
