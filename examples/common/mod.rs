//! What the examples that scan a store have in common.

#![allow(dead_code, reason = "each example uses a part")]

pub(crate) mod layout;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod table;

use std::path::Path;

use k8s_enc::config::{Config, Loader};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The name of the example, with which each line on standard error starts.
pub(crate) const NAME: &str = env!("CARGO_CRATE_NAME");

/// Loads a config, and shows its warnings.
pub(crate) fn load_config(path: &Path) -> Result<Config> {
    let config = Config::load(path)?;
    for warning in config.warnings() {
        output::note(format_args!("warning: {warning}"));
    }
    Ok(config)
}

/// A loader that reaches KMS plugins, if this build can.
pub(crate) fn loader() -> Loader {
    let loader = Loader::new();
    #[cfg(feature = "grpc")]
    let loader = loader.connector(k8s_enc::grpc::connect);
    loader
}
