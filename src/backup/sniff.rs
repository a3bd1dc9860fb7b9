//! Telling kinds of file apart by how they start.

use std::io::{self, Read};

use super::input::array;
use crate::error::{Error, Result};

/// Enough to reach bbolt's second meta page, whatever the page size.
const HEAD_LEN: u64 = (MAX_PAGE_SIZE + 128) as u64;

pub(super) const MIN_PAGE_SIZE: usize = 512;
pub(super) const MAX_PAGE_SIZE: usize = 1 << 16;
pub(super) const BOLT_MAGIC: u32 = 0xed0c_daed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Bolt,
    Sqlite,
    Gzip,
    Zip,
}

/// Files that people take for a backup: an offset, the bytes there, and what to say.
const OTHERS: &[(usize, &[u8], &str)] = &[
    (257, b"ustar", "a tar archive; extract the database from it first"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (0, b"\xfd7zXZ\0", "compressed with xz; unpack it first"),
    (0, b"BZh", "compressed with bzip2; unpack it first"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive; extract the database from it first"),
    (0, b"age-encryption.org/", "encrypted with age; decrypt it first"),
    (0, b"-----BEGIN AGE ENCRYPTED FILE", "encrypted with age; decrypt it first"),
    (0, b"-----BEGIN PGP MESSAGE", "encrypted with OpenPGP; decrypt it first"),
    (0, b"\x8c\x0d\x04", "encrypted with OpenPGP; decrypt it first"),
    (0, b"\x84\x5e\x03", "encrypted with OpenPGP; decrypt it first"),
    (0, b"\x85\x01\x0c\x03", "encrypted with OpenPGP; decrypt it first"),
    (0, b"\x85\x01\x8c\x03", "encrypted with OpenPGP; decrypt it first"),
    (0, b"\x85\x02\x0c\x03", "encrypted with OpenPGP; decrypt it first"),
    (0, b"Salted__", "encrypted with openssl; decrypt it first"),
    (0, b"\x37\x7f\x06", "SQLite's write-ahead log; name the database beside it"),
    (16, &BOLT_MAGIC.to_be_bytes(), "etcd's file from a big-endian machine, which is not supported"),
];

/// Reads as much as [`kind`] looks at.
pub(super) fn head(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(HEAD_LEN).read_to_end(&mut head)?;
    Ok(head)
}

pub(super) fn kind(head: &[u8]) -> Result<Kind> {
    let has = |at: usize, magic: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let has_meta_page = |at: usize| has(at + 16, &BOLT_MAGIC.to_le_bytes());
    let other = OTHERS.iter().find(|(at, magic, _)| has(*at, magic));
    let what = match other {
        _ if has_meta_page(0) => return Ok(Kind::Bolt),
        _ if has(0, b"SQLite format 3\0") => return Ok(Kind::Sqlite),
        _ if has(0, b"\x1f\x8b") => return Ok(Kind::Gzip),
        _ if has(0, b"PK\x03\x04") || has(0, b"PK\x05\x06") => return Ok(Kind::Zip),
        Some((_, _, what)) => what,
        None if head.is_empty() => "empty",
        // Its first meta page is torn, which the reader will say.
        None if page_sizes().any(has_meta_page) => return Ok(Kind::Bolt),
        None => {
            "neither etcd's database nor kine's, nor a gzip or zip of one; if it is encrypted, decrypt it first"
        }
    };
    Err(Error::invalid_input(format_args!("it is {what}")))
}

/// The length that a database's first page gives it.
pub(super) fn stated_len(kind: Kind, head: &[u8]) -> u64 {
    match kind {
        Kind::Bolt if u32::from_le_bytes(array(head, 16)) == BOLT_MAGIC => {
            u64::from_le_bytes(array(head, 56)).saturating_mul(u32::from_le_bytes(array(head, 24)).into())
        }
        // The count of pages holds only if it was written by the latest change.
        Kind::Sqlite if array::<4>(head, 24) == array(head, 92) => {
            u64::from(u32::from_be_bytes(array(head, 28))) * sqlite_page_size(head)
        }
        _ => 0,
    }
}

pub(super) fn sqlite_page_size(head: &[u8]) -> u64 {
    match u16::from_be_bytes(array(head, 16)) {
        1 => 1 << 16,
        size => size.into(),
    }
}

pub(super) fn page_sizes() -> impl Iterator<Item = usize> {
    (MIN_PAGE_SIZE.ilog2()..=MAX_PAGE_SIZE.ilog2()).map(|bits| 1 << bits)
}
