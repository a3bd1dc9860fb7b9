//! The frame in which Kubernetes 1.38 keeps a compressed value, beneath its encryption.
//!
//! | Bytes of a frame | Content |
//! |---|---|
//! | 0 to 3 | `\0k8s` |
//! | 4 | The algorithm: 0 for none, and 1 for DEFLATE |
//! | 5 to 8 | The CRC-32C of all the other bytes, little-endian |
//! | From 9 | The value itself; or its length in the shortest LEB128, and a raw DEFLATE stream that gives just that many bytes and ends with the frame |

use std::ops::Range;

use super::object::FRAME_MAGIC;
use super::protobuf::{Reader, varint};
use crate::error::{Error, ErrorKind, Result};
use crate::support::deflate;
use crate::value::Plaintext;

/// The longest value that is compressed, and that a frame may inflate to: 1,507,328 bytes.
pub const MAX_INFLATED_LEN: usize = 1472 << 10;

pub(crate) const HEADER_LEN: usize = 9;
pub(crate) const ALGORITHM: usize = 4;
const CHECKSUM: Range<usize> = 5..HEADER_LEN;

const STORED: u8 = 0;
const DEFLATE: u8 = 1;

/// A frame whose checksum and header are right.
pub(crate) enum Frame<'a> {
    /// The value is all that follows the header.
    Stored,
    Deflated(Stream<'a>),
}

/// A DEFLATE stream that has not been read.
pub(crate) struct Stream<'a> {
    /// The length that the frame declares, which is within the limit.
    pub(crate) len: usize,
    bytes: &'a [u8],
}

/// Whether a server takes `plain` for a frame. No encoding of an object starts like this.
#[inline]
pub(crate) fn is_frame(plain: &[u8]) -> bool {
    plain.first() == Some(&0)
}

impl<'a> Frame<'a> {
    /// The order of the checks is the server's, and decides the kind of error.
    pub(crate) fn parse(frame: &'a [u8]) -> Result<Self> {
        if frame.len() < HEADER_LEN || frame[CHECKSUM] != checksum(frame) {
            return Err(Error::new(ErrorKind::DamagedFrame, "its compression frame is damaged"));
        }
        match frame[ALGORITHM] {
            _ if !frame.starts_with(FRAME_MAGIC) => Err(malformed()),
            STORED => Ok(Self::Stored),
            DEFLATE => Stream::parse(&frame[HEADER_LEN..]).map(Self::Deflated).ok_or_else(malformed),
            _ => Err(Error::new(ErrorKind::UnknownCompression, "its compression algorithm is unknown")),
        }
    }
}

impl<'a> Stream<'a> {
    fn parse(body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let len =
            usize::try_from(reader.varint()?).ok().filter(|len| (1..=MAX_INFLATED_LEN).contains(len))?;
        // A longer spelling of a number ends in a zero.
        let is_shortest = body[body.len() - reader.0.len() - 1] != 0;
        is_shortest.then_some(Self { len, bytes: reader.0 })
    }

    pub(crate) fn inflate(&self) -> Result<Plaintext> {
        let mut plain = Plaintext::from(vec![0; self.len]);
        let inflated = deflate::inflate(self.bytes, &mut plain);
        if inflated.is_whole && inflated.len == self.len { Ok(plain) } else { Err(malformed()) }
    }
}

/// The first bytes of the value in a frame that may be cut off, or run on into other bytes. Nothing is checked.
#[cfg(all(feature = "backup", unix))]
pub(crate) fn peek<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    /// More than the longest header of a block and `N` symbols, so that the work has a bound.
    const MAX_READ: usize = 1024;

    let body = bytes.get(HEADER_LEN..bytes.len().min(MAX_READ)).filter(|_| bytes.starts_with(FRAME_MAGIC))?;
    let mut start = [0; N];
    match bytes[ALGORITHM] {
        STORED => body.first_chunk().copied(),
        DEFLATE => (deflate::inflate(Stream::parse(body)?.bytes, &mut start).len > 0).then_some(start),
        _ => None,
    }
}

/// The frame that holds `plain` as it is.
pub(crate) fn stored(plain: &[u8]) -> Plaintext {
    let mut frame = header(STORED, HEADER_LEN + plain.len());
    frame.extend_from_slice(plain);
    sealed(frame.into())
}

/// The frame that holds `plain` compressed, if that is shorter than the [`stored`] one. `plain` must have from 1
/// to [`MAX_INFLATED_LEN`] bytes.
pub(crate) fn deflated(plain: &[u8]) -> Option<Plaintext> {
    let longest = HEADER_LEN + plain.len() - 1;
    let mut frame = header(DEFLATE, longest);
    varint(&mut frame, plain.len() as u64);
    let stream_at = frame.len();
    frame.resize(longest, 0);
    let mut frame = Plaintext::from(frame);
    let stream_len = deflate::deflate(plain, frame.get_mut(stream_at..)?)?;
    frame.keep(0..stream_at + stream_len);
    Some(sealed(frame))
}

/// Gives `frame`, which must have a whole header, its checksum.
pub(crate) fn sealed(mut frame: Plaintext) -> Plaintext {
    let checksum = checksum(&frame);
    frame[CHECKSUM].copy_from_slice(&checksum);
    frame
}

fn header(algorithm: u8, capacity: usize) -> Vec<u8> {
    let mut frame = Vec::with_capacity(capacity);
    frame.extend_from_slice(FRAME_MAGIC);
    frame.extend_from_slice(&[algorithm, 0, 0, 0, 0]);
    frame
}

fn checksum(frame: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(&frame[..CHECKSUM.start]), &frame[CHECKSUM.end..]).to_le_bytes()
}

/// One message for every check, so that it tells a forger nothing.
#[cold]
fn malformed() -> Error {
    Error::new(ErrorKind::MalformedFrame, "its compression frame is malformed")
}
