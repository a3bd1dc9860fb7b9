//! The cipher libraries of this build, called with nothing around them.
//!
//! A call copies its input to a buffer that it keeps, and works on it in place. It has a fixed nonce,
//! and does not choose a key, allocate or wipe. For KMS v2 it also derives the value's key.

use std::hint::black_box;

use hkdf::Hkdf;
use k8s_enc::Plaintext;
use sha2::Sha256;
use zeroize::Zeroize;

use super::ETCD_KEY;

const KEY: [u8; 32] = [1; 32];
const TAG_LEN: usize = 16;

pub struct Bare {
    cipher: Cipher,
    /// The plaintext, and room for a tag or a block of padding.
    plain: Vec<u8>,
    sealed: Vec<u8>,
    buffer: Vec<u8>,
}

enum Cipher {
    AesCbc(Box<aes::Cbc>),
    AesGcm(Box<aes::Gcm>),
    Secretbox,
    KmsV2(Box<Hkdf<Sha256>>),
}

impl Bare {
    /// `plain` must be whole blocks.
    pub fn new(provider: &str, plain: &[u8]) -> Self {
        let cipher = match provider {
            "aescbc" => Cipher::AesCbc(aes::Cbc::new(&KEY).into()),
            "aesgcm" => Cipher::AesGcm(aes::Gcm::new(&KEY).into()),
            "secretbox" => Cipher::Secretbox,
            _ => Cipher::KmsV2(Hkdf::from_prk(&KEY).unwrap().into()),
        };
        let padded = [plain, &[0; TAG_LEN]].concat();
        let mut this = Self { cipher, buffer: padded.clone(), plain: padded, sealed: Vec::new() };
        this.seal();
        this.sealed = this.buffer.clone();
        this.open();
        assert!(this.buffer.starts_with(plain) && !this.sealed.starts_with(plain));
        this
    }

    #[inline]
    pub fn seal(&mut self) {
        self.buffer.copy_from_slice(black_box(&self.plain));
        self.cipher.seal(&mut self.buffer, ETCD_KEY);
    }

    #[inline]
    pub fn open(&mut self) {
        self.buffer.copy_from_slice(black_box(&self.sealed));
        self.cipher.open(&mut self.buffer, ETCD_KEY);
    }

    /// The least that a safe read of borrowed bytes adds: a buffer is allocated, wiped and freed.
    #[inline]
    pub fn open_and_wipe(&mut self) {
        self.buffer = black_box(&self.sealed).clone();
        self.cipher.open(&mut self.buffer, ETCD_KEY);
        self.buffer[..].zeroize();
    }

    /// A sealed value for each of `sizes`, at the etcd key in its place.
    #[inline]
    pub fn seal_list(&self, sizes: &[usize], etcd_keys: &[String]) -> Vec<Vec<u8>> {
        let seal = |(&size, etcd_key): (&usize, &String)| {
            let padding = if matches!(self.cipher, Cipher::AesCbc(_)) { size % 16 } else { 0 };
            let mut buffer = vec![1; size + TAG_LEN - padding];
            self.cipher.seal(&mut buffer, etcd_key);
            buffer
        };
        sizes.iter().zip(etcd_keys).map(seal).collect()
    }

    /// Opens each value in place. They are wiped when the result is dropped.
    #[inline]
    pub fn open_list(&self, list: impl Iterator<Item = Vec<u8>>, etcd_keys: &[String]) -> Vec<Plaintext> {
        let open = |(mut buffer, etcd_key): (Vec<u8>, &String)| {
            self.cipher.open(&mut buffer, etcd_key);
            Plaintext::from(buffer)
        };
        list.zip(etcd_keys).map(open).collect()
    }
}

impl Cipher {
    fn seal(&self, buffer: &mut [u8], etcd_key: &str) {
        match self {
            Self::AesCbc(cbc) => cbc.seal(buffer),
            Self::AesGcm(gcm) => gcm.seal(buffer, etcd_key),
            Self::Secretbox => secretbox::seal(buffer),
            Self::KmsV2(seed) => derive(seed).seal(buffer, etcd_key),
        }
    }

    fn open(&self, buffer: &mut [u8], etcd_key: &str) {
        match self {
            Self::AesCbc(cbc) => cbc.open(buffer),
            Self::AesGcm(gcm) => gcm.open(buffer, etcd_key),
            Self::Secretbox => secretbox::open(buffer),
            Self::KmsV2(seed) => derive(seed).open(buffer, etcd_key),
        }
    }
}

fn derive(seed: &Hkdf<Sha256>) -> aes::Gcm {
    let mut key = [0; 32];
    seed.expand(black_box(&[0; 32]), &mut key).unwrap();
    aes::Gcm::new(&key)
}

#[cfg(feature = "aws-lc")]
mod aes {
    use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
    use aws_lc_rs::cipher::{
        AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
    };

    use super::TAG_LEN;

    pub(super) struct Cbc(EncryptingKey, DecryptingKey);

