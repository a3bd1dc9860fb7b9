//! A config at work: its chains, its KMS providers, and following its file.

mod loader;
mod registry;
mod reload;
mod settings;
#[cfg(feature = "tokio")]
mod task;

pub use self::loader::Loader;
pub use self::registry::Registry;
pub use self::reload::{LiveChain, Reloader};
