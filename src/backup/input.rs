//! A file that is only read, and that must not change meanwhile.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use crate::error::{Error, ErrorKind, Result};
use crate::support::draft::beside;

pub(super) struct Input {
    pub(super) file: File,
    pub(super) len: u64,
    modified: Option<SystemTime>,
}

impl Input {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let refused = |error: io::Error| Error::invalid_input(&error).with_source(error);
        // Opening a pipe would wait for its writer.
        let kind = fs::metadata(path).map_err(refused)?.file_type();
        if !kind.is_file() {
            return Err(Error::invalid_input("it is not a regular file; save it to one first"));
        }
        Self::new(File::open(path).map_err(refused)?)
    }

    pub(super) fn new(file: File) -> Result<Self> {
        let metadata = file.metadata().map_err(read_failed)?;
        Ok(Self { file, len: metadata.len(), modified: metadata.modified().ok() })
    }

    pub(super) fn read(&self, at: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.fill(at, &mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn fill(&self, at: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(bytes, at).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => cut_off(format_args!("it ends within the part at byte {at}")),
            _ => read_failed(error),
        })
    }

    /// What has been read so far is of one state of the file only if this succeeds.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let now = self.file.metadata().map_err(read_failed)?;
        if (now.len(), now.modified().ok()) == (self.len, self.modified) { Ok(()) } else { Err(changed()) }
    }
}

/// How the names of the files end that have writes which SQLite's database lacks, packed or not.
/// The first that is there counts, so a log that has been unpacked comes before its packed copy.
pub(super) fn side_files() -> impl Iterator<Item = String> {
    let packed =
        |name| ["", ".gz", ".zst", ".bz2", ".zlib", ".xz", ".lz4"].map(|form| format!("{name}{form}"));
    ["-journal", "-wal"].into_iter().flat_map(packed)
}

/// The suffix of the first of those files that is beside `database`.
pub(super) fn side_file(database: &Path) -> Option<String> {
    side_files().find(|suffix| has_beside(database, suffix))
}

/// Whether the file with this suffix is beside `database`, and is not empty.
pub(super) fn has_beside(database: &Path, suffix: &str) -> bool {
    fs::metadata(beside(database, suffix)).is_ok_and(|file| file.len() > 0)
}

/// The `N` bytes at `at`, which the caller has checked to be there.
pub(super) fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

pub(super) fn damaged(how: impl Display) -> Error {
    Error::invalid_input(format_args!("the file is damaged: {how}"))
}

pub(super) fn cut_off(how: impl Display) -> Error {
    Error::invalid_input(format_args!("the file is cut off: {how}"))
}

pub(super) fn changed() -> Error {
    Error::incomplete(
        "the file changed while it was being read; if a server is using it, take a snapshot or stop the server",
    )
}

pub(super) fn read_failed(error: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("reading failed: {error}")).with_source(error)
}

pub(super) fn write_failed(error: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("writing failed: {error}")).with_source(error)
}

/// Names the tool that salvages a damaged file, unless the fault is the disk's.
pub(super) fn with_advice(error: Error, advice: &str) -> Error {
    if error.kind() == ErrorKind::InvalidInput { error.followed_by(advice) } else { error }
}
