//! A config at work: its chains, its KMS providers, and following its file.

mod blocking;
mod by_key;
mod follower;
mod live_chain;
mod loader;
mod names;
pub(crate) mod plaintext;
mod queue;
mod registry;
mod reload;
mod route;
mod router;
mod settings;
mod source;
#[cfg(feature = "tokio")]
mod task;

pub use self::by_key::ByKey;
pub use self::live_chain::LiveChain;
pub use self::loader::Loader;
pub use self::registry::Registry;
pub use self::reload::Reloader;
