//! The two meta pages at the start of the file, which say where everything else is.

use super::node::{HEADER_LEN, Header, META};
use crate::backup::input::{Input, array, cut_off, damaged};
use crate::backup::sniff::{BOLT_MAGIC, page_sizes};
use crate::error::{Error, Result};

const VERSION: u32 = 2;
const CHECKSUM_AT: usize = 56;
const NO_FREE_LIST: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub(in crate::backup) struct Meta {
    pub(in crate::backup) page_size: u64,
    /// The page whose keys are the names of the buckets.
    pub(super) root: u64,
    /// The pages from this one on have never been used.
    pub(super) pages: u64,
    /// The page that lists the free ones. etcd writes none, but bbolt's own tools do.
    pub(super) free_list: Option<u64>,
    pub(super) transaction: u64,
}

impl Meta {
    /// The later of the two pages. Only the first `len` bytes of `input` are the database.
    ///
    /// bbolt does without a torn page. But that may have been the later one, and the other page then
    /// shows only part of what the file holds.
    pub(in crate::backup) fn read(input: &Input, len: u64) -> Result<Self> {
        let first = Self::read_page(input, 0, "first")?;
        let second = Self::read_page(input, first.page_size, "second")?;
        if second.page_size != first.page_size {
            return Err(damaged("its meta pages give different page sizes"));
        }
        let meta = if second.transaction > first.transaction { second } else { first };
        let needed = meta.pages.saturating_mul(meta.page_size);
        if len < needed {
            return Err(cut_off(format_args!("it has {} bytes, and its pages take {needed}", input.len)));
        }
        Ok(meta)
    }

    /// How long the database is, by whichever meta pages are whole.
    pub(in crate::backup) fn stated_len(input: &Input) -> Result<u64> {
        let first = Self::read_page(input, 0, "first")?;
        let second = Self::read_page(input, first.page_size, "second").unwrap_or(first);
        Ok(first.pages.max(second.pages).saturating_mul(first.page_size))
    }

    fn read_page(input: &Input, at: u64, which: &str) -> Result<Self> {
        let bytes = input.read(at + HEADER_LEN as u64, CHECKSUM_AT + 8)?;
        let short = |at| u32::from_le_bytes(array(&bytes, at));
        let long = |at| u64::from_le_bytes(array(&bytes, at));
        if short(0) != BOLT_MAGIC || long(CHECKSUM_AT) != fnv1a(&bytes[..CHECKSUM_AT]) {
            return Err(damaged(format_args!("its {which} meta page is torn")));
        }
        let header = Header::parse(&input.read(at, HEADER_LEN)?);
        if (header.id, header.flags) != (u64::from(at > 0), META) {
            return Err(damaged(format_args!("its {which} meta page has a wrong header")));
        }
        let (version, page_size) = (short(4), short(8));
        if version != VERSION {
            return Err(Error::invalid_input(format_args!("it has bbolt format {version}, not {VERSION}")));
        }
        if !page_sizes().any(|size| size == page_size as usize) {
            return Err(damaged(format_args!("its page size, {page_size}, is out of range")));
        }
        let free_list = Some(long(32)).filter(|&page| page != NO_FREE_LIST);
        Ok(Self {
            page_size: page_size.into(),
            root: long(16),
            pages: long(40),
            free_list,
            transaction: long(48),
        })
    }

    /// As in etcd's own files there is no free list, so bbolt looks for the free pages itself.
    pub(super) fn to_page(self) -> Vec<u8> {
        let mut page = Vec::new();
        Header { id: self.transaction % 2, flags: META, count: 0, overflow: 0 }.write(&mut page);
        for short in [BOLT_MAGIC, VERSION, self.page_size as u32, 0] {
            page.extend(short.to_le_bytes());
        }
        for long in [self.root, 0, NO_FREE_LIST, self.pages, self.transaction] {
            page.extend(long.to_le_bytes());
        }
        page.extend(fnv1a(&page[HEADER_LEN..]).to_le_bytes());
        page.resize(self.page_size as usize, 0);
        page
    }
}

fn fnv1a(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