    impl Cbc {
        pub(super) fn new(key: &[u8; 32]) -> Self {
            let key = || UnboundCipherKey::new(&AES_256, key).unwrap();
            Self(EncryptingKey::cbc(key()).unwrap(), DecryptingKey::cbc(key()).unwrap())
        }

        pub(super) fn seal(&self, buffer: &mut [u8]) {
            self.0.less_safe_encrypt(buffer, EncryptionContext::Iv128([0; 16].into())).unwrap();
        }

        pub(super) fn open(&self, buffer: &mut [u8]) {
            self.1.decrypt(buffer, DecryptionContext::Iv128([0; 16].into())).unwrap();
        }
    }

    pub(super) struct Gcm(LessSafeKey);

    impl Gcm {
        pub(super) fn new(key: &[u8; 32]) -> Self {
            Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).unwrap()))
        }

        pub(super) fn seal(&self, buffer: &mut [u8], etcd_key: &str) {
            let (data, tag) = buffer.split_at_mut(buffer.len() - TAG_LEN);
            let nonce = Nonce::assume_unique_for_key([0; 12]);
            tag.copy_from_slice(
                self.0.seal_in_place_separate_tag(nonce, Aad::from(etcd_key), data).unwrap().as_ref(),
            );
        }

        pub(super) fn open(&self, buffer: &mut [u8], etcd_key: &str) {
            self.0.open_in_place(Nonce::assume_unique_for_key([0; 12]), Aad::from(etcd_key), buffer).unwrap();
        }
    }
}

#[cfg(not(feature = "aws-lc"))]
mod aes {
    use ::aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, InnerIvInit, KeyInit};
    use ::aes::{Aes256, Block};
    use aes_gcm::{AeadInOut, Aes256Gcm};

    use super::TAG_LEN;

    pub(super) struct Cbc(Aes256);

    impl Cbc {
        pub(super) fn new(key: &[u8; 32]) -> Self {
            Self(Aes256::new(key.into()))
        }

        pub(super) fn seal(&self, buffer: &mut [u8]) {
            cbc::Encryptor::inner_iv_init(&self.0, &Block::default())
                .encrypt_blocks(Block::slice_as_chunks_mut(buffer).0);
        }

        pub(super) fn open(&self, buffer: &mut [u8]) {
            cbc::Decryptor::inner_iv_init(&self.0, &Block::default())
                .decrypt_blocks(Block::slice_as_chunks_mut(buffer).0);
        }
    }

    pub(super) struct Gcm(Aes256Gcm);

    impl Gcm {
        pub(super) fn new(key: &[u8; 32]) -> Self {
            Self(Aes256Gcm::new(key.into()))
        }

        pub(super) fn seal(&self, buffer: &mut [u8], etcd_key: &str) {
            let (data, tag) = buffer.split_last_chunk_mut::<TAG_LEN>().unwrap();
            *tag = self
                .0
                .encrypt_inout_detached(&[0; 12].into(), etcd_key.as_bytes(), data.into())
                .unwrap()
                .into();
        }

        pub(super) fn open(&self, buffer: &mut [u8], etcd_key: &str) {
            let (data, tag) = buffer.split_last_chunk_mut::<TAG_LEN>().unwrap();
            self.0
                .decrypt_inout_detached(&[0; 12].into(), etcd_key.as_bytes(), data.into(), &(*tag).into())
                .unwrap();
        }
    }
}

#[cfg(feature = "dryoc")]
mod secretbox {
    use dryoc::classic::crypto_secretbox::{
        crypto_secretbox_easy_inplace, crypto_secretbox_open_easy_inplace,
    };

    pub(super) fn seal(buffer: &mut [u8]) {
        crypto_secretbox_easy_inplace(buffer, &[0; 24], &super::KEY).unwrap();
    }

    pub(super) fn open(buffer: &mut [u8]) {
        crypto_secretbox_open_easy_inplace(buffer, &[0; 24], &super::KEY).unwrap();
    }
}

#[cfg(not(feature = "dryoc"))]
mod secretbox {
    use poly1305::Poly1305;
    use poly1305::universal_hash::KeyInit;
    use salsa20::XSalsa20;
    use salsa20::cipher::{KeyIvInit, StreamCipher};

    use super::{KEY, TAG_LEN};

    pub(super) fn seal(buffer: &mut [u8]) {
        let ((mut stream, mac), (data, tag)) = (start(), buffer.split_last_chunk_mut::<TAG_LEN>().unwrap());
        stream.apply_keystream(data);
        *tag = mac.compute_unpadded(data).into();
    }

    pub(super) fn open(buffer: &mut [u8]) {
        let ((mut stream, mac), (data, tag)) = (start(), buffer.split_last_chunk_mut::<TAG_LEN>().unwrap());
        assert_eq!(mac.compute_unpadded(data)[..], *tag);
        stream.apply_keystream(data);
    }

    fn start() -> (XSalsa20, Poly1305) {
        let (mut stream, mut mac_key) = (XSalsa20::new(&KEY.into(), &[0; 24].into()), [0; 32]);
        stream.apply_keystream(&mut mac_key);
        (stream, Poly1305::new(&mac_key.into()))
    }
}
