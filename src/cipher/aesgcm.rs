//! `nonce (12) ‖ ciphertext ‖ tag (16)`, with the etcd key as associated data.

use std::ops::Range;

#[cfg(feature = "aws-lc")]
use self::fast::Backend;
#[cfg(not(feature = "aws-lc"))]
use self::portable::Backend;
use crate::error::Result;
use crate::value::{Context, Plaintext, Stored};

type Nonce = [u8; 12];
type Tag = [u8; 16];

pub(crate) const OVERHEAD: usize = size_of::<Nonce>() + size_of::<Tag>();

pub(crate) struct AesGcm(Backend);

impl AesGcm {
    #[inline]
    pub(crate) fn new(key: &[u8]) -> Option<Self> {
        Backend::new(key).map(Self)
    }

    /// Opens the body that is in `stored` from `start` on.
    #[inline(always)]
    pub(crate) fn open(&self, start: usize, stored: Stored<'_>, cx: &Context<'_>) -> Option<Plaintext> {
        let (&nonce, rest) = stored.get(start..)?.split_first_chunk()?;
        let (sealed_at, len) = (start + size_of::<Nonce>(), rest.len().checked_sub(size_of::<Tag>())?);
        // The tag stays where it is. To fetch it before the data would be one more wait for memory.
        self.0.open(nonce, cx.key(), stored, sealed_at..sealed_at + len)
    }

    #[inline]
    pub(crate) fn seal(&self, nonce: Nonce, plain: &[u8], cx: &Context<'_>, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&nonce);
        self.0.seal(nonce, cx.key(), plain, out).ok_or_else(super::refused)
    }
}

#[cfg(feature = "aws-lc")]
mod fast {
    use aws_lc_rs::aead::{self, AES_128_GCM, AES_192_GCM, AES_256_GCM, Aad, LessSafeKey, UnboundKey};

    use super::{Nonce, Plaintext, Range, Stored, Tag};

    /// Past this, zeroing a buffer and decrypting into it beats copying and decrypting in place.
    const MAX_COPIED: usize = 8 << 10;

    pub(super) struct Backend(LessSafeKey);

    impl Backend {
        #[inline]
        pub(super) fn new(key: &[u8]) -> Option<Self> {
            let algorithm = match key.len() {
                16 => &AES_128_GCM,
                24 => &AES_192_GCM,
                _ => &AES_256_GCM,
            };
            UnboundKey::new(algorithm, key).map(LessSafeKey::new).map(Self).ok()
        }

        #[inline(always)]
        pub(super) fn open(
            &self,
            nonce: Nonce,
            aad: &[u8],
            stored: Stored<'_>,
            sealed: Range<usize>,
        ) -> Option<Plaintext> {
            let nonce = aead::Nonce::assume_unique_for_key(nonce);
            if stored.is_writable() {
                let mut data = stored.into_buffer(sealed.start..sealed.end + size_of::<Tag>());
                self.0.open_in_place(nonce, Aad::from(aad), &mut data).ok()?;
                data.keep(0..sealed.len());
                return Some(data);
            }
            let (sealed, tag) = stored[sealed.start..].split_at(sealed.len());
            if sealed.len() <= MAX_COPIED {
                let mut data = Plaintext::from(sealed);
                self.0.open_in_place_separate_tag(nonce, Aad::from(aad), tag, &mut data).ok()?;
                return Some(data);
            }
            let mut data = Plaintext::from(vec![0; sealed.len()]);
            self.0.open_separate_gather(nonce, Aad::from(aad), sealed, tag, &mut data).ok()?;
            Some(data)
        }

        #[inline]
        pub(super) fn seal(&self, nonce: Nonce, aad: &[u8], plain: &[u8], out: &mut Vec<u8>) -> Option<()> {
            let nonce = aead::Nonce::assume_unique_for_key(nonce);
            self.0.seal_out_of_place_append(nonce, Aad::from(aad), plain, &[], out).ok()
        }
    }
}

#[cfg(any(test, not(feature = "aws-lc")))]
mod portable {
    use aes::{Aes128, Aes192, Aes256};
    use aes_gcm::aead::consts::U12;
    use aes_gcm::{AeadInOut, AesGcm, KeyInit};

    use super::{Nonce, Plaintext, Range, Stored, Tag};
    use crate::cipher::append;

    #[allow(clippy::large_enum_variant)]
    pub(super) enum Backend {
        Aes128(AesGcm<Aes128, U12>),
        Aes192(AesGcm<Aes192, U12>),
        Aes256(AesGcm<Aes256, U12>),
    }

    impl Backend {
        pub(super) fn new(key: &[u8]) -> Option<Self> {
            match key.len() {
                16 => AesGcm::new_from_slice(key).map(Self::Aes128).ok(),
                24 => AesGcm::new_from_slice(key).map(Self::Aes192).ok(),
                _ => AesGcm::new_from_slice(key).map(Self::Aes256).ok(),
            }
        }

        pub(super) fn open(
            &self,
            nonce: Nonce,
            aad: &[u8],
            stored: Stored<'_>,
            sealed: Range<usize>,
        ) -> Option<Plaintext> {
            let tag: Tag = *stored.last_chunk()?;
            let mut plain = stored.into_buffer(sealed);
            let (nonce, data, tag) = (&nonce.into(), (&mut *plain).into(), &tag.into());
            let opened = match self {
                Self::Aes128(gcm) => gcm.decrypt_inout_detached(nonce, aad, data, tag),
                Self::Aes192(gcm) => gcm.decrypt_inout_detached(nonce, aad, data, tag),
                Self::Aes256(gcm) => gcm.decrypt_inout_detached(nonce, aad, data, tag),
            };
            opened.ok().map(|()| plain)
        }

        pub(super) fn seal(&self, nonce: Nonce, aad: &[u8], plain: &[u8], out: &mut Vec<u8>) -> Option<()> {
            let (nonce, data) = (&nonce.into(), append(out, plain).into());
            let tag = match self {
                Self::Aes128(gcm) => gcm.encrypt_inout_detached(nonce, aad, data),
                Self::Aes192(gcm) => gcm.encrypt_inout_detached(nonce, aad, data),
                Self::Aes256(gcm) => gcm.encrypt_inout_detached(nonce, aad, data),
            };
            out.extend_from_slice(&tag.ok()?);
            Some(())
        }
    }
}

#[cfg(all(test, feature = "aws-lc"))]
mod tests {
    use super::*;

    #[test]
    fn the_back_ends_write_the_same_bytes_and_open_each_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (0..1100).chain([16 << 10, 100_003]) {
            let mut bytes = |len| (0..len).map(|_| rng.u8(..)).collect::<Vec<_>>();
            let (key, aad, plain) = (bytes([16, 24, 32][len % 3]), bytes(len % 70), bytes(len));
            let nonce = bytes(12).try_into().unwrap();
            let (fast, portable) = (fast::Backend::new(&key).unwrap(), portable::Backend::new(&key).unwrap());
            let (mut by_fast, mut by_portable) = (Vec::new(), Vec::new());
            fast.seal(nonce, &aad, &plain, &mut by_fast).unwrap();
            portable.seal(nonce, &aad, &plain, &mut by_portable).unwrap();
            assert_eq!(by_fast, by_portable);

            assert_eq!(*portable.open(nonce, &aad, by_fast.into(), 0..len).unwrap(), plain);
            assert_eq!(*fast.open(nonce, &aad, (&by_portable).into(), 0..len).unwrap(), plain);
        }
    }
}
