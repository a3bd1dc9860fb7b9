//! AES-CBC encryption of several values side by side.
//!
//! Each block of a value waits for the one before it, so one value leaves most of the processor's AES
//! unit idle. Blocks of different values do not wait for each other. No library offers this, so here
//! the blocks are chained by hand, and a test compares every byte with the library's own mode.

use std::cmp::Reverse;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128Enc, Aes192Enc, Aes256Enc, Block};
use zeroize::Zeroize;

use super::aescbc::AesCbc;
use crate::error::Result;

/// With fewer values left than this, the library's mode is as fast.
const MIN_LANES: usize = 3;

/// An IV, and then the blocks to encrypt.
type Lane<'a> = &'a mut [[u8; 16]];

#[allow(clippy::large_enum_variant)]
pub(crate) enum Lanes {
    Aes128(Aes128Enc),
    Aes192(Aes192Enc),
    Aes256(Aes256Enc),
}

impl Lanes {
    pub(super) fn new(key: &[u8]) -> Option<Self> {
        match key.len() {
            16 => Aes128Enc::new_from_slice(key).map(Self::Aes128).ok(),
            24 => Aes192Enc::new_from_slice(key).map(Self::Aes192).ok(),
            _ => Aes256Enc::new_from_slice(key).map(Self::Aes256).ok(),
        }
    }

    /// Encrypts `values`, each of which has an IV and its padded plaintext from `start` on. `serial`
    /// has the same key. After a failure they are wiped.
    pub(super) fn encrypt(
        &self,
        serial: &AesCbc,
        start: usize,
        mut values: Vec<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>> {
        let lanes = values.iter_mut().map(|value| value[start..].as_chunks_mut().0).collect();
        if let Err(error) = self.encrypt_lanes(serial, lanes) {
            values.iter_mut().for_each(|value| value[..].zeroize());
            return Err(error);
        }
        Ok(values)
    }

    fn encrypt_lanes(&self, serial: &AesCbc, mut lanes: Vec<Lane<'_>>) -> Result<()> {
        // Longest first, so that the lanes that have ended are always the last.
        lanes.sort_unstable_by_key(|lane| Reverse(lane.len()));
        let mut blocks = vec![Block::default(); lanes.len()];
        let mut at = 1;
        loop {
            while lanes.last().is_some_and(|lane| lane.len() <= at) {
                lanes.pop();
            }
            if lanes.len() < MIN_LANES {
                break;
            }
            let blocks = &mut blocks[..lanes.len()];
            for (block, lane) in blocks.iter_mut().zip(&lanes) {
                *block = xor(lane[at - 1], lane[at]).into();
            }
            self.encrypt_blocks(blocks);
            for (block, lane) in blocks.iter().zip(&mut lanes) {
                lane[at] = (*block).into();
            }
            at += 1;
        }
        lanes.into_iter().try_for_each(|lane| serial.encrypt(lane[at - 1], lane[at..].as_flattened_mut()))
    }

    #[inline]
    fn encrypt_blocks(&self, blocks: &mut [Block]) {
        match self {
            Self::Aes128(aes) => aes.encrypt_blocks(blocks),
            Self::Aes192(aes) => aes.encrypt_blocks(blocks),
            Self::Aes256(aes) => aes.encrypt_blocks(blocks),
        }
    }
}

#[inline]
fn xor(a: [u8; 16], b: [u8; 16]) -> [u8; 16] {
    std::array::from_fn(|i| a[i] ^ b[i])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cipher::aescbc::append_padded;

    #[test]
    fn lanes_write_the_same_bytes_as_the_librarys_mode() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in 0..=70 {
            for key_len in [16, 24, 32] {
                let key: Vec<_> = (0..key_len).map(|_| rng.u8(..)).collect();
                let (serial, lanes) = (AesCbc::new(&key).unwrap(), Lanes::new(&key).unwrap());
                let (mut padded, mut expected) =
                    (vec![b"prefix:".to_vec(); count], vec![b"prefix:".to_vec(); count]);
                let longest = [0, 16, 40, 700][rng.usize(..4)];
                for (padded, expected) in padded.iter_mut().zip(&mut expected) {
                    let (mut iv, mut plain) = ([0; 16], vec![0; rng.usize(..=longest)]);
                    rng.fill(&mut iv);
                    rng.fill(&mut plain);
                    append_padded(iv, &plain, padded);
                    serial.seal(iv, &plain, expected).unwrap();
                }
                assert_eq!(lanes.encrypt(&serial, 7, padded).unwrap(), expected, "{count} values");
            }
        }
    }
}
