//! Telling kinds of file apart by how they start.

use std::io::{self, Read};

use super::input::array;
use crate::error::{Error, Result};

/// Enough to reach bbolt's second meta page, whatever the page size.
const HEAD_LEN: u64 = (MAX_PAGE_SIZE + 128) as u64;

const MIN_PAGE_SIZE: usize = 512;
const MAX_PAGE_SIZE: usize = 1 << 16;
pub(super) const BOLT_MAGIC: u32 = 0xed0c_daed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Bolt,
    Sqlite,
    Gzip,
    Zstd,
    Tar,
    Zip,
}

impl Kind {
    pub(super) fn is_database(self) -> bool {
        matches!(self, Self::Bolt | Self::Sqlite)
    }
}

/// Reads as much as [`kind`] looks at.
pub(super) fn head(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(HEAD_LEN).read_to_end(&mut head)?;
    Ok(head)
}

pub(super) fn kind(head: &[u8]) -> Result<Kind> {
    let has = |at: usize, magic: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let has_meta_page = |at: usize| has(at + 16, &BOLT_MAGIC.to_le_bytes());
    Ok(match head {
        [] => return Err(Error::invalid_input("it is empty")),
        _ if has_meta_page(0) => Kind::Bolt,
        _ if has(0, b"SQLite format 3\0") => Kind::Sqlite,
        [0x1f, 0x8b, ..] => Kind::Gzip,
        // The second is a frame to skip, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Kind::Zstd,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Kind::Zip,
        _ if has(257, b"ustar") => Kind::Tar,
        // Its first meta page is torn, which the reader will say.
        _ if page_sizes().any(has_meta_page) => Kind::Bolt,
        _ => {
            return Err(Error::invalid_input(
                "it is neither etcd's database nor kine's, nor a gzip, zstd, tar or zip; if it is encrypted or packed in \
                 another way, undo that first",
            ));
        }
    })
}

/// Whether it is xz, bzip2, lz4 or 7z. A search sees nothing in those, so an audit has to name them as unread.
pub(super) fn is_packed_otherwise(head: &[u8]) -> bool {
    let magics: [&[u8]; 4] = [b"\xfd7zXZ", b"BZh", b"\x04\x22\x4d\x18", b"7z\xbc\xaf"];
    magics.iter().any(|magic| head.starts_with(magic))
}

/// macOS packs a file's attributes as `._NAME`, which for a log ends in `-wal` too.
pub(super) fn is_apple_double(head: &[u8]) -> bool {
    head.starts_with(b"\0\x05\x16\x07")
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
