//! Taking a socket's address, without taking it from anyone else.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use fs4::{FileExt, TryLockError};
use tokio::net::{UnixListener, UnixSocket, UnixStream};
use tokio::time::sleep;

const BACKLOG: u32 = 1024;
const LOCK_ATTEMPTS: usize = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// Who may connect to a plugin's socket. By default only its owner may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct SocketOptions {
    group: Option<u32>,
    mode: Option<u32>,
}

impl SocketOptions {
    /// The socket has mode 0600.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the socket to the group with this ID, of which this process must be a member. Its mode is then 0660.
    pub fn group(self, id: u32) -> Self {
        Self { group: Some(id), ..self }
    }

    /// Gives the socket this mode, such as `0o660`. Whoever may write to it may connect.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }
}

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
pub async fn listen(address: &Path, options: SocketOptions) -> Result<(UnixListener, Option<SocketFile>)> {
    let socket = UnixSocket::new_stream()?;
    if let Some(name) = address.as_os_str().as_bytes().strip_prefix(b"@") {
        if options != SocketOptions::new() {
            return Err(Error::other("an abstract socket has no group or mode, and is open to all"));
        }
        socket.bind(OsStr::from_bytes(&[b"\0", name].concat())).map_err(name_if_in_use)?;
        return Ok((socket.listen(BACKLOG)?, None));
    }
    let path = path::absolute(address)?;
    let _lock = lock_directory(&path).await?;
    remove_if_dead(address).await?;
    socket.bind(address).map_err(name_if_in_use)?;
    let file = SocketFile { identity: identity(&fs::symlink_metadata(&path)?), path };
    // Nobody can connect before `listen`, so nobody does under a looser mode.
    if let Some(id) = options.group {
        let refused = |error| Error::other(format!("it cannot be given to the group {id}: {error}"));
        lchown(address, None, Some(id)).map_err(refused)?;
    }
    let mode = options.mode.unwrap_or(if options.group.is_some() { 0o660 } else { 0o600 });
    if mode > 0o777 {
        return Err(Error::other("its mode must be at most 0777, in octal"));
    }
    fs::set_permissions(address, Permissions::from_mode(mode))?;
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
