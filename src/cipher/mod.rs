//! The three local body formats.
//!
//! `open` takes a body without its prefix and gives `None` for every kind of failure. A buffer that
//! it has begun to decrypt in is wiped. `seal` appends to `out`, in which the caller has reserved
//! [`MAX_OVERHEAD`] more than the plaintext.

pub(crate) mod aescbc;
pub(crate) mod aesgcm;
mod lanes;
mod secretbox;
#[cfg(test)]
mod vectors;

use self::aescbc::AesCbc;
use self::aesgcm::AesGcm;
use self::lanes::Lanes;
use self::secretbox::Secretbox;
use crate::error::{Error, Result};
use crate::support::random::Random;
use crate::support::wiped_box::WipedBox;
use crate::value::{Context, Plaintext, Stored, Unsealed};

/// The most that any body adds to its plaintext: secretbox's nonce and tag.
pub(crate) const MAX_OVERHEAD: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Algorithm {
    AesCbc,
    AesGcm,
    Secretbox,
}

impl Algorithm {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::AesCbc => "aescbc",
            Self::AesGcm => "aesgcm",
            Self::Secretbox => "secretbox",
        }
    }

    /// Why a key of `len` bytes will not do, if it will not.
    pub(crate) fn check_key_len(self, len: usize) -> Result<(), String> {
        match (self, len) {
            (_, 32) | (Self::AesCbc | Self::AesGcm, 16 | 24) => Ok(()),
            (Self::Secretbox, _) => Err(format!("secretbox needs a key of 32 bytes, not {len}")),
            _ => Err(format!("{} needs a key of 16, 24 or 32 bytes, not {len}", self.name())),
        }
    }
}

/// A key, ready for use.
///
/// Each is boxed, because moving one would leave a copy behind.
pub(crate) enum Cipher {
    AesCbc(WipedBox<(AesCbc, Lanes)>),
    AesGcm(WipedBox<AesGcm>),
    Secretbox(WipedBox<Secretbox>),
}

impl Cipher {
    pub(crate) fn new(algorithm: Algorithm, key: &[u8]) -> Result<Self> {
        algorithm.check_key_len(key.len()).map_err(Error::invalid_input)?;
        let cipher = match algorithm {
            Algorithm::AesCbc => AesCbc::new(key).zip(Lanes::new(key)).map(WipedBox::new).map(Self::AesCbc),
            Algorithm::AesGcm => AesGcm::new(key).map(WipedBox::new).map(Self::AesGcm),
            Algorithm::Secretbox => Secretbox::new(key).map(WipedBox::new).map(Self::Secretbox),
        };
        cipher.ok_or_else(refused)
    }

    /// Opens the body that is in `stored` from `start` on.
    ///
    /// It is inlined all the way down. For a short value, handing its buffer from one function to the
    /// next is a large part of the cost.
    #[inline(always)]
    pub(crate) fn open(&self, start: usize, mut stored: Stored<'_>, cx: &Context<'_>) -> Option<Plaintext> {
        match self {
            Self::AesCbc(cipher) => cipher.0.open(start, stored),
            Self::AesGcm(cipher) => cipher.open(start, stored, cx),
            Self::Secretbox(cipher) => {
                stored.skip(start);
                cipher.open(stored)
            }
        }
    }

    #[inline]
    pub(crate) fn authenticates(&self) -> bool {
        !matches!(self, Self::AesCbc(_))
    }

    #[inline]
    pub(crate) fn seal(
        &self,
        plain: &[u8],
        cx: &Context<'_>,
        random: &Random,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match self {
            Self::AesCbc(cipher) => cipher.0.seal(random.array()?, plain, out),
            Self::AesGcm(cipher) => cipher.seal(random.array()?, plain, cx, out),
            Self::Secretbox(cipher) => cipher.seal(random.array()?, plain, out),
        }
    }

    /// Gives `prefix` and a body for each of `values`.
    pub(crate) fn seal_together(
        &self,
        prefix: &str,
        values: &[Unsealed<'_>],
        random: &Random,
    ) -> Result<Vec<Vec<u8>>> {
        let start = |plain: &[u8]| {
            let mut out = Vec::with_capacity(prefix.len() + plain.len() + MAX_OVERHEAD);
            out.extend_from_slice(prefix.as_bytes());
            out
        };
        match self {
            Self::AesCbc(cipher) => {
                let (serial, lanes) = &**cipher;
                let sealed = with_nonces(values, random, |iv, (plain, _)| {
                    let mut out = start(plain);
                    aescbc::append_padded(iv, plain, &mut out);
                    Ok(out)
                })?;
                lanes.encrypt(serial, prefix.len(), sealed)
            }
            Self::AesGcm(cipher) => with_nonces(values, random, |nonce, (plain, cx)| {
                let mut out = start(plain);
                cipher.seal(nonce, plain, cx, &mut out).map(|()| out)
            }),
            Self::Secretbox(cipher) => with_nonces(values, random, |nonce, (plain, _)| {
                let mut out = start(plain);
                cipher.seal(nonce, plain, &mut out).map(|()| out)
            }),
        }
    }
}

/// Seals each of `values` with `N` random bytes of its own. They are all drawn in one call, and none
/// outlives this one, so a fork cannot repeat them.
pub(crate) fn with_nonces<const N: usize>(
    values: &[Unsealed<'_>],
    random: &Random,
    seal: impl Fn([u8; N], &Unsealed<'_>) -> Result<Vec<u8>>,
) -> Result<Vec<Vec<u8>>> {
    let mut nonces = vec![[0; N]; values.len()];
    random.fill(nonces.as_flattened_mut())?;
    let mut sealed = Vec::with_capacity(values.len());
    for (nonce, value) in nonces.into_iter().zip(values) {
        sealed.push(seal(nonce, value)?);
    }
    Ok(sealed)
}

/// For failures that a back end's signature allows and our length checks rule out.
#[cold]
pub(crate) fn refused() -> Error {
    Error::invalid_input("the cipher library refused the key or the data")
}

/// Appends `bytes` to `out` and lends the copy, to be encrypted where it is.
#[cfg(any(test, not(all(feature = "aws-lc", feature = "dryoc"))))]
#[inline]
fn append<'a>(out: &'a mut Vec<u8>, bytes: &[u8]) -> &'a mut [u8] {
    let start = out.len();
    out.extend_from_slice(bytes);
    &mut out[start..]
}
