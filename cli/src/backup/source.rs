//! The backup that a command works on, and the keys that it is opened with.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use indicatif::ProgressBar;
use k8s_enc::backup::{Backup, Options};
use k8s_enc::config::{Config, Registry};
use k8s_enc::kms;
use k8s_enc::rotation::Scan;

use crate::common::layout::LayoutFlags;
use crate::common::output::note;
use crate::common::progress::scan_with_bar;
use crate::common::{Result, loader};

#[derive(Args)]
pub(crate) struct Source {
    /// An etcd snapshot, a member's member/snap/db, or kine's state.db; or a gzip or a zip of one
    file: PathBuf,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Refuse an archive that unpacks to more than this
    #[arg(long, value_name = "MIB", default_value_t = 16 << 10)]
    max_unpacked: u64,
}

impl Source {
    pub(crate) fn open(&self) -> Result<Backup> {
        // It draws only on a terminal.
        let spinner = ProgressBar::new_spinner().with_message("checking the file");
        spinner.enable_steady_tick(Duration::from_millis(100));
        let options = Options::new().max_unpacked_len(self.max_unpacked.saturating_mul(1 << 20));
        let backup = Backup::open_with(&self.file, &options);
        spinner.finish_and_clear();
        Ok(backup?)
    }

    pub(crate) fn scan<'a>(&self, backup: &'a Backup) -> Result<Scan<'a, Backup>> {
        Ok(scan_with_bar(backup, |_| {}).layout(self.layout.layout()?))
    }

    pub(crate) fn is_narrowed(&self) -> Result<bool> {
        Ok(self.layout.layout()?.prefixes() != ["/"])
    }
}

/// Asks a KMS only to decrypt, which is often all that whoever holds the backups may do.
pub(crate) fn decrypting_registry(config: Config) -> Result<Registry> {
    Ok(loader().kms_options(kms::Options::new().decrypt_only(true)).build(config)?)
}

/// Uses each KMS in full if they allow it, and else only to decrypt.
pub(crate) async fn registry(config: Config) -> Result<Registry> {
    let registry = loader().build(config.clone())?;
    match registry.check_health().await {
        Ok(()) => Ok(registry),
        Err(error) => {
            note(format_args!("{error}; asking it only to decrypt"));
            decrypting_registry(config)
        }
    }
}
