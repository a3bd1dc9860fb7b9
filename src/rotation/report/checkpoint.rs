//! Where a rewrite can start again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::codec::{as_base64, decode, encode, text};
use super::sample::digest;
use crate::error::Result;
use crate::format::header::is_encrypted;
use crate::rotation::store::Record;

/// A point up to which a rewrite left nothing undone. It holds no secret.
///
/// The store may have been written to, restored or replaced since. So a resumed rewrite reads the
/// values before the checkpoint again, and writes those that need it after all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint(pub(in crate::rotation) Position);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::rotation) struct Position {
    pub(in crate::rotation) format: u32,
    pub(in crate::rotation) job: Job,
    /// Of each KMS v2 provider, in the order of the file.
    pub(in crate::rotation) kms_key_ids: Vec<String>,
    /// The last key that is done.
    #[serde(with = "as_base64")]
    pub(in crate::rotation) after: Vec<u8>,
    pub(in crate::rotation) objects: u64,
    /// The names of the store.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(in crate::rotation) store: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::rotation) forced: Option<Forced>,
}

/// How far a forced rewrite has come. The values that it has yet to write are not stale, so only
/// their revisions tell them from the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::rotation) struct Forced {
    /// The store's revision when it began. Each value with a later one has been written since.
    pub(in crate::rotation) began_at: i64,
    /// Digests of the first encrypted values that it wrote. Only this store and its copies hold them.
    pub(in crate::rotation) witnesses: Vec<String>,
}

/// What a rewrite was asked to do. A checkpoint means nothing to any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::rotation) struct Job {
    pub(in crate::rotation) config_hash: String,
    pub(in crate::rotation) forced: bool,
    pub(in crate::rotation) layout: String,
    pub(in crate::rotation) prefixes: Vec<String>,
    pub(in crate::rotation) resources: Option<BTreeSet<String>>,
    pub(in crate::rotation) namespaces: Option<BTreeSet<String>>,
    pub(in crate::rotation) clusters: Option<BTreeSet<String>>,
}

impl Checkpoint {
    /// JSON with a format version, which every later release reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(&self.0).into_vec()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if it is damaged or from a newer release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(&text(bytes, "checkpoint")?, "checkpoint").map(Self)
    }
}

const MAX_WITNESSES: usize = 8;

/// Which values a forced rewrite has yet to write.
pub(in crate::rotation) struct Force {
    /// What this run has done, once it has read a page.
    own: Option<Forced>,
    /// What an earlier run did, until this store is shown to be the one that it did it to.
    earlier: Option<Forced>,
    /// The values with a later revision need no writing.
    done_after: i64,
}

impl Force {
    pub(in crate::rotation) fn new(earlier: Option<Forced>) -> Self {
        Self { own: None, earlier, done_after: i64::MAX }
    }

    /// Takes the earlier run up if the page holds a value that it wrote. The revisions of any other
    /// store would say nothing.
    pub(in crate::rotation) fn note_page(&mut self, records: &[Record], first_revision: i64) {
        let is_witnessed = |earlier: &mut Forced| {
            records.iter().any(|record| {
                is_encrypted(&record.value) && earlier.witnesses.contains(&digest(&record.value))
            })
        };
        if let Some(earlier) = self.earlier.take_if(is_witnessed) {
            self.done_after = earlier.began_at;
            self.own = Some(earlier);
        }
        self.own.get_or_insert(Forced { began_at: first_revision, witnesses: Vec::new() });
    }

    pub(in crate::rotation) fn note_written(&mut self, value: &[u8]) {
        if let Some(Forced { witnesses, .. }) = &mut self.own
            && witnesses.len() < MAX_WITNESSES
            && is_encrypted(value)
        {
            witnesses.push(digest(value));
        }
    }

    /// The latest revision that a value can have and still need writing.
    pub(in crate::rotation) fn up_to(&self) -> i64 {
        self.done_after
    }

    /// For a checkpoint. Until this run has a witness of its own, the earlier run's are worth more.
    pub(in crate::rotation) fn state(&self) -> Option<Forced> {
        self.own.as_ref().filter(|own| !own.witnesses.is_empty()).or(self.earlier.as_ref()).cloned()
    }
}
