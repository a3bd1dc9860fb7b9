//! Recognising a store by a few of its values.
//!
//! Encryption draws a new nonce each time. So a value that a rewrite wrote is only in that store, and
//! in copies made later. Each scan picks the same keys, those with the lowest hashes, so that what a
//! verification saw can be compared with what a rewrite left.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::summary::Outcome;
use crate::format::header::is_encrypted;
use crate::rotation::store::Record;

const SIZE: usize = 32;

/// Marks by the digest of their key. Encrypted values come first.
#[derive(Default)]
pub(in crate::rotation) struct Sampler(BTreeMap<(bool, u64), Mark>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::rotation) struct Sample {
    marks: Vec<Mark>,
    /// The store had at least this revision when the scan ended.
    ended_at: i64,
}

/// One value as a scan left it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Mark {
    key: String,
    /// `None` if it is not encrypted, since a digest of plaintext would let guesses be checked.
    value: Option<String>,
    /// The revision at which it was read.
    revision: i64,
    is_rewritten: bool,
}

impl Sampler {
    pub(in crate::rotation) fn note(&mut self, record: &Record, outcome: &Outcome) {
        let (value, is_rewritten) = match outcome {
            Outcome::Current | Outcome::Stale => (&record.value, false),
            Outcome::Rewritten(value) => (value, true),
            _ => return,
        };
        let rank = (!is_encrypted(value), short_hash(&record.key));
        if self.0.len() == SIZE && self.0.last_key_value().is_some_and(|(last, _)| *last < rank) {
            return;
        }
        let value = is_encrypted(value).then(|| digest(value));
        self.0.insert(
            rank,
            Mark { key: digest(&record.key), value, revision: record.mod_revision, is_rewritten },
        );
        if self.0.len() > SIZE {
            self.0.pop_last();
        }
    }

    pub(in crate::rotation) fn finish(self, ended_at: i64) -> Sample {
        Sample { marks: self.0.into_values().collect(), ended_at }
    }
}

impl Sample {
    pub(in crate::rotation) fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// Whether `later` was taken of the store that this was taken of.
    ///
    /// One value that is still as this scan left it shows that. Where there is none, the store may just
    /// be busy, and that is believed only if `is_same_place`.
    pub(in crate::rotation) fn is_continued_by(&self, later: &Self, is_same_place: bool) -> bool {
        // A copy from before a rewrite has every value that the rewrite did not write.
        let wrote_any = self.marks.iter().any(|mark| mark.is_rewritten);
        let mut has_sign = self.is_empty();
        for mark in &self.marks {
            let is_sign = match later.marks.iter().find(|other| other.key == mark.key) {
                Some(other) if other.value == mark.value => true,
                // No value changes without a new revision.
                Some(other) if other.revision <= mark.revision => return false,
                Some(other) => is_same_place && other.revision > self.ended_at,
                None => is_same_place,
            };
            has_sign |= is_sign && (mark.is_rewritten || !wrote_any);
        }
        has_sign
    }
}

/// The start of the SHA-256, in hex. As a number it would not survive every JSON tool.
pub(in crate::rotation) fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", short_hash(bytes))
}

fn short_hash(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}
