//! Taking a socket's address, without taking it from anyone else.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use fs4::{FileExt, TryLockError};
use tokio::net::{UnixListener, UnixSocket, UnixStream};
use tokio::time::sleep;

const BACKLOG: u32 = 1024;
const OWNER_ONLY: u32 = 0o600;
const LOCK_ATTEMPTS: usize = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// A socket's file, which is removed on drop unless another has taken its place.
#[derive(Debug)]
pub struct SocketFile {
    path: PathBuf,
    identity: (u64, u64),
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|found| identity(&found) == self.identity) {
            _ = fs::remove_file(&self.path);
        }
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// Listens at a file's path, or at `@` and an abstract name, which has no file. Only `AddrInUse` may pass.
pub async fn listen(address: &Path) -> Result<(UnixListener, Option<SocketFile>)> {
    let socket = UnixSocket::new_stream()?;
    if let Some(name) = address.as_os_str().as_bytes().strip_prefix(b"@") {
        socket.bind(OsStr::from_bytes(&[b"\0", name].concat())).map_err(name_if_in_use)?;
        return Ok((socket.listen(BACKLOG)?, None));
    }
    let path = path::absolute(address)?;
    let _lock = lock_directory(&path).await?;
    remove_if_dead(address).await?;
    socket.bind(address).map_err(name_if_in_use)?;
    let file = SocketFile { identity: identity(&fs::symlink_metadata(&path)?), path };
    // Nobody can connect before `listen`, so nobody does under a looser mode.
    fs::set_permissions(address, Permissions::from_mode(OWNER_ONLY))?;
    Ok((socket.listen(BACKLOG)?, Some(file)))
}

/// Makes servers that start together take turns, so that none finds another's new socket dead.
///
/// `None` if the directory cannot be read or its file system has no locks.
async fn lock_directory(socket: &Path) -> Result<Option<File>> {
    let Some(directory) = socket.parent().filter(|path| path.is_dir()).and_then(|path| File::open(path).ok())
    else {
        return Ok(None);
    };
    for _ in 0..LOCK_ATTEMPTS {
        match FileExt::try_lock(&directory) {
            Ok(()) => return Ok(Some(directory)),
            Err(TryLockError::WouldBlock) => sleep(LOCK_PAUSE).await,
            Err(TryLockError::Error(_)) => return Ok(None),
        }
    }
    Err(Error::new(ErrorKind::AddrInUse, "another process keeps its directory locked"))
}

async fn remove_if_dead(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(file) if file.file_type().is_socket() => {}
        Ok(_) => return Err(Error::other("something that is not a socket is there")),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        // A server that has just stopped has removed it.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(name_if_in_use(error)),
        Ok(_) => Err(in_use()),
    }
}

fn in_use() -> Error {
    Error::new(ErrorKind::AddrInUse, "another server is listening there")
}

fn name_if_in_use(error: Error) -> Error {
    match error.kind() {
        // To connect would block if a server's queue is full.
        ErrorKind::AddrInUse | ErrorKind::WouldBlock => in_use(),
        _ => error,
    }
}
