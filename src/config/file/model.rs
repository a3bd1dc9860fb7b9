//! The parts of a config.

use std::time::Duration;

use crate::cipher::Algorithm;
use crate::kms::Version;
use crate::secret::Key;

pub(super) const API_VERSION: &str = "apiserver.config.k8s.io/v1";
pub(super) const KIND: &str = "EncryptionConfiguration";

/// One item of the file's `resources` list: some resources, and their providers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rule {
    /// Each is `name`, `name.group`, `*.group`, `*.` for the core group, or `*.*`.
    pub resources: Vec<String>,
    /// In order. The first one writes.
    pub providers: Vec<ProviderConfig>,
}

impl Rule {
    /// A rule, to be validated by [`Config::new`](super::Config::new).
    pub fn new(
        resources: impl IntoIterator<Item = impl Into<String>>,
        providers: impl IntoIterator<Item = ProviderConfig>,
    ) -> Self {
        Self {
            resources: resources.into_iter().map(Into::into).collect(),
            providers: providers.into_iter().collect(),
        }
    }
}

/// One item of a rule's `providers`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProviderConfig {
    /// `identity`: no encryption.
    Identity,
    /// `aescbc` and its keys.
    AesCbc(Vec<Key>),
    /// `aesgcm` and its keys.
    AesGcm(Vec<Key>),
    /// `secretbox` and its keys.
    Secretbox(Vec<Key>),
    /// `kms`.
    Kms(KmsConfig),
}

impl ProviderConfig {
    /// The provider's field in the file, such as `aescbc`.
    pub fn kind(&self) -> &'static str {
        match (self, self.local()) {
            (_, Some((algorithm, _))) => algorithm.name(),
            (Self::Identity, _) => "identity",
            _ => "kms",
        }
    }

    pub(crate) fn with_keys(algorithm: Algorithm, keys: Vec<Key>) -> Self {
        match algorithm {
            Algorithm::AesCbc => Self::AesCbc(keys),
            Algorithm::AesGcm => Self::AesGcm(keys),
            Algorithm::Secretbox => Self::Secretbox(keys),
        }
    }

    /// The cipher and keys of a provider that has them.
    pub(crate) fn local(&self) -> Option<(Algorithm, &[Key])> {
        match self {
            Self::AesCbc(keys) => Some((Algorithm::AesCbc, keys)),
            Self::AesGcm(keys) => Some((Algorithm::AesGcm, keys)),
            Self::Secretbox(keys) => Some((Algorithm::Secretbox, keys)),
            Self::Identity | Self::Kms(_) => None,
        }
    }
}

/// A `kms` provider.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct KmsConfig {
    /// `apiVersion`.
    pub version: Version,
    /// The name in the prefix of its values.
    pub name: String,
    /// `unix:///path`, or `unix:///@name` for a Linux abstract socket.
    pub endpoint: String,
    /// How long each call may take, to a plugin or to a service of your own.
    pub timeout: Duration,
    /// `cachesize`, for v1 only. Negative turns the cache off, and `None` means 1,000.
    pub cache_size: Option<i32>,
}

impl KmsConfig {
    /// A provider with the default timeout of 3 s and the default cache.
    pub fn new(version: Version, name: impl Into<String>, endpoint: impl Into<String>) -> Self {
        let timeout = Duration::from_secs(3);
        Self { version, name: name.into(), endpoint: endpoint.into(), timeout, cache_size: None }
    }
}

/// Each provider of `rules` with its path, up to and including its kind.
pub(super) fn providers(rules: &[Rule]) -> impl Iterator<Item = (String, &ProviderConfig)> {
    rules.iter().enumerate().flat_map(|(i, rule)| {
        let with_path = move |(j, provider)| (provider_path(i, j, provider), provider);
        rule.providers.iter().enumerate().map(with_path)
    })
}

pub(super) fn provider_path(rule: usize, position: usize, provider: &ProviderConfig) -> String {
    format!("resources[{rule}].providers[{position}].{}", provider.kind())
}

pub(super) fn resource_path(rule: usize, position: usize) -> String {
    format!("resources[{rule}].resources[{position}]")
}
