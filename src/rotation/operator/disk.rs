//! Files that hold keys: replaced whole or not at all, and never readable by more users than before.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind};
use crate::support::escape::quoted;
use crate::value::Plaintext;

/// `path` with `suffix` added to its name.
pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Options that create a file for its owner alone.
pub(super) fn private() -> OpenOptions {
    let mut options = File::options();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Puts `bytes` at `path` by renaming a whole file over it, and waits until that is on the disk.
///
/// The file gets the owner and the permissions of `like`, or else is private.
pub(super) fn replace(path: &Path, bytes: &[u8], like: Option<&Metadata>) -> io::Result<()> {
    let draft = beside(path, ".draft");
    // A crash may have left one. It is not written over, since others may be able to read it.
    _ = fs::remove_file(&draft);
    let mut file = private().create_new(true).open(&draft)?;
    let written = fill(&mut file, bytes, like).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        _ = fs::remove_file(&draft);
    }
    written?;
    if cfg!(unix) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        File::open(folder.unwrap_or(Path::new(".")))?.sync_all()?;
    }
    Ok(())
}

fn fill(file: &mut File, bytes: &[u8], like: Option<&Metadata>) -> io::Result<()> {
    if let Some(like) = like {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(&*file, Some(like.uid()), Some(like.gid()))?;
        }
        file.set_permissions(like.permissions())?;
    }
    file.write_all(bytes)?;
    file.sync_all()
}

/// At most one byte over `limit`, or `None` if there is no such file.
pub(super) fn read(path: &Path, limit: usize) -> io::Result<Option<Plaintext>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    // With all the room there from the start, growing leaves no copy of the keys behind.
    let mut bytes = Vec::with_capacity(limit + 2);
    let read = file.take(limit as u64 + 1).read_to_end(&mut bytes);
    let bytes = Plaintext::from(bytes);
    read.map(|_| Some(bytes))
}

pub(super) fn shown(path: &Path) -> String {
    quoted(path.as_os_str().as_encoded_bytes()).to_string()
}

pub(super) fn failed(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::InvalidInput, format_args!("cannot {verb} {}: {error}", shown(path)))
}
