//! What a plaintext is: an object in some encoding, or a frame around one.

use std::fmt;

use super::frame::{self, Frame};
use super::object::{Encoding, FRAME_MAGIC, encoding_of};
use crate::error::Result;
use crate::value::Plaintext;

/// A decrypted value, taken out of its compression frame if it has one.
///
/// It is for a tool that meets values of any kind and has no compression config. A server uses
/// [`Compressed`](crate::compression::Compressed).
///
/// ```
/// use k8s_enc::compression::{Content, Encoding};
///
/// let content = Content::of(br#"{"kind":"Widget"}"#)?;
/// assert_eq!((content.encoding(), content.is_framed()), (Some(Encoding::Json), false));
/// assert_eq!(Content::of(b"\0any other bytes")?.encoding(), None);
/// # Ok::<(), k8s_enc::Error>(())
/// ```
pub struct Content<'a> {
    plain: &'a [u8],
    inflated: Option<Plaintext>,
}

impl<'a> Content<'a> {
    /// Checks and opens the frame, if `plain` starts with a frame's first four bytes, `\0k8s`.
    ///
    /// # Errors
    ///
    /// [`DamagedFrame`](crate::ErrorKind::DamagedFrame), [`MalformedFrame`](crate::ErrorKind::MalformedFrame) or
    /// [`UnknownCompression`](crate::ErrorKind::UnknownCompression).
    pub fn of(plain: &'a [u8]) -> Result<Self> {
        let inflated = match plain.starts_with(FRAME_MAGIC).then(|| Frame::parse(plain)).transpose()? {
            Some(Frame::Deflated(stream)) => Some(stream.inflate()?),
            Some(Frame::Stored) | None => None,
        };
        Ok(Self { plain, inflated })
    }

    /// The value without a frame.
    pub fn bytes(&self) -> &[u8] {
        let start = if self.is_framed() { frame::HEADER_LEN } else { 0 };
        self.inflated.as_deref().unwrap_or(&self.plain[start..])
    }

    /// The encoding that [`bytes`](Self::bytes) are shaped like. They are not parsed to their end.
    pub fn encoding(&self) -> Option<Encoding> {
        encoding_of(self.bytes())
    }

    /// Whether the value had a frame, whose checksum was then right.
    pub fn is_framed(&self) -> bool {
        self.plain.starts_with(FRAME_MAGIC)
    }
}

/// False for JSON that does not parse, and for protobuf whose envelope, object or metadata does not. What a field
/// holds cannot be checked without its schema. A frame has a checksum instead.
#[cfg(feature = "rotation")]
pub(crate) fn parses_to_its_end(plain: &[u8]) -> bool {
    use super::protobuf::{Reader, Value};

    /// Each field of bytes, with its number, has to pass `check`.
    fn is_message(bytes: &[u8], check: impl Fn(u64, &[u8]) -> bool) -> bool {
        let mut reader = Reader(bytes);
        while !reader.is_empty() {
            match reader.field() {
                None => return false,
                Some((number, Value::Bytes(bytes))) if !check(number, bytes) => return false,
                Some(_) => {}
            }
        }
        true
    }

    let is_flat = |bytes: &[u8]| is_message(bytes, |_, _| true);
    let is_field_of_envelope = |number, bytes: &[u8]| match number {
        1 => is_flat(bytes),
        2 => is_message(bytes, |number, metadata| number != 1 || is_flat(metadata)),
        _ => true,
    };
    match encoding_of(plain) {
        Some(Encoding::Protobuf) => is_message(&plain[b"k8s\0".len()..], is_field_of_envelope),
        Some(Encoding::Json) => serde_json::from_slice::<serde::de::IgnoredAny>(plain).is_ok(),
        _ => true,
    }
}

impl fmt::Debug for Content<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Content")
            .field("encoding", &self.encoding())
            .field("is_framed", &self.is_framed())
            .finish_non_exhaustive()
    }
}
