//! Where a rewrite can start again, and the JSON in which rotation state is stored.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::support::base64;
use crate::support::buffer::Buffer;
use crate::value::Plaintext;

/// The version of both stored formats: a checkpoint's and a plan's.
pub(in crate::rotation) const FORMAT: u32 = 1;

/// A plan holds three files of up to 4 MiB, in base64.
const MAX_STATE_LEN: usize = 32 << 20;

/// A point up to which a rewrite left nothing undone. It holds no secret.
///
/// It never moves past a value that failed, so a resumed rewrite meets that value again.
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
        decode(bytes, "checkpoint").map(Self)
    }
}

pub(in crate::rotation) fn encode(state: &impl Serialize) -> Plaintext {
    let mut buffer = Buffer::default();
    // This cannot fail: the buffer takes everything, and the state is strings and numbers.
    _ = serde_json::to_writer_pretty(&mut buffer, state);
    buffer.push("\n");
    buffer.finish()
}

pub(in crate::rotation) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8], what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    if bytes.len() > MAX_STATE_LEN {
        return Err(Error::invalid_input(format_args!(
            "the {what} is over the limit of {} MiB",
            MAX_STATE_LEN >> 20
        )));
    }
    // serde's own messages quote the input, which may hold keys.
    let damaged = |error: serde_json::Error| {
        let how = if error.is_eof() { "cut short" } else { "damaged" };
        Error::invalid_input(format_args!(
            "the {what} is {how} at line {}, column {}",
            error.line(),
            error.column()
        ))
    };
    match serde_json::from_slice(bytes).map_err(damaged)? {
        Versioned { format: FORMAT } => serde_json::from_slice(bytes).map_err(damaged),
        Versioned { format } => Err(Error::invalid_input(format_args!(
            "the {what} has format {format}, and this release reads {FORMAT}"
        ))),
    }
}

mod as_base64 {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use super::base64;

    pub(in crate::rotation) fn serialize<S: Serializer>(
        bytes: &[u8],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&base64::encode(bytes))
    }

    pub(in crate::rotation) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<u8>, D::Error> {
        let bytes = base64::decode(&String::deserialize(deserializer)?);
        bytes.map(|bytes| bytes.to_vec()).ok_or_else(|| de::Error::custom("not base64"))
    }
}
