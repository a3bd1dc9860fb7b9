//! From a path to the database in it.

use std::io::Seek;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive;
use super::bundle::{Bundle, Others, Source};
use super::database::Database;
use super::etcd::EtcdFile;
use super::input::{Input, read_failed, side_file};
#[cfg(feature = "backup-kine")]
use super::kine::KineFile;
use super::sniff::{self, Kind};
use crate::error::{Error, Result};

/// The database at `path` or in it, the files that came with that, and the file that holds it.
pub(super) fn backup(path: &Path, max_unpacked_len: u64) -> Result<(Arc<dyn Database>, Others, PathBuf)> {
    let mut bundle = if path.is_dir() {
        Bundle::of_folder(path)?
    } else {
        let input = Input::open(path)?;
        let kind = sniff::kind(&sniff::head(&input.file).map_err(read_failed)?)?;
        if kind.is_database() {
            return Ok((database(kind, Source::Path(path.into()), None)?, Others::default(), path.into()));
        }
        (&input.file).rewind().map_err(read_failed)?;
        let bundle = archive::unpack(&input.file, kind, max_unpacked_len);
        input.check_unchanged().and(bundle)?
    };
    let (kind, source, log) = bundle.take_database()?;
    if let (Kind::Sqlite, Source::Unpacked(_), None) = (kind, &source, &log)
        && let Some(suffix) = side_file(&path.with_extension(""))
    {
        return Err(Error::invalid_input(format_args!(
            "a {suffix} file beside it may hold its latest writes; unpack both into one directory first"
        )));
    }
    let file = if let Source::Path(file) = &source { file } else { path }.to_owned();
    Ok((database(kind, source, log)?, bundle.others, file))
}

fn database(kind: Kind, source: Source, log: Option<Source>) -> Result<Arc<dyn Database>> {
    match kind {
        Kind::Bolt => Ok(Arc::new(EtcdFile::open(source.into_input()?)?)),
        _ => kine(source, log),
    }
}

#[cfg(feature = "backup-kine")]
fn kine(source: Source, log: Option<Source>) -> Result<Arc<dyn Database>> {
    Ok(Arc::new(match (source, log) {
        (Source::Path(path), _) => KineFile::open(Input::open(&path)?, &path)?,
        (Source::Unpacked(input), Some(log)) => KineFile::with_log(input, log.into_input())?,
        (Source::Unpacked(input), None) => KineFile::unpacked(&input)?,
    }))
}

#[cfg(not(feature = "backup-kine"))]
fn kine(_: Source, _: Option<Source>) -> Result<Arc<dyn Database>> {
    Err(Error::invalid_input("it is an SQLite database, which needs the feature `backup-kine`"))
}
