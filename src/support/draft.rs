//! The one way to write a file: whole or not at all, durably, and never readable by more users than it should be.

use std::fs::File;
use std::io::ErrorKind::{InvalidInput, NotFound, PermissionDenied, Unsupported};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file beside its destination, which is removed unless it gets that name.
pub(crate) struct Draft {
    file: NamedTempFile,
    destination: PathBuf,
}

impl Draft {
    /// An empty draft that only its owner can read.
    pub(crate) fn new(destination: &Path) -> io::Result<Self> {
        let folder = folder_of(destination);
        let file =
            NamedTempFile::with_prefix_in(".k8s-enc-draft-", folder).map_err(|error| match error.kind() {
                NotFound => io::Error::new(NotFound, format!("there is no folder {folder:?}")),
                _ => error,
            })?;
        Ok(Self { file, destination: destination.into() })
    }

    /// An empty draft with the owner, the mode, the ACL and the extended attributes of the file at `destination`.
    pub(crate) fn like(destination: &Path) -> io::Result<Self> {
        let (original, draft) = (File::open(destination)?, Self::new(destination)?);
        // Under an ACL, the group's bits are the ACL's mask. So the mode comes last, or the group could read.
        #[cfg(unix)]
        copy_owner_and_attributes(&original, draft.file.as_file())?;
        draft.file.as_file().set_permissions(original.metadata()?.permissions())?;
        Ok(draft)
    }

    #[cfg(all(feature = "backup", unix))]
    pub(crate) fn file(&self) -> &File {
        self.file.as_file()
    }

    #[cfg(all(feature = "backup", unix))]
    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    /// Writes `bytes`, and waits until they are on the disk.
    pub(crate) fn fill(mut self, bytes: &[u8]) -> io::Result<Self> {
        self.file.write_all(bytes)?;
        self.file.as_file().sync_all().map(|()| self)
    }

    /// Takes the place of whatever is at the destination.
    pub(crate) fn replace(self) -> io::Result<()> {
        self.file.persist(&self.destination)?;
        sync_folder(&self.destination)
    }

    /// Takes the name of the destination, unless something has that.
    pub(crate) fn create(self) -> io::Result<()> {
        self.file.persist_noclobber(&self.destination)?;
        sync_folder(&self.destination)
    }
}

#[cfg(unix)]
fn copy_owner_and_attributes(from: &File, to: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    use xattr::FileExt;

    let metadata = from.metadata()?;
    fchown(to, Some(metadata.uid()), Some(metadata.gid()))?;
    let mut names = match from.list_xattr() {
        Err(error) if error.kind() == Unsupported => return Ok(()),
        // The new file may have got an ACL from its folder.
        names => Vec::from_iter(names?.chain(to.list_xattr()?)),
    };
    // These vouch for the old bytes, and the kernel makes them anew.
    names.retain(|name| name != "security.ima" && name != "security.evm");
    // An ACL may take away the right to set the others.
    names.sort_by_key(|name| name.as_encoded_bytes().starts_with(b"system."));
    for name in names {
        match (from.get_xattr(&name)?, to.get_xattr(&name)?) {
            (wanted, found) if wanted == found => {}
            (Some(value), _) => to.set_xattr(&name, &value)?,
            (None, _) => to.remove_xattr(&name)?,
        }
    }
    Ok(())
}

fn sync_folder(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        // Not every system can sync a folder, and the file is whole either way.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => Ok(()),
        synced => synced,
    }
}

/// `path` with `suffix` added to its name.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
