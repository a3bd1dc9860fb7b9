//! What the tools have in common.

pub(crate) mod gates;
pub(crate) mod json;
pub(crate) mod k3s;
pub(crate) mod layout;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod risks;
pub(crate) mod table;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use k8s_enc::config::{Config, Loader, Registry};
use k8s_enc::kms;

pub(crate) type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// No certificate, password or checkpoint is nearly as long.
const MAX_FILE_LEN: u64 = 4 << 20;

/// A text file that a flag names, in UTF-8, or in UTF-16 with a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {path:?}: {error}"))? as u64 > MAX_FILE_LEN {
        return Err(format!("{path:?} is over the limit of {} MiB", MAX_FILE_LEN >> 20).into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(format!("{path:?} is not text in UTF-8, or in UTF-16 with a byte order mark").into()),
    }
}

/// Loads a config, and shows its warnings.
pub(crate) fn load_config(path: &Path) -> Result<Config> {
    let config = Config::load(path)?;
    config.warnings().iter().for_each(output::warn);
    Ok(config)
}

/// Asks a KMS only to decrypt, which is often all that whoever holds the backups may do.
pub(crate) fn decrypting_registry(config: Config) -> Result<Registry> {
    Ok(loader().kms_options(kms::Options::new().decrypt_only(true)).build(config)?)
}

/// A loader that reaches KMS plugins, and takes any file that the cluster's own server does.
pub(crate) fn loader() -> Loader {
    Loader::new().connector(k8s_enc::grpc::connect).allow_unmatched_names()
}
