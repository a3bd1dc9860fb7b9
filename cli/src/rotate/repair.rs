//! `rotate repair`. `docs/repair.md` is its guide.

use std::path::PathBuf;
use std::time::SystemTime;

use clap::{ArgGroup, Args};
use k8s_enc::backup::{Backup, RepairOptions};
use k8s_enc::rotation::{Store, error_to_json};
use serde_json::{Value, json};

use super::scans::Etcd;
use crate::common::output::{note, say};
use crate::common::report::Output;
use crate::common::{Result, decrypting_registry, load_config, loader};

/// The start of the year 10000, from which a date cannot be printed.
const END_OF_DATES: u64 = 253_402_300_800;

#[derive(Args)]
#[command(group(ArgGroup::new("mode").required(true).args(["quarantine", "dry_run"])))]
pub(crate) struct Repair {
    #[command(flatten)]
    etcd: Etcd,
    /// The config that every API server has loaded
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Save each value in this folder before it is replaced or deleted
    #[arg(long, value_name = "DIR")]
    quarantine: Option<PathBuf>,
    /// Write nothing, and say what would be done
    #[arg(long)]
    dry_run: bool,
    /// Replace each lost value with the one in this backup, which may be older
    #[arg(long, value_name = "BACKUP")]
    from: Option<PathBuf>,
    /// The config that opens the backup, if --config does not
    #[arg(long, value_name = "FILE", requires = "from")]
    from_config: Option<PathBuf>,
    /// Also create the backup's objects under this prefix that the store lacks; may be repeated
    #[arg(long, value_name = "PREFIX", requires = "from")]
    missing: Vec<String>,
    /// Delete each lost value that nothing can replace
    #[arg(long)]
    delete: bool,
    /// Go on even if the config opens none of a resource's encrypted values
    #[arg(long)]
    trust_config: bool,
}

impl Repair {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let (store, config) = (self.etcd.connection.connect()?, load_config(&self.config)?);
        let from_config = self.from_config.as_deref().map(load_config).transpose()?;
        let (backup, backups_registry) =
            (self.open_backup(output)?, decrypting_registry(from_config.unwrap_or(config.clone()))?);

        let mut options =
            self.quarantine.as_ref().map_or(RepairOptions::dry_run(), RepairOptions::with_quarantine);
        options = self
            .missing
            .iter()
            .fold(options.delete(self.delete).trust_config(self.trust_config), RepairOptions::missing);
        if let Some(backup) = &backup {
            options = options.backup(backup, &backups_registry);
        }
        let report = self.etcd.scan(&store, |_| {})?.repair(&loader().build(config)?, options).await;
        let report = report.inspect_err(|error| {
            if serde_json::from_str::<Value>(&error_to_json(error)).is_ok_and(|json| json["verdict"] == "unsafe") {
                note("only if the keys of all these resources are lost, and in no other config, add --trust-config");
            }
        })?;
        output.print(|| report.to_json(), || say(&report))?;
        Ok(report.check()?)
    }

    fn open_backup(&self, output: &mut Output) -> Result<Option<Backup>> {
        let Some(path) = &self.from else { return Ok(None) };
        let backup = Backup::open(path)?;
        let is_printable = |time: &SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|age| age.as_secs() < END_OF_DATES)
        };
        let date = backup
            .modified()
            .filter(is_printable)
            .map(|time| humantime::format_rfc3339_seconds(time).to_string());
        backup.caveats().iter().for_each(|caveat| note(format_args!("warning: the backup: {caveat}")));
        output.add("backup", json!({"revision": backup.revision(), "modified": date}));
        output.add_lines([format!(
            "The backup is at revision {}, and its file was last changed at {}. It lacks whatever was written later.",
            backup.revision(),
            date.as_deref().unwrap_or("an unknown time")
        )]);
        Ok(Some(backup))
    }
}
