//! Where a rewrite can start again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::codec::{as_base64, decode, encode, text};
use crate::error::Result;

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
    pub(in crate::rotation) job: Arguments,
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
pub(in crate::rotation) struct Arguments {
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
