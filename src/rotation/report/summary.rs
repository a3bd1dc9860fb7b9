//! What a rewrite or a verification found.

use bytes::Bytes;

use super::problem::{Cause, Problem};
use crate::error::{Error, Result, Risk, Verdict};
use crate::format::header::Header;
use crate::rotation::store::Record;
use crate::support::escape::quoted;

/// So that memory stays flat. The counts are always whole.
const MAX_LISTED: usize = 1000;

/// What became of the keys in scope.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Objects that open and are not stale.
    pub current: u64,
    /// Values that open, are stale, and were left so by a verification or a dry run.
    pub stale: u64,
    /// Objects that were rewritten.
    pub rewritten: u64,
    /// Objects before the checkpoint of a resumed rewrite that had to be rewritten after all. The store
    /// was restored or replaced, or a server still writes with an old key.
    pub caught_up: u64,
    /// Objects that someone deleted before they could be rewritten.
    pub deleted: u64,
    /// The bookkeeping of the API server and of the store, in keys that are never encrypted.
    pub internal: u64,
    /// Keys that the layout does not know, or that may be another server's, and that are no problem.
    /// They were left alone.
    pub unmapped: u64,
    /// The first 1,000 of those keys. Escape them before you print them.
    pub unmapped_keys: Vec<Bytes>,
    /// Values that could not be read or rewritten. They were left alone.
    pub failed: u64,
    /// The first 1,000 of those. [`Scan::on_problem`](crate::rotation::Scan::on_problem) is told of all.
    pub problems: Vec<Problem>,
    /// All of those by cause, in the order in which the causes were met.
    pub causes: Vec<Cause>,
    /// In a verification: the encrypted objects that opened with nothing to show that they are unchanged, as under
    /// aescbc. They are among the current and the stale ones.
    pub unauthenticated: u64,
    /// Values without authentication whose protobuf or JSON does not parse to its end. They are damaged, though their key is
    /// right, and are among the failed ones unless that is [allowed](crate::rotation::Risk::Malformed).
    pub malformed: u64,
    /// The first 1,000 of those keys. Escape them before you print them.
    pub malformed_keys: Vec<Bytes>,
    /// What is no failure but is probably a mistake, such as a resource in the config that matches nothing
    /// in the store. Show these to the user.
    pub warnings: Vec<String>,
    /// The root under which the store has objects that the layout does not know, if it has no others.
    pub(in crate::rotation) other_root: Option<String>,
    /// How many of the values that opened belong to a resource.
    pub(in crate::rotation) objects: u64,
}

/// What became of one key.
pub(crate) enum Outcome {
    /// It does not count.
    OutOfScope,
    Current,
    Stale,
    /// With the new value.
    Rewritten(Bytes),
    Deleted,
    Internal,
    Unmapped {
        stale: bool,
    },
    Failed(Error),
    /// An object that an earlier run has counted.
    Passed {
        is_rewritten_again: bool,
    },
}

impl Outcome {
    /// For a key that an earlier run has counted, and that a resumed one has checked again.
    pub(in crate::rotation) fn again(self) -> Self {
        match self {
            Self::Current | Self::Deleted => Self::Passed { is_rewritten_again: false },
            Self::Rewritten(_) => Self::Passed { is_rewritten_again: true },
            Self::Internal | Self::Unmapped { .. } => Self::OutOfScope,
            left_to_do => left_to_do,
        }
    }
}

impl Summary {
    pub(in crate::rotation) fn add(&mut self, Record { key, value, .. }: &Record, outcome: Outcome) {
        if matches!(outcome, Outcome::Current | Outcome::Stale | Outcome::Rewritten(_) | Outcome::Deleted) {
            self.objects += 1;
        }
        match outcome {
            Outcome::OutOfScope => {}
            Outcome::Current => self.current += 1,
            Outcome::Stale => self.stale += 1,
            Outcome::Rewritten(_) => self.rewritten += 1,
            Outcome::Deleted => self.deleted += 1,
            Outcome::Passed { is_rewritten_again } => {
                self.objects += 1;
                self.caught_up += u64::from(is_rewritten_again);
            }
            Outcome::Internal => self.internal += 1,
            Outcome::Unmapped { stale } => {
                self.stale += u64::from(stale);
                self.unmapped += 1;
                list(&mut self.unmapped_keys, key.clone());
            }
            Outcome::Failed(error) => {
                self.failed += 1;
                if error.risk() == Some(Risk::Malformed) {
                    self.add_malformed(key);
                }
                let problem = Problem { key: key.clone(), error };
                Cause::count(&mut self.causes, &problem, Header::parse(value).ok());
                list(&mut self.problems, problem);
            }
        }
    }

    pub(in crate::rotation) fn add_malformed(&mut self, key: &Bytes) {
        self.malformed += 1;
        list(&mut self.malformed_keys, key.clone());
    }

    /// Fails if there was a problem, or if nothing was seen: a wrong root or a shim that does not
    /// serve the range looks just like an empty store.
    pub(crate) fn check(&self) -> Result<()> {
        let wrong_root = self.other_root.as_ref().map(|root| {
            format!("the etcd prefix is wrong: the store has its objects under {}", quoted(root))
        });
        if let Some(first) = self.problems.first() {
            let error = match self.failed {
                1 => Error::incomplete(format_args!("1 value failed: {first}")),
                failed => Error::incomplete(format_args!("{failed} values failed; the first: {first}")),
            };
            let error = error.with_risk(first.error.risk().filter(|_| self.failed == self.malformed));
            let kinds: Vec<_> = self.causes.iter().map(|cause| cause.kind).collect();
            return Err(match wrong_root {
                Some(wrong_root) => error.context(wrong_root),
                None => error.with_verdict(Verdict::of_problems(&kinds)),
            });
        }
        if self.objects == 0 {
            let advice =
                wrong_root.as_deref().unwrap_or("check the endpoint, the layout's root and the scope");
            return Err(Error::incomplete(format_args!("the scan saw no object; {advice}")));
        }
        Ok(())
    }
}

fn list<T>(listed: &mut Vec<T>, item: T) {
    if listed.len() < MAX_LISTED {
        listed.push(item);
    }
}
