//! Telling kinds of file apart by how they start.

use std::io::{self, Read};

use super::input::array;
use crate::error::{Error, Result};

/// Enough to reach bbolt's second meta page, whatever the page size.
const HEAD_LEN: u64 = (MAX_PAGE_SIZE + 128) as u64;

const MIN_PAGE_SIZE: usize = 512;
const MAX_PAGE_SIZE: usize = 1 << 16;
pub(super) const TAR_BLOCK_LEN: usize = 512;
pub(super) const BOLT_MAGIC: u32 = 0xed0c_daed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Bolt,
    Sqlite,
    Compressed(Compression),
    Tar,
    Zip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    Gzip,
    Zlib,
    Bzip2,
    Zstd,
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

/// bbolt's magic number comes last, since it can show through whatever holds the database.
pub(super) fn kind(head: &[u8]) -> Result<Kind> {
    let has_meta_page =
        |at: usize| head.get(at + 16..).is_some_and(|rest| rest.starts_with(&BOLT_MAGIC.to_le_bytes()));
    Ok(match head {
        [] => return Err(Error::invalid_input("it is empty")),
        _ if head.starts_with(b"SQLite format 3\0") => Kind::Sqlite,
        // A tar starts with a member's name, which may be anything.
        _ if is_tar(head) => Kind::Tar,
        [0x1f, 0x8b, ..] => Kind::Compressed(Compression::Gzip),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Kind::Compressed(Compression::Zlib),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Kind::Compressed(Compression::Bzip2),
        // The second is a frame to skip, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Kind::Compressed(Compression::Zstd)
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Kind::Zip,
        // If only a later page has it, the first is torn, which the reader will say.
        _ if other_form(head).is_none() && page_sizes().chain([0]).any(has_meta_page) => Kind::Bolt,
        _ => {
            return Err(Error::invalid_input(match other_form(head) {
                Some(form) => format!("it is packed with {form}; unpack it first"),
                None => "it is neither etcd's database nor kine's, nor in a form that this release knows; if it is \
                         encrypted or packed, undo that first"
                    .into(),
            }));
        }
    })
}

/// The oldest tars have no magic number, but each header has a checksum.
fn is_tar(head: &[u8]) -> bool {
    head.get(..TAR_BLOCK_LEN).map(tar::Header::from_byte_slice).is_some_and(|header| {
        let mut summed = header.clone();
        summed.set_cksum();
        head[257..].starts_with(b"ustar") || header.cksum().is_ok_and(|sum| summed.cksum().ok() == Some(sum))
    })
}

/// The name of a form that is not unpacked here. A search sees nothing in those, so an audit has to name them as unread.
pub(super) fn other_form(head: &[u8]) -> Option<&'static str> {
    let forms: [(&[u8], _); 7] = [
        (b"\xfd7zXZ", "xz"),
        (b"\x04\x22\x4d\x18", "lz4"),
        (b"7z\xbc\xaf", "7z"),
        (b"LZIP", "lzip"),
        (b"\x89LZO", "lzop"),
        (b"\x1f\x9d", "compress"),
        (b"Rar!\x1a", "rar"),
    ];
    forms.into_iter().find_map(|(magic, name)| head.starts_with(magic).then_some(name))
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
