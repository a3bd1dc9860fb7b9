//! What a KMS has to do, whether it is a plugin or runs in this process.

use std::collections::BTreeMap;
use std::fmt;

use crate::error::Result;
use crate::format::envelope::{Source, SourceType};
use crate::secret::Secret;

/// A KMS with the v1 API, which wraps one data key for each value.
///
/// Write the methods as `async fn`. A call is given up after the provider's
/// [timeout](super::Options::timeout), and a panic fails that call alone. They fail with
/// [`Unavailable`](crate::ErrorKind::Unavailable) if a retry may help and
/// [`Rejected`](crate::ErrorKind::Rejected) if not.
pub trait V1Service: Send + Sync + 'static {
    /// Wraps `key` in 1 to 65,535 bytes.
    fn encrypt(&self, key: &Secret) -> impl Future<Output = Result<Vec<u8>>> + Send;

    /// Unwraps what [`encrypt`](Self::encrypt) returned.
    fn decrypt(&self, ciphertext: &[u8]) -> impl Future<Output = Result<Secret>> + Send;
}

/// A KMS with the v2 API, which wraps one seed for many values.
///
/// Deadlines and errors are as for [`V1Service`]. `uid` is new for each call, for the service's logs.
///
/// ```
/// use k8s_enc::kms::{Kms, Service, Status, V2Service, Wrapped};
/// use k8s_enc::{Chain, Context, Key, Provider, Result, Secret};
///
/// /// Wraps seeds under a local key, where a real one would call a vault.
/// struct LocalKms(Chain);
///
/// impl V2Service for LocalKms {
///     async fn status(&self) -> Result<Status> {
///         Ok(Status::healthy("kek-1"))
///     }
///
///     async fn encrypt(&self, seed: &Secret, _uid: &str) -> Result<Wrapped> {
///         let ciphertext = self.0.transform_to_storage(seed.expose(), &Context::new("kek-1")).await?;
///         Ok(Wrapped::new("kek-1", ciphertext))
///     }
///
///     async fn decrypt(&self, wrapped: &Wrapped, _uid: &str) -> Result<Secret> {
///         let cx = Context::new(&wrapped.key_id);
///         Ok(self.0.transform_from_storage(&wrapped.ciphertext, &cx).await?.data[..].into())
///     }
/// }
///
/// let kek = Chain::new([Provider::aesgcm([Key::new("kek-1", Secret::generate()?)])?])?;
/// let chain = Chain::new([Provider::kms(Kms::new("local", Service::v2(LocalKms(kek)))?)])?;
/// let stored = chain.transform_to_storage(b"hello", &Context::new("/registry/secrets/a/b")).wait()?;
/// assert!(stored.starts_with(b"k8s:enc:kms:v2:local:"));
/// # Ok::<(), k8s_enc::Error>(())
/// ```
pub trait V2Service: Send + Sync + 'static {
    /// The service's health, and the ID of the key that it now wraps with.
    fn status(&self) -> impl Future<Output = Result<Status>> + Send;

    /// Wraps `seed` with the current key.
    fn encrypt(&self, seed: &Secret, uid: &str) -> impl Future<Output = Result<Wrapped>> + Send;

    /// Unwraps what [`encrypt`](Self::encrypt) returned, with the current key or an earlier one.
    fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> impl Future<Output = Result<Secret>> + Send;
}

/// A KMS v2 service's answer to Status.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// `v2` or `v2beta1`. It must not change between calls.
    pub version: String,
    /// `ok`, or what is wrong.
    pub healthz: String,
    /// The ID of the current key: 1 to 1,024 bytes.
    pub key_id: String,
}

impl Status {
    /// The answer of a healthy `v2` service.
    pub fn healthy(key_id: impl Into<String>) -> Self {
        Self { version: "v2".into(), healthz: "ok".into(), key_id: key_id.into() }
    }
}

/// A seed that a KMS v2 service has wrapped. All of it is stored, unencrypted, in each value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wrapped {
    /// The ID of the key that wraps it: 1 to 1,024 bytes.
    pub key_id: String,
    /// The wrapped seed: 1 to 1,024 bytes.
    pub ciphertext: Vec<u8>,
    /// More for the service's own use: at most 32 KiB, under fully qualified domain names.
    pub annotations: BTreeMap<String, Vec<u8>>,
}

impl Wrapped {
    /// A wrapped seed with no annotations.
    pub fn new(key_id: impl Into<String>, ciphertext: impl Into<Vec<u8>>) -> Self {
        Self { key_id: key_id.into(), ciphertext: ciphertext.into(), annotations: BTreeMap::new() }
    }

    pub(super) fn from_source(source: &Source<'_>) -> Self {
        let annotations =
            source.annotations.iter().map(|(&name, &value)| (name.into(), value.into())).collect();
        Self { annotations, ..Self::new(source.key_id, source.wrapped) }
    }

    pub(super) fn as_source(&self, source_type: SourceType) -> Source<'_> {
        let annotations = self.annotations.iter().map(|(name, value)| (&name[..], &value[..])).collect();
        Source { key_id: &self.key_id, wrapped: &self.ciphertext, annotations, source_type }
    }
}

/// Which KMS API a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Version {
    /// `v1`, which Kubernetes has deprecated.
    V1,
    /// `v2`.
    V2,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V1 => "v1",
            Self::V2 => "v2",
        })
    }
}

/// The gRPC methods. Their names are also metric labels, for in-process services too.
pub(crate) mod method {
    pub(crate) const V1_ENCRYPT: &str = "/v1beta1.KeyManagementService/Encrypt";
    pub(crate) const V1_DECRYPT: &str = "/v1beta1.KeyManagementService/Decrypt";
    pub(crate) const V2_STATUS: &str = "/v2.KeyManagementService/Status";
    pub(crate) const V2_ENCRYPT: &str = "/v2.KeyManagementService/Encrypt";
    pub(crate) const V2_DECRYPT: &str = "/v2.KeyManagementService/Decrypt";
}
