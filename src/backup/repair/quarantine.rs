//! The folder in which a value is kept before it is replaced or deleted.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::backup::input::write_failed;
use crate::error::{Error, Result};
use crate::rotation::Record;
use crate::support::draft::Draft;
use crate::support::escape::quoted_path;
use crate::support::hash::sha256;

pub(super) struct Quarantine(PathBuf);

impl Quarantine {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let this = Self(folder.into());
        let make = || {
            if !folder.is_dir() {
                let new = Vec::from_iter(
                    folder.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()),
                );
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                new.into_iter().try_for_each(|new| File::open(new.join(".."))?.sync_all())?;
            }
            Draft::new(&folder.join("trial")).map(drop)
        };
        make().map_err(|error| this.failed(error))?;
        Ok(this)
    }

    /// Returns once both files are on the disk. No part of the key is in their name, and a file of that name can only
    /// have the same bytes.
    pub(super) fn save(&self, Record { key, value, mod_revision, .. }: &Record) -> Result<()> {
        let hash = sha256([sha256(key), sha256(value)].concat().as_bytes());
        let name = format!("{mod_revision}-{}", &hash[hash.len() - 32..]);
        let write =
            |suffix, bytes| Draft::new(&self.0.join(&name).with_extension(suffix))?.fill(bytes)?.replace();
        // A key's file always has its value beside it.
        write("value", value).and_then(|()| write("key", key)).map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> Error {
        write_failed(error).context(format_args!("the quarantine {}", quoted_path(&self.0)))
    }
}
