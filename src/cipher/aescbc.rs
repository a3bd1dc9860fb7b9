//! `IV (16) ‖ AES-CBC(plaintext ‖ PKCS#7 padding)`, with no MAC.

#[cfg(feature = "aws-lc")]
use self::fast::Backend;
#[cfg(not(feature = "aws-lc"))]
use self::portable::Backend;
use crate::error::Result;
use crate::value::{Plaintext, Stored};

const BLOCK_LEN: usize = 16;

type Iv = [u8; BLOCK_LEN];

pub(crate) struct AesCbc(Backend);

impl AesCbc {
    pub(crate) fn new(key: &[u8]) -> Option<Self> {
        Backend::new(key).map(Self)
    }

    /// Whether `body` is an IV and one or more whole blocks.
    #[inline]
    pub(crate) fn fits(body: &[u8]) -> bool {
        body.len() > BLOCK_LEN && body.len().is_multiple_of(BLOCK_LEN)
    }

    /// Opens the body that is in `stored` from `start` on.
    #[inline(always)]
    pub(crate) fn open(&self, start: usize, stored: Stored<'_>) -> Option<Plaintext> {
        let body = stored.get(start..).filter(|body| Self::fits(body))?;
        let (iv, blocks) = (*body.first_chunk()?, start + BLOCK_LEN..stored.len());
        let mut data = stored.into_buffer(blocks);
        self.0.decrypt(iv, &mut data)?;
        data.keep(0..unpadded_len(&data)?);
        Some(data)
    }

    #[inline]
    pub(crate) fn seal(&self, iv: Iv, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let start = out.len() + BLOCK_LEN;
        append_padded(iv, plain, out);
        self.encrypt(iv, &mut out[start..])
    }

    /// Encrypts whole blocks where they are.
    #[inline]
    pub(super) fn encrypt(&self, iv: Iv, blocks: &mut [u8]) -> Result<()> {
        self.0.encrypt(iv, blocks).ok_or_else(super::refused)
    }
}

/// Appends a body that has yet to be encrypted.
#[inline]
pub(super) fn append_padded(iv: Iv, plain: &[u8], out: &mut Vec<u8>) {
    let padding = BLOCK_LEN - plain.len() % BLOCK_LEN;
    out.extend_from_slice(&iv);
    out.extend_from_slice(plain);
    out.resize(out.len() + padding, padding as u8);
}

/// Like upstream, and unlike PKCS#7 libraries, this accepts padding longer than a block.
#[inline(always)]
fn unpadded_len(padded: &[u8]) -> Option<usize> {
    let last_block: Iv = *padded.last_chunk()?;
    let pad = last_block[BLOCK_LEN - 1];
    let len = padded.len().checked_sub(pad.into())?;
    let is_padding = match usize::from(pad) {
        0 => false,
        pad_len @ ..=BLOCK_LEN => {
            let difference = u128::from_le_bytes(last_block) ^ u128::from_le_bytes([pad; BLOCK_LEN]);
            difference >> (8 * (BLOCK_LEN - pad_len)) == 0
        }
        _ => padded[len..].iter().fold(0, |bits, byte| bits | (byte ^ pad)) == 0,
    };
    is_padding.then_some(len)
}

#[cfg(feature = "aws-lc")]
mod fast {
    use aws_lc_rs::cipher::{
        AES_128, AES_192, AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext,
        UnboundCipherKey,
    };

    use super::Iv;

    pub(super) struct Backend(EncryptingKey, DecryptingKey);

    impl Backend {
        pub(super) fn new(key: &[u8]) -> Option<Self> {
            let algorithm = match key.len() {
                16 => &AES_128,
                24 => &AES_192,
                _ => &AES_256,
            };
            let key = || UnboundCipherKey::new(algorithm, key).ok();
            Some(Self(EncryptingKey::cbc(key()?).ok()?, DecryptingKey::cbc(key()?).ok()?))
        }

