//! The chains that the benchmarks measure, loaded from a config as an API server's are.

pub mod bare;
pub mod child;
pub mod sizes;
pub mod turns;

use k8s_enc::config::{Config, KmsConfig, Loader, ProviderConfig, Registry, Rule};
use k8s_enc::kms::{Service, Status, V2Service, Version, Wrapped};
use k8s_enc::{Chain, Context, Key, Result, Secret};

pub const PROVIDERS: [&str; 4] = ["aescbc", "aesgcm", "secretbox", "kmsv2"];
pub const SIZES: [usize; 4] = [256, 1 << 10, 16 << 10, 1 << 20];
pub const KEY_COUNTS: [usize; 5] = [1, 2, 8, 64, 1024];
pub const ETCD_KEY: &str = "/registry/secrets/default/db";

pub fn keys(count: usize) -> Vec<Key> {
    (1..=count).map(|i| Key::new(format!("key{i}"), [i as u8; 32])).collect()
}

pub fn provider(name: &str) -> ProviderConfig {
    match name {
        "aescbc" => ProviderConfig::AesCbc(keys(1)),
        "aesgcm" => ProviderConfig::AesGcm(keys(1)),
        "secretbox" => ProviderConfig::Secretbox(keys(1)),
        _ => ProviderConfig::Kms(KmsConfig::new(Version::V2, "kms", "unix:///unused")),
    }
}

pub fn config(provider: ProviderConfig) -> Config {
    Config::new([Rule::new(["secrets"], [provider, ProviderConfig::Identity])]).unwrap()
}

/// A registry whose KMS, if it has one, is warm.
pub fn registry(config: &Config, loader: Loader) -> Registry {
    let registry = loader.connector(|_| Ok(Service::v2(LocalKms))).build(config.clone()).unwrap();
    registry.refresh().wait().unwrap();
    registry
}

pub fn chain(config: &Config, loader: Loader) -> Chain {
    registry(config, loader).chain("secrets")
}

pub fn object(len: usize) -> Vec<u8> {
    b"k8s\0".iter().copied().chain((0..=255).cycle()).take(len).collect()
}

#[inline]
pub fn write(chain: &Chain, plain: &[u8]) -> Vec<u8> {
    chain.transform_to_storage(plain, &Context::new(ETCD_KEY)).wait().unwrap()
}

/// From borrowed input, with the plaintext wiped and freed.
#[inline]
pub fn read(chain: &Chain, stored: &[u8]) {
    let opened = chain.transform_from_storage(stored, &Context::new(ETCD_KEY)).wait().unwrap();
    std::hint::black_box(&opened.data[..]);
}

/// "Wraps" a seed by padding it to the length that AES-GCM would give it.
struct LocalKms;

const PADDING: [u8; 28] = [0; 28];

impl V2Service for LocalKms {
    async fn status(&self) -> Result<Status> {
        Ok(Status::healthy("kek-1"))
    }

    async fn encrypt(&self, seed: &Secret, _: &str) -> Result<Wrapped> {
        Ok(Wrapped::new("kek-1", [&PADDING, seed.expose()].concat()))
    }

    async fn decrypt(&self, wrapped: &Wrapped, _: &str) -> Result<Secret> {
        Ok(wrapped.ciphertext[PADDING.len()..].into())
    }
}
