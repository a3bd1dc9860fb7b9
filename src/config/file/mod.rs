//! The file format: reading a config, validating it, and writing it out.

// Each group imports only from the groups above it.

mod duration;
pub(crate) mod endpoint;
mod finding;
mod model;

mod index;
mod syntax;

mod hints;

mod fields;
mod lint;
mod validate;
mod write;

mod decode;

mod check;

mod config;

pub use self::config::{Config, MAX_FILE_LEN};
pub(super) use self::config::{at_path, read};
pub use self::finding::{ConfigError, Finding};
pub use self::model::{KmsConfig, ProviderConfig, Rule};
