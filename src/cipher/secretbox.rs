//! `nonce (24) ‖ tag (16) ‖ ciphertext`: NaCl's XSalsa20 and Poly1305. The etcd key plays no part.

use zeroize::Zeroizing;

#[cfg(feature = "dryoc")]
use self::fast as backend;
#[cfg(not(feature = "dryoc"))]
use self::portable as backend;
use crate::error::Result;
use crate::value::{Plaintext, Stored};

type Key = [u8; 32];
type Nonce = [u8; 24];
type Tag = [u8; 16];

pub(crate) struct Secretbox(Zeroizing<Key>);

impl Secretbox {
    pub(crate) fn new(key: &[u8]) -> Option<Self> {
        key.try_into().map(Zeroizing::new).map(Self).ok()
    }

    #[inline]
    pub(crate) fn open(&self, mut body: Stored<'_>) -> Option<Plaintext> {
        let nonce = body.pop_front()?;
        backend::open(&self.0, &nonce, body)
    }

    #[inline]
    pub(crate) fn seal(&self, nonce: Nonce, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&nonce);
        backend::seal(&self.0, &nonce, plain, out).ok_or_else(super::refused)
    }
}

#[cfg(feature = "dryoc")]
mod fast {
    use dryoc::classic::crypto_secretbox::{
        crypto_secretbox_easy, crypto_secretbox_open_easy, crypto_secretbox_open_easy_inplace,
    };

    use super::{Key, Nonce, Plaintext, Stored, Tag};

    pub(super) fn open(key: &Key, nonce: &Nonce, boxed: Stored<'_>) -> Option<Plaintext> {
        let len = boxed.len().checked_sub(size_of::<Tag>())?;
        if boxed.is_writable() {
            let mut data = Plaintext::from(boxed);
            crypto_secretbox_open_easy_inplace(&mut data, nonce, key).ok()?;
            data.keep(0..len);
            return Some(data);
        }
        // Opening in place also shifts the data, so a copy first would make two passes.
        let mut data = Plaintext::from(vec![0; len]);
        crypto_secretbox_open_easy(&mut data, &boxed, nonce, key).ok()?;
        Some(data)
    }

    pub(super) fn seal(key: &Key, nonce: &Nonce, plain: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        out.resize(start + size_of::<Tag>() + plain.len(), 0);
        crypto_secretbox_easy(&mut out[start..], plain, nonce, key).ok()
    }
}

#[cfg(any(test, not(feature = "dryoc")))]
mod portable {
    use poly1305::Poly1305;
    use poly1305::universal_hash::KeyInit;
    use salsa20::XSalsa20;
    use salsa20::cipher::{KeyIvInit, StreamCipher};
    use subtle::ConstantTimeEq;

    use super::{Key, Nonce, Plaintext, Stored, Tag, Zeroizing};
    use crate::cipher::append;

    pub(super) fn open(key: &Key, nonce: &Nonce, mut boxed: Stored<'_>) -> Option<Plaintext> {
        let tag: Tag = boxed.pop_front()?;
        let (mut stream, mac) = start(key, nonce);
        bool::from(mac.compute_unpadded(&boxed)[..].ct_eq(&tag)).then_some(())?;
        let mut data = Plaintext::from(boxed);
        stream.try_apply_keystream(&mut data).ok()?;
        Some(data)
    }

    pub(super) fn seal(key: &Key, nonce: &Nonce, plain: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (mut stream, mac) = start(key, nonce);
        let tag_at = out.len()..out.len() + size_of::<Tag>();
        out.resize(tag_at.end, 0);
        let data = append(out, plain);
        stream.try_apply_keystream(data).ok()?;
        let tag = mac.compute_unpadded(data);
        out[tag_at].copy_from_slice(&tag);
        Some(())
    }

    /// The first 32 bytes of the stream key the MAC, and the rest encrypt.
    fn start(key: &Key, nonce: &Nonce) -> (XSalsa20, Poly1305) {
        let mut stream = XSalsa20::new(key.into(), nonce.into());
        let mut mac_key = Zeroizing::new([0; 32]);
        stream.apply_keystream(&mut *mac_key);
        (stream, Poly1305::new((&*mac_key).into()))
    }
}

#[cfg(test)]
mod tests {
    use crypto_secretbox::XSalsa20Poly1305;
    use crypto_secretbox::aead::{Aead, KeyInit};

    use super::*;

    #[test]
    fn the_back_ends_and_an_oracle_write_the_same_bytes_and_open_each_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (0..2200).chain([16 << 10, 100_003]) {
            let (mut key, mut nonce, mut plain) = ([0; 32], [0; 24], vec![0; len]);
            [&mut key[..], &mut nonce, &mut plain].into_iter().for_each(|bytes| rng.fill(bytes));
            let boxed = XSalsa20Poly1305::new(&key.into()).encrypt(&nonce.into(), &plain[..]).unwrap();
            for seal in [backend::seal, portable::seal] {
                let mut out = Vec::new();
                seal(&key, &nonce, &plain, &mut out).unwrap();
                assert_eq!(out, boxed);
            }
            for open in [backend::open, portable::open] {
                assert_eq!(*open(&key, &nonce, (&boxed).into()).unwrap(), plain);
                assert_eq!(*open(&key, &nonce, boxed.clone().into()).unwrap(), plain);
            }
        }
    }
}
