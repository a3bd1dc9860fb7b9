//! The bytes that go into a read, and those that come out.

use std::ops::{Deref, DerefMut, Range};
use std::{fmt, mem};

use bytes::{Bytes, BytesMut};
use subtle::ConstantTimeEq;
use zeroize::Zeroize;

/// The longest stored value, prefix included, that a [`Chain`](crate::Chain) reads or writes: 64 MiB.
pub const MAX_VALUE_LEN: usize = 64 << 20;

/// The result of a read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Opened {
    /// The plaintext.
    pub data: Plaintext,
    /// Whether a write would now use another key or format, so that the value should be rewritten.
    pub stale: bool,
    /// Whether a MAC vouches for `data`. False for identity and aescbc.
    pub authenticated: bool,
}

impl Opened {
    /// A result that is neither stale nor authenticated. Set those fields if it is.
    pub fn new(data: impl Into<Plaintext>) -> Self {
        Self { data: data.into(), stale: false, authenticated: false }
    }

    #[inline]
    pub(crate) fn authenticated(data: Plaintext, stale: bool) -> Self {
        Self { data, stale, authenticated: true }
    }
}

/// A value as it is stored, borrowed or owned.
///
/// A `Vec<u8>`, a `BytesMut`, or a `Bytes` that nothing else shares is decrypted where it is. A
/// slice or a shared `Bytes` is never changed, and costs one allocation, under identity too.
pub struct Stored<'a>(Source<'a>);

enum Source<'a> {
    Borrowed(&'a [u8]),
    Shared(Bytes),
    Owned(Window),
}

impl Stored<'_> {
    /// Makes a value that a future can hold, copying it only if it is borrowed.
    pub fn into_owned(self) -> Stored<'static> {
        match self.0 {
            Source::Borrowed(bytes) => bytes.to_vec().into(),
            Source::Shared(bytes) => Stored(Source::Shared(bytes)),
            Source::Owned(window) => Stored(Source::Owned(window)),
        }
    }

    /// Narrows the value to `range`, which must lie within it.
    #[inline]
    pub(crate) fn keep(&mut self, range: Range<usize>) {
        match &mut self.0 {
            Source::Borrowed(bytes) => *bytes = &bytes[range],
            Source::Shared(bytes) => *bytes = bytes.slice(range),
            Source::Owned(window) => window.keep(range),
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

    /// Takes `N` bytes off the end.
    #[inline]
    pub(crate) fn pop_back<const N: usize>(&mut self) -> Option<[u8; N]> {
        let back = *self.last_chunk()?;
        self.keep(0..self.len() - N);
        Some(back)
    }

    /// Whether the bytes can be changed where they are.
    #[cfg(any(feature = "aws-lc", feature = "dryoc"))]
    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        matches!(self.0, Source::Owned(_))
    }
}

impl Deref for Stored<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Source::Borrowed(bytes) => bytes,
            Source::Shared(bytes) => bytes,
            Source::Owned(window) => window.bytes(),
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
        Self(Source::Owned(bytes.into()))
    }
}

impl From<BytesMut> for Stored<'_> {
    #[inline]
    fn from(bytes: BytesMut) -> Self {
        Self(Source::Owned(Window { range: 0..bytes.len(), buffer: Buffer::Bytes(bytes) }))
    }
}

impl From<Bytes> for Stored<'_> {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        bytes.try_into_mut().map_or_else(|shared| Self(Source::Shared(shared)), Self::from)
    }
}

impl fmt::Debug for Stored<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stored({} bytes)", self.len())
    }
}

/// Secret bytes of any length: wiped on drop, and hidden from `Debug`.
///
/// It derefs to `[u8]`. Made from a [`Stored`], it is a buffer to decrypt in.
pub struct Plaintext(Window);

impl Plaintext {
    /// Shares the bytes without copying. They are wiped when the last `Bytes` is dropped.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }

    /// Gives the bytes up. **They are no longer wiped.**
    pub fn into_vec(mut self) -> Vec<u8> {
        let Buffer::Vec(buffer) = &mut self.0.buffer else {
            return self.to_vec();
        };
        let len = self.0.range.len();
        buffer.copy_within(mem::take(&mut self.0.range), 0);
        buffer[len..].zeroize();
        buffer.truncate(len);
        mem::take(buffer)
    }

    /// Narrows the plaintext to `range`, which must lie within it. The rest is still wiped on drop.
    #[inline]
    pub(crate) fn keep(&mut self, range: Range<usize>) {
        self.0.keep(range);
    }
}

impl Deref for Plaintext {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl DerefMut for Plaintext {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0.buffer.all_mut()[self.0.range.clone()]
    }
}

impl AsRef<[u8]> for Plaintext {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Takes the vector over. Its length is wiped on drop; its spare capacity is not.
impl From<Vec<u8>> for Plaintext {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&[u8]> for Plaintext {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

/// Takes an owned buffer over, and copies any other.
impl From<Stored<'_>> for Plaintext {
    #[inline]
    fn from(stored: Stored<'_>) -> Self {
        match stored.0 {
            Source::Borrowed(bytes) => bytes.into(),
            Source::Shared(bytes) => bytes[..].into(),
            Source::Owned(window) => Self(window),
        }
    }
}

impl From<Plaintext> for Bytes {
    fn from(plain: Plaintext) -> Self {
        plain.into_bytes()
    }
}

/// In constant time, for equal lengths.
impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Plaintext {
    fn eq(&self, other: &T) -> bool {
        self.ct_eq(other.as_ref()).into()
    }
}

impl Eq for Plaintext {}

impl Clone for Plaintext {
    fn clone(&self) -> Self {
        self[..].into()
    }
}

impl fmt::Debug for Plaintext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plaintext({} bytes)", self.len())
    }
}

impl Drop for Plaintext {
    #[inline]
    fn drop(&mut self) {
        // As a slice: `Vec`'s own `zeroize` goes byte by byte and is 20 times slower.
        self.0.buffer.all_mut().zeroize();
    }
}

/// Part of a buffer, so that a prefix or a tag can be dropped without moving anything.
struct Window {
    buffer: Buffer,
    range: Range<usize>,
}

enum Buffer {
    Vec(Vec<u8>),
    Bytes(BytesMut),
}

impl Window {
    #[inline]
    fn bytes(&self) -> &[u8] {
        let all: &[u8] = match &self.buffer {
            Buffer::Vec(bytes) => bytes,
            Buffer::Bytes(bytes) => bytes,
        };
        &all[self.range.clone()]
    }

    #[inline]
    fn keep(&mut self, range: Range<usize>) {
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
    fn all_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Vec(bytes) => bytes,
            Self::Bytes(bytes) => bytes,
        }
    }
}
