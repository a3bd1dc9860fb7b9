//! Bytes that are wiped.

use std::ops::{Deref, DerefMut, Range};
use std::{fmt, mem};

use bytes::Bytes;
use subtle::ConstantTimeEq;
use zeroize::Zeroize;

use super::window::{Buffer, Window};

/// Secret bytes of any length: wiped on drop, and hidden from `Debug`.
///
/// It derefs to `[u8]`. Made from a [`Stored`](crate::Stored), it is a buffer to decrypt in.
///
/// A value that is not encrypted, and is read from a `Bytes` that others share, is not copied. It
/// stays theirs, so it is not wiped either, and changing it makes a copy first.
pub struct Plaintext(pub(super) Window);

impl Plaintext {
    /// Shares the bytes without copying. They are wiped when the last `Bytes` is dropped.
    pub fn into_bytes(self) -> Bytes {
        match &self.0.buffer {
            Buffer::Shared(bytes) => bytes.slice(self.0.range.clone()),
            _ => Bytes::from_owner(self),
        }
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
        self.0.bytes_mut()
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
    #[inline(always)]
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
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
        self.0.buffer.owned_mut().zeroize();
    }
}
