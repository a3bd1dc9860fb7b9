//! `IV (16) ‖ AES-CBC(plaintext ‖ PKCS#7 padding)`, with no MAC.

use aes::cipher::consts::U16;
use aes::cipher::{
    BlockCipherDecrypt, BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, KeyInit,
};
use aes::{Aes128, Aes192, Aes256, Block};

use crate::value::{Plaintext, Stored};

const BLOCK_LEN: usize = 16;

#[allow(clippy::large_enum_variant)]
pub(crate) enum AesCbc {
    Aes128(Aes128),
    Aes192(Aes192),
    Aes256(Aes256),
}

impl AesCbc {
    pub(crate) fn new(key: &[u8]) -> Option<Self> {
        match key.len() {
            16 => Aes128::new_from_slice(key).map(Self::Aes128).ok(),
            24 => Aes192::new_from_slice(key).map(Self::Aes192).ok(),
            _ => Aes256::new_from_slice(key).map(Self::Aes256).ok(),
        }
    }

    /// Whether `body` is an IV and one or more whole blocks.
    pub(crate) fn fits(body: &[u8]) -> bool {
        body.len() > BLOCK_LEN && body.len().is_multiple_of(BLOCK_LEN)
    }

    pub(crate) fn open(&self, mut body: Stored<'_>) -> Option<Plaintext> {
        if !Self::fits(&body) {
            return None;
        }
        let iv = body.pop_front()?.into();
        let mut data = Plaintext::from(body);
        let (blocks, _) = Block::slice_as_chunks_mut(&mut data);
        match self {
            Self::Aes128(aes) => decrypt(aes, &iv, blocks),
            Self::Aes192(aes) => decrypt(aes, &iv, blocks),
            Self::Aes256(aes) => decrypt(aes, &iv, blocks),
        }
        data.keep(0..unpadded_len(&data)?);
        Some(data)
    }

    pub(crate) fn seal(&self, iv: [u8; BLOCK_LEN], plain: &[u8], out: &mut Vec<u8>) {
        let padding = BLOCK_LEN - plain.len() % BLOCK_LEN;
        out.extend_from_slice(&iv);
        let start = out.len();
        out.extend_from_slice(plain);
        out.resize(out.len() + padding, padding as u8);
        let (blocks, _) = Block::slice_as_chunks_mut(&mut out[start..]);
        match self {
            Self::Aes128(aes) => encrypt(aes, &iv.into(), blocks),
            Self::Aes192(aes) => encrypt(aes, &iv.into(), blocks),
            Self::Aes256(aes) => encrypt(aes, &iv.into(), blocks),
        }
    }
}

fn decrypt(aes: &impl BlockCipherDecrypt<BlockSize = U16>, iv: &Block, blocks: &mut [Block]) {
    cbc::Decryptor::inner_iv_init(aes, iv).decrypt_blocks(blocks);
}

fn encrypt(aes: &impl BlockCipherEncrypt<BlockSize = U16>, iv: &Block, blocks: &mut [Block]) {
    cbc::Encryptor::inner_iv_init(aes, iv).encrypt_blocks(blocks);
}

/// Like upstream, and unlike PKCS#7 libraries, this accepts padding longer than a block.
fn unpadded_len(padded: &[u8]) -> Option<usize> {
    let pad = *padded.last()?;
    let len = padded.len().checked_sub(pad.into())?;
    let difference = padded[len..].iter().fold(0, |bits, byte| bits | (byte ^ pad));
    (pad != 0 && difference == 0).then_some(len)
}
