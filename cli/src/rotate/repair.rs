//! `rotate repair`. `docs/repair.md` is its guide.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::{ArgGroup, Args};
use k8s_enc::backup::{Backup, Remedy, RepairOptions, RepairReport, Tally, UnopenedKey};
use k8s_enc::rotation::{Risk, Verdict};
use k8s_enc::{Error, ErrorKind};
use serde::Serialize;

use super::servers::ServerFlags;
use crate::cluster::StoreFlags;
use crate::common::json;
use crate::common::output::{counted, note, say, shell_word, warn};
use crate::common::report::Output;
use crate::common::risks::{RISKS, way_on};
use crate::common::{Result, decrypting_registry, loader};

/// The start of the year 10000, from which a date cannot be printed.
const END_OF_DATES: u64 = 253_402_300_800;

#[derive(Args)]
#[command(group(ArgGroup::new("mode").required(true).multiple(true).args(["quarantine", "dry_run"])))]
pub(crate) struct Repair {
    /// The config that every API server has loaded
    #[arg(long, value_name = "FILE", required_unless_present = "manifest")]
    config: Option<PathBuf>,
    /// Save each value in this folder before it is replaced or deleted
    #[arg(long, value_name = "DIR")]
    quarantine: Option<PathBuf>,
    /// Write nothing, and say what would be done
    #[arg(long)]
    dry_run: bool,
    /// This key is gone for good: a key's name, a KMS provider's, or a KMS key ID; may be repeated
    #[arg(long, value_name = "NAME")]
    lost_key: Vec<String>,
    /// Replace each lost or damaged value with its earlier state in this backup
    #[arg(long, value_name = "BACKUP")]
    from: Option<PathBuf>,
    /// The config that opens the backup, if --config does not. Live values that it opens are sealed again
    #[arg(long, value_name = "FILE", requires = "from")]
    from_config: Option<PathBuf>,
    /// Also create the backup's object at this etcd key, or those under it if it ends in /; may be repeated
    #[arg(long, value_name = "KEY", requires = "from")]
    missing: Vec<String>,
    /// Delete each value under a lost key that nothing can replace
    #[arg(long)]
    delete: bool,
    /// Delete the value at this etcd key if it does not open and nothing can replace it; may be repeated
    #[arg(long, value_name = "KEY")]
    delete_damaged: Vec<String>,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    servers: ServerFlags,
    /// Go on even if the config opens none of a resource's encrypted values
    #[arg(long, help_heading = RISKS)]
    trust_config: bool,
    /// Use the backup although it may be another cluster's, or an object has been created again since
    #[arg(long, requires = "from", help_heading = RISKS)]
    allow_unrelated_backup: bool,
}

#[derive(Serialize)]
struct RepairJson<'a> {
    values: Vec<ValueJson<'a>>,
    unopened_keys: Vec<KeyJson<'a>>,
    #[serde(with = "TallyFields")]
    tally: Tally,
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

#[derive(Serialize)]
struct KeyJson<'a>(#[serde(with = "KeyFields")] &'a UnopenedKey);

#[derive(Serialize)]
#[serde(remote = "UnopenedKey")]
struct KeyFields {
    description: String,
    name: String,
    values: u64,
    is_named_lost: bool,
    is_newest: bool,
}

#[derive(Serialize)]
#[serde(remote = "Tally")]
struct TallyFields {
    left: u64,
    sealed_again: u64,
    replaced: u64,
    deleted: u64,
    created: u64,
}

/// How old a backup is.
#[derive(Serialize)]
struct Age {
    revision: i64,
    modified: Option<String>,
}

impl Repair {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let cluster = self.store.connect()?;
        let config = cluster.config(self.config.as_deref(), output)?;
        let from_config = self.from_config.as_deref().map(|path| output.load_config(path)).transpose()?;
        let backup = self.from.as_ref().map(Backup::open).transpose()?;
        let backups_registry = decrypting_registry(from_config.unwrap_or(config.clone()))?;

