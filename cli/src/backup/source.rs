//! The backup that a command works on, and the keys that it is opened with.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use indicatif::ProgressBar;
use k8s_enc::backup::Backup;
use k8s_enc::config::{Config, Registry};
use k8s_enc::rotation::Scan;

use crate::common::k3s::sealed_config;
use crate::common::layout::LayoutFlags;
use crate::common::output::note;
use crate::common::progress::scan_with_bar;
use crate::common::report::Output;
use crate::common::{Result, decrypting_registry, loader};

#[derive(Args)]
pub(crate) struct Source {
    /// An etcd snapshot, a member's member/snap/db, or kine's state.db; or a folder or an archive that holds one
    file: PathBuf,
    /// Refuse an archive that unpacks to more than this
    #[arg(long, value_name = "MIB", default_value_t = 16 << 10)]
    max_unpacked: u64,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten, next_help_heading = None)]
    _usual_heading: UsualHeading,
}

/// Ends the layout's heading in the help, for the arguments that follow.
#[derive(Args)]
struct UsualHeading;

impl Source {
    pub(crate) fn open(&self) -> Result<Backup> {
        // It draws only on a terminal.
        let spinner = ProgressBar::new_spinner().with_message("checking the file");
        spinner.enable_steady_tick(Duration::from_millis(100));
        let backup = Backup::open_with_limit(&self.file, self.max_unpacked.saturating_mul(1 << 20));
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

#[derive(Args)]
pub(crate) struct Keys {
    /// The EncryptionConfiguration that goes with the backup
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// In place of --config: take the config from the backup itself, with the token of its k3s or RKE2 server
    #[arg(long, value_name = "FILE", conflicts_with = "config")]
    k3s_token_file: Option<PathBuf>,
}

impl Keys {
    /// A config file is read first, since a backup may take long to open.
    pub(crate) async fn open(
        &self,
        source: &Source,
        output: &mut Output,
    ) -> Result<(Backup, Option<Config>)> {
        let (config, backup) =
            (self.config.as_deref().map(|path| output.load_config(path)).transpose()?, source.open()?);
        let Some(path) = &self.k3s_token_file else { return Ok((backup, config)) };
        let sealed = sealed_config(&backup, path).await?;
        let sealed = sealed
            .ok_or("the backup holds no config, as when the server ran without --secrets-encryption")?;
        Ok((backup, Some(sealed)))
    }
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
