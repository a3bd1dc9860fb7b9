//! An owned buffer, of which only a part may count.

use std::ops::Range;

use bytes::BytesMut;

/// Part of a buffer, so that a prefix or a tag can be dropped without moving anything.
pub(super) struct Window {
    pub(super) buffer: Buffer,
    pub(super) range: Range<usize>,
}

pub(super) enum Buffer {
    Vec(Vec<u8>),
    Bytes(BytesMut),
}

impl Window {
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        let all: &[u8] = match &self.buffer {
            Buffer::Vec(bytes) => bytes,
            Buffer::Bytes(bytes) => bytes,
        };
        &all[self.range.clone()]
    }

    #[inline]
    pub(super) fn keep(&mut self, range: Range<usize>) {
        debug_assert!(range.start <= range.end && range.end <= self.range.len());
        self.range = self.range.start + range.start..self.range.start + range.end;
    }
}

impl From<Vec<u8>> for Window {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), buffer: Buffer::Vec(bytes) }
    }
}

impl Buffer {
    #[inline]
    pub(super) fn all_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Vec(bytes) => bytes,
            Self::Bytes(bytes) => bytes,
        }
    }
}
