//! An unwrapped KMS v2 source, and the data that it seals.

use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::cipher::aesgcm::{self, AesGcm};
use crate::cipher::refused;
use crate::error::Result;
use crate::format::envelope::{self, Source, SourceType};
use crate::kms::common::bad_answer;
use crate::secret::Secret;
use crate::support::wiped_box::WipedBox;
use crate::value::{Context, Plaintext, Stored};

const INFO_LEN: usize = 32;
const NONCE_LEN: usize = 12;

/// The longest field header: a tag, and a length below 2^35.
const MAX_START_LEN: usize = 6;

pub(in crate::kms) struct Seed {
    pub(in crate::kms) key_id: String,
    /// [`Source::encode`]: how each value under this seed ends, and the seed's key in the cache.
    pub(super) trailer: Vec<u8>,
    keys: Keys,
}

enum Keys {
    Single(WipedBox<AesGcm>),
    /// With the HMAC state kept, deriving a key is cheaper than caching it.
    Derived(WipedBox<Hkdf<Sha256>>),
}

impl Seed {
    pub(super) fn new(source: &Source<'_>, secret: &Secret) -> Result<Self> {
        let secret = secret.expose();
        let (keys, what) = match source.source_type {
            SourceType::Key => (AesGcm::new(secret).map(WipedBox::new).map(Keys::Single), "an AES key"),
            SourceType::Seed => (Hkdf::from_prk(secret).ok().map(WipedBox::new).map(Keys::Derived), "a seed"),
        };
        let keys = keys.ok_or_else(|| {
            bad_answer(format_args!("Decrypt gave {} bytes, which is not {what}", secret.len()))
        })?;
        Ok(Self { key_id: source.key_id.into(), trailer: source.encode(), keys })
    }

    /// Whether this is the single key of source type 0, which is no longer written.
    pub(super) fn is_outdated(&self) -> bool {
        matches!(self.keys, Keys::Single(_))
    }

    #[inline(always)]
    pub(super) fn open(&self, data: Stored<'_>, cx: &Context<'_>) -> Option<Plaintext> {
        let derived;
        let (gcm, start) = match &self.keys {
            Keys::Single(gcm) => (&**gcm, 0),
            Keys::Derived(_) => {
                derived = self.derive(data.get(..INFO_LEN)?)?;
                (&derived, INFO_LEN)
            }
        };
        gcm.open(start, data, cx)
    }

    /// Appends a whole value, from `prefix` on. `fresh` must be random, and used for nothing else.
    #[inline]
    pub(super) fn seal(
        &self,
        prefix: &str,
        plain: &[u8],
        cx: &Context<'_>,
        fresh: [u8; INFO_LEN + NONCE_LEN],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (info, nonce) = fresh.split_last_chunk().ok_or_else(refused)?;
        let data_len = INFO_LEN + plain.len() + aesgcm::OVERHEAD;
        out.reserve(prefix.len() + MAX_START_LEN + data_len + self.trailer.len());
        out.extend_from_slice(prefix.as_bytes());
        envelope::start(out, data_len);
        out.extend_from_slice(info);
        self.derive(info).ok_or_else(refused)?.seal(*nonce, plain, cx, out)?;
        out.extend_from_slice(&self.trailer);
        Ok(())
    }

    #[inline]
    fn derive(&self, info: &[u8]) -> Option<AesGcm> {
        let Keys::Derived(hkdf) = &self.keys else {
            return None;
        };
        let mut key = Zeroizing::new([0; 32]);
        hkdf.expand(info, &mut *key).ok()?;
        AesGcm::new(&*key)
    }
}
