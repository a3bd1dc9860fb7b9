//! The files that the tests work on.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_enc::backup::{Audit, Backup};
use k8s_enc::rotation::{Census, Record, Scan};
use k8s_enc::{ErrorKind, Result};
use pollster::block_on;
use tempfile::TempDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::{message_of, path};

pub(crate) const SECRET: &[u8] = b"k8s\0\n\x0c\n\x02v1\x12\x06Secret\x1a\x0cplaintext of";

/// What `tests/corpus/backups/make.sh` made.
pub(crate) fn snapshot() -> Vec<u8> {
    let (packed, mut bytes) = (fs::read(path("tests/corpus/backups/etcd-3.6.db.gz")).unwrap(), Vec::new());
    GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

/// The snapshot without its hash, as a member keeps it.
pub(crate) fn database() -> Vec<u8> {
    let mut bytes = snapshot();
    bytes.truncate(bytes.len() - 32);
    bytes
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::with_prefix("a b?#%41-").unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

pub(crate) fn open(bytes: &[u8]) -> Result<Backup> {
    Backup::open(Folder::new().write("file", bytes))
}

#[track_caller]
pub(crate) fn refusal_of(result: Result<Backup>) -> String {
    message_of(result.unwrap_err(), ErrorKind::InvalidInput)
}

pub(crate) fn records(backup: &Backup) -> Vec<Record> {
    backup.keys(b"").map(|key| backup.get(key).unwrap().unwrap()).collect()
}

pub(crate) fn audit(backup: &Backup) -> Audit {
    block_on(Scan::new(backup).audit()).unwrap()
}

/// Each row as its resource, its key's name or `identity`, and its count.
pub(crate) fn rows(census: &Census) -> Vec<(&str, &str, u64)> {
    let rows = census.rows.iter();
    rows.map(|row| (&*row.resource, row.name.as_deref().unwrap_or(&row.provider), row.values)).collect()
}

pub(crate) fn occurrences(bytes: &[u8], part: &[u8]) -> u64 {
    bytes.windows(part.len()).filter(|window| *window == part).count() as u64
}
