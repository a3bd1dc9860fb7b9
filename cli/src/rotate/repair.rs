//! `rotate repair`. `docs/repair.md` is its guide.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::{ArgGroup, Args};
use k8s_enc::backup::{Backup, RepairOptions, RepairReport};
use k8s_enc::rotation::{Risk, Verdict};
use serde::Serialize;

use super::scans::Etcd;
use super::servers::ServerFlags;
use crate::common::json;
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
    #[command(flatten)]
    servers: ServerFlags,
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

#[derive(Serialize)]
struct RepairJson<'a> {
    values: Vec<ValueJson<'a>>,
    dry_run: bool,
    scan: Option<json::Summary<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<&'a Age>,
}

#[derive(Serialize)]
struct ValueJson<'a> {
    key: Cow<'a, str>,
    remedy: String,
    backup_revision: Option<i64>,
    cause: Option<String>,
}

/// How old a backup is.
#[derive(Serialize)]
struct Age {
    revision: i64,
    modified: Option<String>,
}

impl Repair {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let (store, config) = (self.etcd.connection.connect()?, load_config(&self.config)?);
        let from_config = self.from_config.as_deref().map(load_config).transpose()?;
        let backup = self.from.as_ref().map(Backup::open).transpose()?;
        let backups_registry = decrypting_registry(from_config.unwrap_or(config.clone()))?;

        let options =
            self.quarantine.as_ref().map_or(RepairOptions::dry_run(), RepairOptions::with_quarantine);
        let options = options.delete(self.delete).trust_config(self.trust_config);
        let mut options = self.missing.iter().fold(options, RepairOptions::missing);
        if let Some(backup) = &backup {
            backup.caveats().iter().for_each(|caveat| note(format_args!("warning: the backup: {caveat}")));
            options = options.backup(backup, &backups_registry);
        }
        // No key goes after a repair, so it need not reach every store.
        let scan = self.etcd.scan(&store, |_| {})?.allow(self.servers.allowed()).allow([Risk::SecondStore]);
        let (registry, servers) = (loader().build(config)?, self.servers.servers()?);
        if servers.is_some() || !self.dry_run {
            scan.check_servers(&registry, servers.as_ref()).await?;
        }
        let report = scan.repair(&registry, options).await;
        if Verdict::of(&report) == Verdict::Unsafe {
            note(
                "only if the keys of all these resources are lost, and in no other config, add --trust-config",
            );
        }
        print(&report?, backup.as_ref().map(Age::of), output)
    }
}

fn print(report: &RepairReport, backup: Option<Age>, output: &mut Output) -> Result {
    let values = report.values.iter().map(|value| ValueJson {
        key: String::from_utf8_lossy(&value.key),
        remedy: value.remedy.to_string().replace(' ', "_"),
        backup_revision: value.remedy.backup_revision(),
        cause: value.cause.as_ref().map(ToString::to_string),
    });
    let scan = report.verification.as_ref().ok().map(|report| json::Summary(report.summary()));
    let fields =
        RepairJson { values: values.collect(), dry_run: report.is_dry_run, scan, backup: backup.as_ref() };
    let text = || {
        say(report)?;
        let Some(Age { revision, modified }) = &backup else { return Ok(()) };
        let date = modified.as_deref().unwrap_or("an unknown time");
        say(format_args!(
            "The backup is at revision {revision}, and its file was last changed at {date}. It lacks whatever was written later."
        ))
    };
    let nothing_stale = report.check().and_then(|()| report.verification.clone()?.proof_with_nothing_stale());
    output.print(&nothing_stale.map(drop), fields, text)?;
    Ok(report.check()?)
}

impl Age {
    fn of(backup: &Backup) -> Self {
        let is_printable = |time: &SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|age| age.as_secs() < END_OF_DATES)
        };
        let modified = backup.modified().filter(is_printable).map(humantime::format_rfc3339_seconds);
        Self { revision: backup.revision(), modified: modified.map(|date| date.to_string()) }
    }
}
