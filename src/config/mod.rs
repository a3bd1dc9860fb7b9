//! kube-apiserver's `EncryptionConfiguration` file.
//!
//! | Type | Is |
//! |---|---|
//! | [`Config`] | A valid file: parsed, or built in code and written out |
//! | [`Registry`] | A config's chains, by resource |
//! | [`Reloader`] | A registry that follows its file |
//! | [`Loader`] | The settings for building those two: a KMS connector and an observer |

pub(crate) mod base64;
pub(crate) mod buffer;
pub(crate) mod builtin;
mod duration;
pub(crate) mod endpoint;
mod finding;
mod model;

pub(crate) mod resource;
mod syntax;

mod fields;
mod lint;
mod validate;
mod write;

mod decode;

mod file;
mod loader;

mod registry;

mod reload;

#[cfg(feature = "tokio")]
mod task;

pub use self::file::{Config, MAX_FILE_LEN};
pub use self::finding::{ConfigError, Finding};
pub use self::loader::Loader;
pub use self::model::{KmsConfig, ProviderConfig, Rule};
pub use self::registry::Registry;
pub use self::reload::{LiveChain, Reloader};
