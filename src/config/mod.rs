//! kube-apiserver's `EncryptionConfiguration` file, and its `StorageCompressionConfiguration`.
//!
//! | Type | Is |
//! |---|---|
//! | [`Config`] | A valid file: parsed, or built in code and written out |
//! | [`Registry`] | A config's chains, by resource |
//! | [`Reloader`] | A registry that follows its file |
//! | [`Loader`] | The settings for building those two: a KMS connector, an observer and compression |
//! | [`ByKey`] | Either of those two, choosing the chain from each value's etcd key |
//! | `CompressionConfig` | A valid file that says which resources are compressed |

pub(crate) mod change;
pub(crate) mod file;
pub(crate) mod live;

pub use self::change::compare::{Hazard, HazardKind, compare};
#[cfg(feature = "compression")]
pub use self::file::CompressionConfig;
pub use self::file::{Config, ConfigError, Finding, KmsConfig, MAX_FILE_LEN, ProviderConfig, Rule};
pub use self::live::{ByKey, LiveChain, Loader, Registry, Reloader};
