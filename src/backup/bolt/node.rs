//! One node of a tree. No count or offset in it is trusted.

use std::ops::Range;

use crate::backup::input::{Input, array, damaged};
use crate::error::{Error, Result};
use crate::value::MAX_VALUE_LEN;

pub(super) const HEADER_LEN: usize = 16;
pub(super) const ELEMENT_LEN: usize = 16;

pub(super) const BRANCH: u16 = 1;
pub(super) const LEAF: u16 = 2;
pub(super) const META: u16 = 4;
pub(super) const FREE_LIST: u16 = 0x10;

/// Marks a leaf's element whose value is a bucket.
pub(super) const BUCKET: u32 = 1;

const MAX_KEY_LEN: u32 = 1 << 15;

/// A longer node is read piece by piece, so that memory does not grow with it.
const WINDOW_LEN: u64 = 256 << 10;

pub(super) struct Header {
    pub(super) id: u64,
    pub(super) flags: u16,
    pub(super) count: u16,
    pub(super) overflow: u32,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        Self {
            id: u64::from_le_bytes(array(bytes, 0)),
            flags: u16::from_le_bytes(array(bytes, 8)),
            count: u16::from_le_bytes(array(bytes, 10)),
            overflow: u32::from_le_bytes(array(bytes, 12)),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.id.to_le_bytes());
        out.extend(self.flags.to_le_bytes());
        out.extend(self.count.to_le_bytes());
        out.extend(self.overflow.to_le_bytes());
    }
}

pub(super) struct Element {
    /// The offset in the file of its key, which its value follows.
    pub(super) at: u64,
    pub(super) key_len: usize,
    pub(super) value_len: usize,
    pub(super) is_bucket: bool,
    /// In a branch, the page that it leads to.
    pub(super) child: u64,
}

pub(super) struct Node<'a> {
    input: &'a Input,
    pub(super) header: Header,
    start: u64,
    pub(super) end: u64,
    /// The part of the node that was read last, and its offset in the file.
    window: (Vec<u8>, u64),
}

impl<'a> Node<'a> {
    /// The node that takes `len` bytes from `start` on, and begins with `first_bytes`.
    pub(super) fn new(input: &'a Input, start: u64, len: u64, first_bytes: Vec<u8>) -> Self {
        let header = Header::parse(&first_bytes);
        Self { input, header, start, end: start + len, window: (first_bytes, start) }
    }

    /// Its elements, and what follows the last. They lie inside it end to end, so reading them all takes linear time.
    ///
    /// bbolt writes the first key right after the table. That shows a count that is too low, which would hide keys.
    pub(super) fn elements(&mut self) -> Result<(Vec<Element>, Range<u64>)> {
        let (is_leaf, count) = (self.header.flags == LEAF, usize::from(self.header.count));
        if !is_leaf && self.header.flags != BRANCH {
            return Err(self.damaged("is neither a branch nor a leaf"));
        }
        let table_at = self.start + HEADER_LEN as u64;
        let mut used_to = table_at + (count * ELEMENT_LEN) as u64;
        if used_to > self.end
            || (count == 0 && !(is_leaf && self.is_zero(table_at..self.end.min(table_at + 16))?))
        {
            return Err(self.damaged("has a count out of range"));
        }
        let table = self.bytes(table_at, count * ELEMENT_LEN)?.chunks(ELEMENT_LEN);
        let starts = (table_at..).step_by(ELEMENT_LEN);
        let elements: Vec<_> =
            table.zip(starts).map(|(bytes, at)| Element::parse(bytes, at, is_leaf)).collect();
        for &Element { at, key_len, value_len, .. } in &elements {
            let end = at + key_len as u64 + value_len as u64;
            if at < used_to || end > self.end || key_len > MAX_KEY_LEN as usize {
                return Err(self.damaged("has an offset or a length out of range"));
            }
            if at > used_to {
                return Err(
                    self.damaged("has bytes that no element covers, so its count or an offset is wrong")
                );
            }
            if value_len > MAX_VALUE_LEN {
                let limit = MAX_VALUE_LEN >> 20;
                return Err(Error::invalid_input(format_args!("a value is over the limit of {limit} MiB")));
            }
            used_to = end;
        }
        Ok((elements, used_to..self.end))
    }

    pub(super) fn is_zero(&mut self, part: Range<u64>) -> Result<bool> {
        Ok(self.bytes(part.start, (part.end - part.start) as usize)?.iter().all(|&byte| byte == 0))
    }

    /// The key and the value of one of its [`elements`](Self::elements).
    pub(super) fn key_and_value(&mut self, element: &Element) -> Result<(&[u8], &[u8])> {
        Ok(self.bytes(element.at, element.key_len + element.value_len)?.split_at(element.key_len))
    }

    pub(super) fn damaged(&self, how: &str) -> Error {
        damaged(format_args!("the page at byte {} {how}", self.start))
    }

    pub(super) fn bytes(&mut self, at: u64, len: usize) -> Result<&[u8]> {
        let (window, window_at) = &mut self.window;
        if at < *window_at || at + len as u64 > *window_at + window.len() as u64 {
            window.resize(len.max(WINDOW_LEN.min(self.end - at) as usize), 0);
            *window_at = at;
            self.input.fill(at, window)?;
        }
        Ok(&window[(at - *window_at) as usize..][..len])
    }
}

impl Element {
    /// An element gives the offset of its key from its own start, which is `at`.
    fn parse(bytes: &[u8], at: u64, is_leaf: bool) -> Self {
        let [first, second, third, fourth] = [0, 4, 8, 12].map(|at| u32::from_le_bytes(array(bytes, at)));
        if is_leaf {
            let (key_len, value_len) = (third as usize, fourth as usize);
            Self { at: at + u64::from(second), key_len, value_len, is_bucket: first & BUCKET != 0, child: 0 }
        } else {
            let (key_len, child) = (second as usize, u64::from_le_bytes(array(bytes, 8)));
            Self { at: at + u64::from(first), key_len, value_len: 0, is_bucket: false, child }
        }
    }
}
