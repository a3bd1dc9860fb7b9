//! A buffer, of which only a part may count.

use std::ops::Range;

use bytes::{Bytes, BytesMut};

/// Part of a buffer, so that a prefix or a tag can be dropped without moving anything.
pub(super) struct Window {
    pub(super) buffer: Buffer,
    pub(super) range: Range<usize>,
}

pub(super) enum Buffer {
    Vec(Vec<u8>),
    Bytes(BytesMut),
    /// Others may hold these bytes too, so they are never changed or wiped.
    Shared(Bytes),
}

impl Window {
    #[inline(always)]
    pub(super) fn bytes(&self) -> &[u8] {
        let all: &[u8] = match &self.buffer {
            Buffer::Vec(bytes) => bytes,
            Buffer::Bytes(bytes) => bytes,
            Buffer::Shared(bytes) => bytes,
        };
        &all[self.range.clone()]
    }

    /// A shared buffer is replaced with a copy first.
    #[inline(always)]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        if self.is_shared() {
            self.unshare();
        }
        &mut self.buffer.owned_mut()[self.range.clone()]
    }

    #[cold]
    fn unshare(&mut self) {
        *self = self.bytes().to_vec().into();
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        matches!(self.buffer, Buffer::Shared(_))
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
    /// All the bytes that are ours to change, which is none of a shared buffer.
    #[inline]
    pub(super) fn owned_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Vec(bytes) => bytes,
            Self::Bytes(bytes) => bytes,
            Self::Shared(_) => &mut [],
        }
    }
}