        #[inline]
        pub(super) fn encrypt(&self, iv: Iv, blocks: &mut [u8]) -> Option<()> {
            self.0.less_safe_encrypt(blocks, EncryptionContext::Iv128(iv.into())).map(drop).ok()
        }

        #[inline]
        pub(super) fn decrypt(&self, iv: Iv, blocks: &mut [u8]) -> Option<()> {
            self.1.decrypt(blocks, DecryptionContext::Iv128(iv.into())).map(drop).ok()
        }
    }
}

#[cfg(any(test, not(feature = "aws-lc")))]
mod portable {
    use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, KeyInit};
    use aes::{Aes128, Aes192, Aes256, Block};
    use cbc::{Decryptor, Encryptor};

    use super::Iv;

    #[allow(clippy::large_enum_variant)]
    pub(super) enum Backend {
        Aes128(Aes128),
        Aes192(Aes192),
        Aes256(Aes256),
    }

    impl Backend {
        pub(super) fn new(key: &[u8]) -> Option<Self> {
            match key.len() {
                16 => Aes128::new_from_slice(key).map(Self::Aes128).ok(),
                24 => Aes192::new_from_slice(key).map(Self::Aes192).ok(),
                _ => Aes256::new_from_slice(key).map(Self::Aes256).ok(),
            }
        }

        pub(super) fn encrypt(&self, iv: Iv, blocks: &mut [u8]) -> Option<()> {
            let (iv, (blocks, rest)) = (&iv.into(), Block::slice_as_chunks_mut(blocks));
            match self {
                Self::Aes128(aes) => Encryptor::inner_iv_init(aes, iv).encrypt_blocks(blocks),
                Self::Aes192(aes) => Encryptor::inner_iv_init(aes, iv).encrypt_blocks(blocks),
                Self::Aes256(aes) => Encryptor::inner_iv_init(aes, iv).encrypt_blocks(blocks),
            }
            rest.is_empty().then_some(())
        }

        pub(super) fn decrypt(&self, iv: Iv, blocks: &mut [u8]) -> Option<()> {
            let (iv, (blocks, rest)) = (&iv.into(), Block::slice_as_chunks_mut(blocks));
            match self {
                Self::Aes128(aes) => Decryptor::inner_iv_init(aes, iv).decrypt_blocks(blocks),
                Self::Aes192(aes) => Decryptor::inner_iv_init(aes, iv).decrypt_blocks(blocks),
                Self::Aes256(aes) => Decryptor::inner_iv_init(aes, iv).decrypt_blocks(blocks),
            }
            rest.is_empty().then_some(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_of_any_length_passes_only_if_each_of_its_bytes_is_right() {
        for pad in 0..=u8::MAX {
            for wrong in 1..=64 {
                let mut padded = [pad; 65];
                padded[64 - wrong] ^= 0x80;
                let is_right = (1..=wrong).contains(&pad.into());
                assert_eq!(unpadded_len(&padded), is_right.then(|| 65 - usize::from(pad)), "{pad}, {wrong}");
            }
        }
    }

    #[cfg(feature = "aws-lc")]
    #[test]
    fn the_back_ends_write_the_same_bytes_and_open_each_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        for blocks in (1..200).chain([4099]) {
            let (mut key, mut iv, mut plain) =
                (vec![0; [16, 24, 32][blocks % 3]], [0; 16], vec![0; blocks * 16]);
            [&mut key[..], &mut iv, &mut plain].into_iter().for_each(|bytes| rng.fill(bytes));
            let (fast, portable) = (fast::Backend::new(&key).unwrap(), portable::Backend::new(&key).unwrap());
            let (mut by_fast, mut by_portable) = (plain.clone(), plain.clone());
            fast.encrypt(iv, &mut by_fast).unwrap();
            portable.encrypt(iv, &mut by_portable).unwrap();
            assert_eq!(by_fast, by_portable);

            portable.decrypt(iv, &mut by_fast).unwrap();
            fast.decrypt(iv, &mut by_portable).unwrap();
            assert_eq!((&by_fast, &by_portable), (&plain, &plain));
        }
    }
}
