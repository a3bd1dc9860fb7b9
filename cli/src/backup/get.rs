//! Getting one value out of a backup.

use std::collections::BTreeSet;

use clap::Args;
use k8s_enc::backup::{Backup, KeyRevision};
use k8s_enc::rotation::Record;

use super::source::{Keys, Source};
use crate::common::output::{note, say};
use crate::common::report::Output;
use crate::common::table::print_table;
use crate::common::{Result, decrypting_registry, manifest};

#[derive(Args)]
pub(crate) struct Get {
    #[command(flatten)]
    source: Source,
    /// An etcd key, such as /registry/secrets/default/db. If it ends in /, the keys under it are listed
    key: String,
    #[command(flatten)]
    keys: Keys,
    /// Print the plaintext's bytes, inflated if they were compressed, and nothing else
    #[arg(long)]
    raw: bool,
    /// Look among the deleted keys that history still has
    #[arg(long)]
    deleted: bool,
    /// Give the value that the key had when the store was at this revision
    #[arg(long, value_name = "N", conflicts_with = "deleted")]
    revision: Option<i64>,
    /// List the revisions at which the key was written or deleted, as far as history has them
    #[arg(long, conflicts_with_all = ["deleted", "revision", "raw"])]
    revisions: bool,
}

impl Get {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let (backup, config) = self.keys.open(&self.source, output).await?;
        if self.revisions {
            return self.list_revisions(&backup);
        }
        if self.key.ends_with('/') && self.revision.is_none() {
            return self.list(&backup);
        }
        let record = self.find(&backup)?;
        let plaintext = match config {
            Some(config) => {
                self.source.scan(&backup)?.decrypt(&decrypting_registry(config)?, &record).await?
            }
            None if record.value.starts_with(b"k8s:enc:") => {
                return Err("it is encrypted; give --config or --k3s-token-file".into());
            }
            None => record.value[..].into(),
        };
        if self.deleted {
            note(format_args!(
                "the key is deleted, and this is its value from revision {}",
                record.mod_revision
            ));
        }
        manifest::print(&plaintext, self.raw)
    }

    fn list(&self, backup: &Backup) -> Result {
        let prefix = self.key.as_bytes();
        let keys: Vec<_> =
            if self.deleted { backup.deleted_keys(prefix).collect() } else { backup.keys(prefix).collect() };
        if keys.is_empty() {
            let kind = if self.deleted { "deleted" } else { "live" };
            return Err(format!(
                "the backup has no {kind} key under {:?}{}",
                self.key,
                self.other_prefixes(backup)
            )
            .into());
        }
        keys.iter().try_for_each(|key| say(String::from_utf8_lossy(key).escape_debug()))
    }

    fn list_revisions(&self, backup: &Backup) -> Result {
        let revisions = backup.revisions(&self.key)?;
        if revisions.is_empty() {
            return Err(format!("{:?} is not in the backup{}", self.key, self.other_prefixes(backup)).into());
        }
        let row = |change: KeyRevision| {
            [if change.is_deletion { "deleted" } else { "written" }.into(), change.revision.to_string()]
        };
        print_table(["CHANGE", "REVISION"], 1, revisions.into_iter().map(row))
    }

    fn find(&self, backup: &Backup) -> Result<Record> {
        if let Some(revision) = self.revision {
            let absent = || {
                format!("{:?} was not there at revision {revision}; --revisions lists its changes", self.key)
            };
            return Ok(backup.get_at(&self.key, revision)?.ok_or_else(absent)?);
        }
        let why = match (self.deleted, backup.get(&self.key)?, backup.get_deleted(&self.key)?) {
            (false, Some(record), _) | (true, _, Some(record)) => return Ok(record),
            (false, _, Some(_)) => "was deleted; --deleted gives its last value",
            (true, Some(_), _) => "is not deleted; leave --deleted out",
            (_, None, None) => "is not in the backup; end a prefix in / to list the keys under it",
        };
        Err(format!("{:?} {why}{}", self.key, self.other_prefixes(backup)).into())
    }

    /// Names the backup's first directories, if the key is in none of them.
    fn other_prefixes(&self, backup: &Backup) -> String {
        let first =
            |key: &[u8]| String::from_utf8_lossy(key).split_inclusive('/').take(2).collect::<String>();
        let prefixes: BTreeSet<_> =
            backup.keys(b"/").map(first).filter(|prefix| prefix.ends_with('/')).collect();
        if prefixes.contains(&first(self.key.as_bytes())) {
            return String::new();
        }
        format!("; its keys are under {:?}", Vec::from_iter(prefixes.iter().take(8)))
    }
}
