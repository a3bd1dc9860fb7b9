//! Keeping a plan to one store. A proof made on a copy says nothing of the store that servers read.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::rotation::report::sample::Sample;
use crate::rotation::store::StoreId;
use crate::support::escape::quoted;

#[derive(Clone, Debug, Default)]
pub(super) struct Binding {
    /// Those of the first store that the plan met, if that had any.
    pub(super) names: BTreeSet<String>,
    /// Some values as the rewrite left them.
    pub(super) sample: Sample,
}

impl Binding {
    /// Fails if `store` is known not to be the plan's. `what` was done on it.
    pub(super) fn check(&self, what: &str, store: &StoreId) -> Result<()> {
        if store.is_backup {
            return Err(Error::incomplete(format_args!(
                "the {what} is of a backup, and says nothing of the live store"
            )));
        }
        if store.is_one_of(&self.names) == Some(false) {
            let list = |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(", ");
            return Err(Error::incomplete(format_args!(
                "the {what} is of another store, {}, than the plan began on, {}; reach it as before, or if \
                 the live store has moved, make the plan forget its store",
                quoted(&list(&store.names)),
                quoted(&list(&self.names)),
            )));
        }
        Ok(())
    }

    /// Fails unless a verification of `store` saw the values that the rewrite left.
    ///
    /// `is_same_handle` says that the two went through one object, whether or not it has a name.
    pub(super) fn check_values(&self, store: &StoreId, seen: &Sample, is_same_handle: bool) -> Result<()> {
        if self.sample.is_continued_by(seen, is_same_handle || store.is_one_of(&self.names) == Some(true)) {
            return Ok(());
        }
        Err(Error::incomplete(
            "the proof did not meet the values that the rewrite left, so it is of another store, or the \
             store has been restored; rewrite the live store again",
        ))
    }

    /// Binds the plan to `store`, unless it is bound already.
    pub(super) fn adopt(&mut self, store: &StoreId) {
        if self.names.is_empty() {
            self.names.clone_from(&store.names);
        }
    }
}
