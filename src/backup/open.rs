//! From a path to the database in it.

use std::io::Seek;
use std::path::Path;
use std::sync::Arc;

use super::archive::{self, Packed};
use super::database::Database;
use super::etcd::EtcdFile;
use super::input::{Input, read_failed, side_file, write_failed};
#[cfg(feature = "backup-kine")]
use super::kine::KineFile;
use super::sniff::{self, Kind};
use crate::error::{Error, Result};

/// Settings for [`Backup::open_with`](super::Backup::open_with).
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    max_unpacked_len: u64,
}

impl Options {
    /// An archive may unpack to 16 GiB, which is twice the largest database that etcd advises.
    pub fn new() -> Self {
        Self { max_unpacked_len: 16 << 30 }
    }

    /// Refuses an archive whose database has more than this many bytes.
    pub fn max_unpacked_len(mut self, bytes: u64) -> Self {
        self.max_unpacked_len = bytes;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

pub(super) fn database(path: &Path, options: &Options) -> Result<Arc<dyn Database>> {
    let input = Input::open(path)?;
    let head = sniff::head(&input.file).map_err(read_failed)?;
    (&input.file).rewind().map_err(read_failed)?;
    match sniff::kind(&head)? {
        Kind::Bolt => Ok(Arc::new(EtcdFile::open(input)?)),
        #[cfg(feature = "backup-kine")]
        Kind::Sqlite => Ok(Arc::new(KineFile::open(input, path)?)),
        #[cfg(not(feature = "backup-kine"))]
        Kind::Sqlite => Err(needs_feature()),
        kind @ (Kind::Gzip | Kind::Zip) => {
            archive::with_database(&input.file, kind, options.max_unpacked_len, |packed| unpack(packed, path))
        }
    }
}

fn unpack(packed: Packed<'_>, path: &Path) -> Result<Arc<dyn Database>> {
    if packed.kind == Kind::Bolt {
        // It has mode 0600 and no name.
        let file = tempfile::tempfile().map_err(|error| write_failed(error).context("no temporary file"))?;
        packed.unpack(&file)?;
        return Ok(Arc::new(EtcdFile::open(Input::new(file)?)?));
    }
    if let Some(suffix) = side_file(&path.with_extension("")) {
        return Err(Error::invalid_input(format_args!(
            "a {suffix} file beside it may hold its latest writes; unpack both into one directory first"
        )));
    }
    #[cfg(feature = "backup-kine")]
    return Ok(Arc::new(KineFile::unpacked(|file| packed.unpack(file))?));
    #[cfg(not(feature = "backup-kine"))]
    Err(needs_feature())
}

#[cfg(not(feature = "backup-kine"))]
fn needs_feature() -> Error {
    Error::invalid_input("it is an SQLite database, which needs the feature `backup-kine`")
}
