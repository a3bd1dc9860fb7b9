//! The file format: reading a config, validating it, and writing it out.

// Each group imports only from the groups above it.

mod duration;
pub(crate) mod endpoint;
mod finding;
mod model;
#[cfg(feature = "compression")]
mod quantity;

mod syntax;

mod hints;

mod fields;
mod lint;
mod validate;
mod write;

mod decode;

mod check;

mod config;

#[cfg(feature = "compression")]
mod compression;

pub use self::check::MAX_FILE_LEN;
#[cfg(feature = "compression")]
pub use self::compression::CompressionConfig;
pub use self::config::Config;
pub(super) use self::config::{at_path, read};
pub use self::finding::{ConfigError, Finding};
pub use self::model::{KmsConfig, ProviderConfig, Rule};
