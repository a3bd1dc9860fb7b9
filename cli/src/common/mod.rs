//! What the tools have in common.

pub(crate) mod gates;
pub(crate) mod json;
pub(crate) mod k3s;
pub(crate) mod keys;
pub(crate) mod layout;
pub(crate) mod manifest;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod risks;
pub(crate) mod table;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use k8s_enc::config::{Config, Loader, Registry};
use k8s_enc::kms;

pub(crate) type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// No certificate, password or checkpoint is nearly as long.
const MAX_FILE_LEN: u64 = 4 << 20;

/// A text file that a flag names, in UTF-8, or in UTF-16 with a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    text_of(file, &format!("{path:?}"), MAX_FILE_LEN)
}

/// `name` is what an error calls `source`.
pub(crate) fn text_of(source: impl Read, name: &str, max_len: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = source.take(max_len + 1).read_to_end(&mut bytes);
    if read.map_err(|error| format!("cannot read {name}: {error}"))? as u64 > max_len {
        return Err(format!("{name} is over the limit of {} MiB", max_len >> 20).into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(format!("{name} is not text in UTF-8, or in UTF-16 with a byte order mark").into()),
    }
}

/// The time, for the name of a key or of a file: `20270102-155515`.
pub(crate) fn timestamp() -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    now.replace(['-', ':', 'Z'], "").replace('T', "-")
}

/// Asks a KMS only to decrypt, which is often all that whoever holds the backups may do.
pub(crate) fn decrypting_registry(config: Config) -> Result<Registry> {
    Ok(loader().kms_options(kms::Options::new().decrypt_only(true)).build(config)?)
}

/// A loader that reaches KMS plugins, and takes any file that the cluster's own server does.
pub(crate) fn loader() -> Loader {
    Loader::new().connector(k8s_enc::grpc::connect).allow_unmatched_names()
}
