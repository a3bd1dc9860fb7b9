//! The files that an operator keeps: their names, their locks, and their errors.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use fs4::{FileExt, TryLockError};

use crate::config::{Config, ProviderConfig};
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::plan::Plan;
use crate::rotation::report::Checkpoint;
use crate::rotation::report::codec::MAX_STATE_LEN;
use crate::secret::Key;
use crate::support::draft::{Draft, beside, folder_of};
use crate::support::escape::{quoted, quoted_path};
use crate::value::Plaintext;

const ARCHIVE: &str = ".archive-";

/// Where the run with this state keeps every key. `None` if the plan changes no file.
pub(super) fn archive_path(state: &Path, plan: &Plan) -> Option<PathBuf> {
    let hex = plan.archive().hash().trim_start_matches("sha256:");
    plan.changes_the_file().then(|| beside(state, &format!("{ARCHIVE}{}.yaml", &hex[..12])))
}

/// Fails if `target` writes with a key that `live` lacks, and that an archive of this state has only for reading.
pub(super) fn check_none_was_retired(state: &Path, live: &Config, target: &Config) -> Result<()> {
    let start = beside(state.file_name().unwrap_or_default().as_ref(), ARCHIVE);
    let entries = fs::read_dir(folder_of(state)).into_iter().flatten().flatten();
    for entry in
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&*start.to_string_lossy()))
    {
        let Ok(archive) = Config::load(entry.path()) else { continue };
        let is_retired =
            |key: &&Key| has(keys(&archive), key) && !has(write_keys(&archive), key) && !has(keys(live), key);
        if let Some(key) = write_keys(target).find(is_retired) {
            return Err(Error::invalid_input(format_args!(
                "the target writes with the key {}, which an earlier rotation retired; make a new target, or move {} \
                 elsewhere if you mean to bring that key back",
                quoted(key.name()),
                quoted_path(&entry.path())
            )));
        }
    }
    Ok(())
}

fn has<'a>(mut keys: impl Iterator<Item = &'a Key>, wanted: &Key) -> bool {
    keys.any(|key| key.secret() == wanted.secret())
}

fn keys(config: &Config) -> impl Iterator<Item = &Key> {
    let providers = config.rules().iter().flat_map(|rule| &rule.providers);
    providers.filter_map(ProviderConfig::local).flat_map(|(_, keys)| keys)
}

fn write_keys(config: &Config) -> impl Iterator<Item = &Key> {
    config.rules().iter().filter_map(|rule| rule.providers.first()?.local()?.1.first())
}

impl Config {
    /// Writes its [file](Self::file) to `path`, whole and durably, for its owner alone to read.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `path` exists, since it may hold the only copy of a key.
    /// Or the error of the disk.
    pub fn save_new(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        Draft::new(path).and_then(|draft| draft.fill(self.file())?.create()).map_err(|error| {
            match error.kind() {
                io::ErrorKind::AlreadyExists => Error::invalid_input(format_args!(
                    "{} exists, and is not overwritten, since it may hold the only copy of a key",
                    quoted_path(path)
                )),
                _ => failed("write", path, error),
            }
        })
    }
}

impl Checkpoint {
    /// Writes [its bytes](Self::to_bytes) to `path`, whole and durably, in place of what is there.
    ///
    /// # Errors
    ///
    /// The error of the disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_private(path.as_ref(), &self.to_bytes())
    }
}

pub(super) fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    Draft::new(path)
        .and_then(|draft| draft.fill(bytes)?.replace())
        .map_err(|error| failed("write", path, error))
}

/// Locks `path` through a file beside it, since `path` itself gets replaced. The system releases the lock
/// when this process ends, however it ends.
pub(super) fn lock(path: &Path) -> Result<File> {
    let (lock_path, mut options) = (beside(path, ".lock"), File::options());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options
        .write(true)
        .create(true)
        .open(&lock_path)
        .map_err(|error| failed("create", &lock_path, error))?;
    // A look at the status holds the lock for a moment.
    for _ in 0..20 {
        match FileExt::try_lock(&file) {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            Err(TryLockError::Error(error)) => return Err(failed("lock", &lock_path, error)),
        }
    }
    Err(Error::invalid_input(format_args!("another rotation is running with {}", quoted_path(path))))
}

pub(super) fn is_locked(path: &Path) -> bool {
    File::open(beside(path, ".lock"))
        .is_ok_and(|file| matches!(FileExt::try_lock_shared(&file), Err(TryLockError::WouldBlock)))
}

/// `None` if there is no such file.
pub(super) fn read_plan(state: &Path) -> Result<Option<Plan>> {
    let bytes = read(state).map_err(|error| failed("read", state, error))?;
    bytes.map(|bytes| Plan::from_bytes(&bytes).map_err(|error| error.context(quoted_path(state)))).transpose()
}

/// At most one byte over the limit of a state, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> io::Result<Option<Plaintext>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    // With all the room there from the start, growing leaves no copy of the keys behind.
    let len = file.metadata()?.len().min(MAX_STATE_LEN as u64) + 1;
    let mut bytes = Vec::with_capacity(len as usize + 1);
    let read = file.take(len).read_to_end(&mut bytes);
    let bytes = Plaintext::from(bytes);
    read.map(|_| Some(bytes))
}

/// A wrong path is the caller's fault. A disk that is full or failing is not.
pub(super) fn failed(verb: &str, path: &Path, error: io::Error) -> Error {
    use io::ErrorKind::*;

    let kind = match error.kind() {
        NotFound | PermissionDenied | NotADirectory | IsADirectory | ReadOnlyFilesystem | InvalidFilename
        | InvalidInput | AlreadyExists => ErrorKind::InvalidInput,
        StorageFull | QuotaExceeded | FileTooLarge => ErrorKind::Incomplete,
        _ => ErrorKind::Unavailable,
    };
    Error::new(kind, format_args!("cannot {verb} {}: {error}", quoted_path(path))).with_source(error)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_not_the_callers_fault() {
        let kind = |path: &str| failed("write", path.as_ref(), std::fs::write(path, "x").unwrap_err()).kind();
        assert_eq!(
            ["/dev/full", "/no/such/folder"].map(kind),
            [ErrorKind::Incomplete, ErrorKind::InvalidInput]
        );
    }
}