        let options = self
            .quarantine
            .as_ref()
            .filter(|_| !self.dry_run)
            .map_or(RepairOptions::dry_run(), RepairOptions::with_quarantine);
        let options = options.delete(self.delete).trust_config(self.trust_config);
        let options = self.lost_key.iter().fold(options, RepairOptions::lost_key);
        let options = self.delete_damaged.iter().fold(options, RepairOptions::delete_damaged);
        let mut options = self.missing.iter().fold(options, RepairOptions::missing);
        if let Some(backup) = &backup {
            backup.caveats().iter().for_each(|caveat| warn(format_args!("the backup: {caveat}")));
            options = options.backup(backup, &backups_registry);
        }
        // No key goes after a repair, so it need not reach every store.
        let scan = cluster.scan(|_| {}).allow(self.servers.allowed()).allow([Risk::SecondStore]);
        let scan = scan.allow(self.allow_unrelated_backup.then_some(Risk::UnrelatedBackup));
        let (registry, servers) =
            (loader().build(config)?, self.servers.servers(&self.servers.find().await?, false)?);
        if servers.is_some() || !self.dry_run {
            scan.check_servers(&registry, servers.as_ref()).await?;
        }
        let report = scan.repair(&registry, options).await;
        let is_unsafe =
            Verdict::of(&report.clone().and_then(|report| report.verification)) == Verdict::Unsafe;
        let names_nothing = report.as_ref().is_ok_and(|report| {
            !self.lost_key.is_empty() && !report.unopened_keys.iter().any(|key| key.is_named_lost)
        });
        let printed = report
            .map_err(Into::into)
            .and_then(|report| self.print(&report, backup.as_ref().map(Age::of), servers.is_some(), output));
        if names_nothing {
            note("no value that fails to open is under a key that --lost-key names");
        }
        if is_unsafe {
            note(
                "if the config is the servers' own, give --lost-key for each lost key, or add --trust-config",
            );
        }
        printed
    }

    fn print(
        &self,
        report: &RepairReport,
        backup: Option<Age>,
        were_servers_asked: bool,
        output: &mut Output,
    ) -> Result {
        let values = report.values.iter().map(|value| ValueJson {
            key: String::from_utf8_lossy(&value.key),
            remedy: value.remedy.to_string().replace(' ', "_"),
            backup_revision: value.remedy.backup_revision(),
            cause: value.cause.as_ref().map(|cause| format!("{cause:#}{}", way_on(cause))),
        });
        let scan = report.verification.as_ref().ok().map(|report| json::Summary(report.summary()));
        let fields = RepairJson {
            values: values.collect(),
            unopened_keys: report.unopened_keys.iter().map(KeyJson).collect(),
            tally: report.tally(),
            dry_run: report.is_dry_run,
            scan,
            backup: backup.as_ref(),
        };
        let text = || self.print_text(report, backup.as_ref(), were_servers_asked);
        // Each value's own line has its cause.
        let brief = |error: Error| match error.verdict() {
            Verdict::Unreadable if !report.values.is_empty() => {
                Error::new(error.kind(), "not every value opens yet")
            }
            _ => error,
        };
        output.lead(&report.check().map_err(brief), "Every value opens.")?;
        let nothing_stale =
            report.check().and_then(|()| report.verification.clone()?.proof_with_nothing_stale());
        output.print(&nothing_stale.map(drop), fields, text)?;
        Ok(report.check()?)
    }

    fn print_text(&self, report: &RepairReport, backup: Option<&Age>, were_servers_asked: bool) -> Result {
        report.unopened_keys.iter().try_for_each(|key| say(advice_on(key, were_servers_asked)))?;
        print_values(report)?;
        if let Some(Age { revision, modified }) = backup {
            let date = modified.as_deref().unwrap_or("an unknown time");
            say(format_args!(
                "The backup is at revision {revision}, and its file was last changed at {date}. It lacks whatever was written later."
            ))?;
        }
        let left = report.values.iter().filter(|value| value.remedy == Remedy::Left);
        if left
            .filter_map(|value| value.cause.as_ref())
            .any(|cause| !matches!(cause.kind(), ErrorKind::UnknownKey | ErrorKind::Incomplete))
        {
            say(
                "A value that was copied from another etcd key opens again there. To be rid of one that is damaged, add --delete-damaged KEY.",
            )?;
        }
        let tally = report.tally();
        let has_changed_values =
            !report.is_dry_run && tally.sealed_again + tally.replaced + tally.deleted > 0;
        if let Some(folder) = self.quarantine.as_ref().filter(|_| has_changed_values) {
            say(format_args!(
                "The old values are in {folder:?}. Restart the API servers one at a time, since a cache may be stuck at one of them."
            ))?;
        }
        say(format_args!("In all, there {} {tally}.", if report.is_dry_run { "would be" } else { "are" }))
    }
}

/// A cause is given once for a row of values. One that was mended for lack of its key needs none.
fn print_values(report: &RepairReport) -> Result {
    let (mood, mut last) = (if report.is_dry_run { "would be " } else { "" }, None);
    for mut value in report.values.iter().cloned() {
        value.cause.take_if(|cause| cause.kind() == ErrorKind::UnknownKey && value.remedy != Remedy::Left);
        let this = value.cause.as_ref().map(|cause| (value.remedy.to_string(), format!("{cause:#}")));
        let ending = match value.cause.take_if(|_| this == last) {
            Some(_) => ", likewise".into(),
            None => value.cause.as_ref().map(way_on).unwrap_or_default(),
        };
        say(format_args!("{mood}{value}{ending}"))?;
        last = this;
    }
    Ok(())
}

fn advice_on(key: &UnopenedKey, were_servers_asked: bool) -> String {
    let (values, description) = (counted(key.values, "value"), &key.description);
    let mut advice = match key.is_named_lost {
        true => format!("The lost key, {description}, had {values}."),
        false => format!("{values} under {description} did not open."),
    };
    if key.is_newest {
        advice += match were_servers_asked {
            true => {
                " That key wrote the newest one in the store, though the servers that were asked have this config."
            }
            false => {
                " That key wrote the newest one in the store, so the servers may have a later config than this; --kubeconfig checks that."
            }
        };
    }
    if !key.is_named_lost {
        advice += &format!(" If the key is gone for good, add --lost-key {}", shell_word(&key.name));
    }
    advice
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
