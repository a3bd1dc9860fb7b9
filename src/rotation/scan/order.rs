//! The orders in which stores give their keys.

use std::cmp::Ordering;

/// etcd orders keys by their bytes. kine on MySQL ignores case, and databases differ in the case that
/// they fold to, which decides whether `_` comes before the letters or after them.
const FOLDS: [fn(&u8) -> u8; 3] = [|byte| *byte, u8::to_ascii_uppercase, u8::to_ascii_lowercase];

/// The orders that a store's keys have kept to so far.
///
/// Any one order will do: a scan whose keys rise in it comes to an end, and passes no key over.
pub(super) struct Orders(Vec<fn(&u8) -> u8>);

impl Orders {
    pub(super) fn all() -> Self {
        Self(FOLDS.into())
    }

    /// Keeps the orders in which `key` is under `prefix`, and says whether any is left.
    pub(super) fn note_within(&mut self, prefix: &[u8], key: &[u8]) -> bool {
        if !key.starts_with(prefix) {
            self.0.retain(|&fold| compare(fold, &key[..key.len().min(prefix.len())], prefix).is_eq());
        }
        !self.0.is_empty()
    }

    /// Keeps the orders in which `key` comes after `previous`, and says whether any is left.
    pub(super) fn note_after(&mut self, previous: &[u8], key: &[u8]) -> bool {
        // What two keys have in common is equal in every order.
        let common = previous.iter().zip(key).take_while(|(a, b)| a == b).count();
        self.0.retain(|&fold| compare(fold, &previous[common..], &key[common..]).is_lt());
        !self.0.is_empty()
    }
}

fn compare(fold: fn(&u8) -> u8, a: &[u8], b: &[u8]) -> Ordering {
    a.iter().map(fold).cmp(b.iter().map(fold))
}
