//! Providers whose every byte follows from a seed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sha2::{Digest, Sha256};

use super::kms::FakeKms;
use crate::chain::Provider;
use crate::cipher::Algorithm;
use crate::error::Result;
use crate::kms::{Kms, Options, Service};
use crate::secret::Key;
use crate::support::random::Random;

/// Makes providers that write the same bytes in every run, so that a fuzzer's finding repeats.
///
/// Keys come from the seed and the name, and nonces from the seed and a counter. No key can be
/// passed in, so a real key never meets a predictable nonce. Each method fails only for a name
/// that [`Provider`] or [`Kms`] would refuse.
///
/// ```
/// use k8s_enc::testing::Seeded;
/// use k8s_enc::{Chain, Context};
///
/// let write = || Chain::new([Seeded::new(7).aesgcm("key1")?])?.transform_to_storage(b"x", &Context::new("/k")).now();
/// assert_eq!(write()?, write()?);
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Seeded {
    seed: u64,
    counter: Arc<AtomicU64>,
}

#[allow(clippy::missing_errors_doc)]
impl Seeded {
    /// A source of providers. They and its clones share one counter.
    pub fn new(seed: u64) -> Self {
        Self { seed, counter: Arc::default() }
    }

    /// The 32-byte key that this seed gives `name`, to put in a config.
    pub fn key(&self, name: &str) -> Key {
        Key::new(name, derive(self.seed, b'k', name.as_bytes()))
    }

    /// An aescbc provider with the one key `name`.
    pub fn aescbc(&self, name: &str) -> Result<Provider> {
        self.local(Algorithm::AesCbc, name)
    }

    /// An aesgcm provider with the one key `name`.
    pub fn aesgcm(&self, name: &str) -> Result<Provider> {
        self.local(Algorithm::AesGcm, name)
    }

    /// A secretbox provider with the one key `name`.
    pub fn secretbox(&self, name: &str) -> Result<Provider> {
        self.local(Algorithm::Secretbox, name)
    }

    /// A KMS v1 provider on `fake`. Take its results with [`wait`](crate::Op::wait) or `.await`.
    pub fn kms_v1(&self, name: &str, fake: &FakeKms) -> Result<Provider> {
        self.kms(name, Service::v1(fake.clone()))
    }

    /// A KMS v2 provider on `fake`. Take its results with [`wait`](crate::Op::wait) or `.await`.
    pub fn kms_v2(&self, name: &str, fake: &FakeKms) -> Result<Provider> {
        self.kms(name, Service::v2(fake.clone()))
    }

    fn local(&self, algorithm: Algorithm, name: &str) -> Result<Provider> {
        Provider::local(algorithm, [self.key(name)], &self.random())
    }

    fn kms(&self, name: &str, service: Service) -> Result<Provider> {
        Kms::with_options(name, service, Options { random: self.random(), ..Options::new() })
            .map(Provider::kms)
    }

    pub(super) fn random(&self) -> Random {
        let Self { seed, counter } = self.clone();
        Random::Seeded(Arc::new(move |buffer| {
            for chunk in buffer.chunks_mut(32) {
                let block = derive(seed, b'n', &counter.fetch_add(1, Ordering::Relaxed).to_le_bytes());
                chunk.copy_from_slice(&block[..chunk.len()]);
            }
        }))
    }
}

pub(super) fn derive(seed: u64, purpose: u8, label: &[u8]) -> [u8; 32] {
    Sha256::new()
        .chain_update(seed.to_le_bytes())
        .chain_update([purpose])
        .chain_update(label)
        .finalize()
        .into()
}
