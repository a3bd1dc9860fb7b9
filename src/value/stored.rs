//! What a read takes.

use std::fmt;
use std::ops::{Deref, Range};

use bytes::{Bytes, BytesMut};

use super::plaintext::Plaintext;
use super::window::{Buffer, Window};

/// A value as it is stored, borrowed or owned.
///
/// A `Vec<u8>`, a `BytesMut`, or a `Bytes` that nothing else shares is decrypted where it is. A
/// slice or a shared `Bytes` is never changed, so decrypting it costs one allocation. A value that is
/// not encrypted is copied only if it is a slice.
pub struct Stored<'a>(Source<'a>);

enum Source<'a> {
    Borrowed(&'a [u8]),
    Held(Window),
}

impl Stored<'_> {
    /// Makes a value that a future can hold, copying it only if it is borrowed.
    pub fn into_owned(self) -> Stored<'static> {
        match self.0 {
            Source::Borrowed(bytes) => bytes.to_vec().into(),
            Source::Held(window) => Stored(Source::Held(window)),
        }
    }

    /// The value as its own plaintext, which copies it only if it is borrowed.
    #[inline]
    pub(crate) fn into_unencrypted(self) -> Plaintext {
        match self.0 {
            Source::Borrowed(bytes) => bytes.into(),
            Source::Held(window) => Plaintext(window),
        }
    }

    /// A buffer to decrypt `range` in: the value's own if it may be changed, or else a copy.
    #[inline(always)]
    pub(crate) fn into_buffer(self, range: Range<usize>) -> Plaintext {
        match self.0 {
            Source::Borrowed(bytes) => bytes[range].into(),
            Source::Held(window) if window.is_shared() => window.bytes()[range].into(),
            Source::Held(mut window) => {
                window.keep(range);
                Plaintext(window)
            }
        }
    }

    /// Narrows the value to `range`, which must lie within it.
    #[inline]
    pub(crate) fn keep(&mut self, range: Range<usize>) {
        match &mut self.0 {
            Source::Borrowed(bytes) => *bytes = &bytes[range],
            Source::Held(window) => window.keep(range),
        }
    }

    /// Drops the first `len` bytes, which must be there.
    #[inline]
    pub(crate) fn skip(&mut self, len: usize) {
        self.keep(len..self.len());
    }

    /// Takes `N` bytes off the front.
    #[inline]
    pub(crate) fn pop_front<const N: usize>(&mut self) -> Option<[u8; N]> {
        let front = *self.first_chunk()?;
        self.skip(N);
        Some(front)
    }

    /// Whether the bytes can be changed where they are.
    #[cfg(any(feature = "aws-lc", feature = "dryoc"))]
    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        matches!(&self.0, Source::Held(window) if !window.is_shared())
    }
}

impl Deref for Stored<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Source::Borrowed(bytes) => bytes,
            Source::Held(window) => window.bytes(),
        }
    }
}

impl AsRef<[u8]> for Stored<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Stored<'a> {
    #[inline]
    fn from(bytes: &'a T) -> Self {
        Self(Source::Borrowed(bytes.as_ref()))
    }
}

impl From<Vec<u8>> for Stored<'_> {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(Source::Held(bytes.into()))
    }
}

impl From<BytesMut> for Stored<'_> {
    #[inline]
    fn from(bytes: BytesMut) -> Self {
        Self(Source::Held(Window { range: 0..bytes.len(), buffer: Buffer::Bytes(bytes) }))
    }
}

impl From<Bytes> for Stored<'_> {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        match bytes.try_into_mut() {
            Ok(owned) => owned.into(),
            Err(shared) => {
                Self(Source::Held(Window { range: 0..shared.len(), buffer: Buffer::Shared(shared) }))
            }
        }
    }
}

impl fmt::Debug for Stored<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stored({} bytes)", self.len())
    }
}

impl Plaintext {
    /// Bytes that a caller has handed over. They are wiped on drop, unless others share them.
    pub(crate) fn given_up(bytes: Bytes) -> Self {
        Stored::from(bytes).into_unencrypted()
    }
}

/// Takes an owned buffer over, and copies any other.
impl From<Stored<'_>> for Plaintext {
    #[inline]
    fn from(stored: Stored<'_>) -> Self {
        let len = stored.len();
        stored.into_buffer(0..len)
    }
}
