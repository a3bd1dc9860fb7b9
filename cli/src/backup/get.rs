//! Getting one value out of a backup.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use k8s_enc::backup::Backup;
use k8s_enc::compression::Content;
use k8s_enc::rotation::Record;

use super::manifest;
use super::source::{Source, decrypting_registry};
use crate::common::output::{note, say};
use crate::common::{Result, load_config};

#[derive(Args)]
pub(crate) struct Get {
    #[command(flatten)]
    source: Source,
    /// An etcd key, such as /registry/secrets/default/db. If it ends in /, the keys under it are listed
    key: String,
    /// The EncryptionConfiguration to open it with. Only an encrypted value needs one
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the plaintext's bytes, inflated if they were compressed, and nothing else
    #[arg(long)]
    raw: bool,
    /// Look among the deleted keys that history still has
    #[arg(long)]
    deleted: bool,
}

impl Get {
    pub(crate) async fn run(&self) -> Result {
        let config = self.config.as_deref().map(load_config).transpose()?;
        let backup = self.source.open()?;
        if self.key.ends_with('/') {
            return self.list(&backup);
        }
        let record = self.find(&backup)?;
        let plaintext = match config {
            Some(config) => {
                self.source.scan(&backup)?.decrypt(&decrypting_registry(config)?, &record).await?
            }
            None if record.value.starts_with(b"k8s:enc:") => {
                return Err("it is encrypted; give --config".into());
            }
            None => record.value[..].into(),
        };
        if self.deleted {
            note(format_args!(
                "the key is deleted, and this is its value from revision {}",
                record.mod_revision
            ));
        }
        let content = Content::of(&plaintext);
        if !self.raw {
            let content = content.map_err(|error| format!("{error}; --raw gives the frame's bytes"))?;
            return say(manifest::from_stored(&content)?);
        }
        let mut stdout = io::stdout();
        if stdout.is_terminal() {
            return Err("--raw does not print to a terminal; send it to a file or a pipe".into());
        }
        if let Err(error) = &content {
            note(format_args!("warning: {error}, so these are the frame's own bytes"));
        }
        stdout.write_all(content.as_ref().map_or(&plaintext, Content::bytes))?;
        Ok(stdout.flush()?)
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

    fn find(&self, backup: &Backup) -> Result<Record> {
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
