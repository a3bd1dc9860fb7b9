//! The JSON in which a checkpoint and a plan are stored.

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::support::base64;
use crate::support::buffer::Buffer;
use crate::support::text::{NOT_TEXT, decode_start};
use crate::value::Plaintext;

/// The version of both stored formats: a checkpoint's and a plan's.
///
/// It stays the same when a field is added that a state can do without.
pub(in crate::rotation) const FORMAT: u32 = 1;

/// A plan holds three files of up to 4 MiB, in base64.
pub(in crate::rotation) const MAX_STATE_LEN: usize = 32 << 20;

pub(in crate::rotation) fn encode(state: &impl Serialize) -> Plaintext {
    let mut buffer = Buffer::default();
    // This cannot fail: the buffer takes everything, and the state is strings and numbers.
    _ = serde_json::to_writer_pretty(&mut buffer, state);
    buffer.push("\n");
    buffer.finish()
}

/// The text of a stored state, which an editor may have saved again.
pub(in crate::rotation) fn text(bytes: &[u8], what: &str) -> Result<Zeroizing<String>> {
    if bytes.len() > MAX_STATE_LEN {
        return Err(Error::invalid_input(format_args!(
            "the {what} is over the limit of {} MiB",
            MAX_STATE_LEN >> 20
        )));
    }
    match decode_start(bytes) {
        (text, true) => Ok(text),
        _ => Err(Error::invalid_input(format_args!("the {what} is damaged: {NOT_TEXT}"))),
    }
}

pub(in crate::rotation) fn decode<'a, T: Deserialize<'a>>(text: &'a str, what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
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
    match serde_json::from_str(text).map_err(damaged)? {
        Versioned { format: FORMAT } => serde_json::from_str(text).map_err(damaged),
        Versioned { format } => Err(Error::invalid_input(format_args!(
            "the {what} has format {format}, and this release reads {FORMAT}"
        ))),
    }
}

pub(in crate::rotation) mod as_base64 {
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
