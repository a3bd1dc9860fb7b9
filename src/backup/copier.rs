//! Writing the copy of a database. If that does not get as far as its name, it is removed.

use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::{iter, panic};

use bytes::{Bytes, BytesMut};

use super::database::{Database, Format};
use super::index::Entry;
use super::input::write_failed;
use crate::error::{Error, Result};
use crate::support::draft::{Draft, beside};

const MAX_SHARED_LEN: usize = 1 << 10;

/// The next values, or `None` after the last.
type Message = Option<Vec<(Entry, Bytes)>>;

/// Writes a copy of a database on a thread of its own, while the caller encrypts.
pub(super) struct Copier {
    source: Arc<dyn Database>,
    values: Option<SyncSender<Message>>,
    writer: Option<JoinHandle<Result<Draft>>>,
}

impl Copier {
    pub(super) fn start(source: Arc<dyn Database>, destination: &Path) -> Result<Self> {
        check_is_free(destination, source.format())?;
        let file = Draft::new(destination);
        let (file, (sender, receiver)) = (file.map_err(write_failed)?, mpsc::sync_channel::<Message>(1));
        let kept = Arc::clone(&source);
        let writer = thread::Builder::new().spawn(move || {
            let pages = iter::from_fn(move || match receiver.recv() {
                Ok(page) => Some(page?.into_iter().map(Ok).collect()),
                Err(_) => Some(vec![Err(abandoned())]),
            });
            source.write_copy(&mut pages.fuse().flatten(), &file)?;
            source.check_unchanged()?;
            Ok(file)
        });
        Ok(Self { source: kept, values: Some(sender), writer: Some(writer.map_err(write_failed)?) })
    }

    pub(super) fn write(&mut self, mut values: Vec<(Entry, Bytes)>) -> Result<()> {
        // A thread that frees another's allocation takes that one's lock, so short values share one.
        let mut shared = BytesMut::new();
        for (_, value) in values.iter_mut().filter(|(_, value)| value.len() <= MAX_SHARED_LEN) {
            if shared.capacity() < value.len() {
                shared = BytesMut::with_capacity(64 * MAX_SHARED_LEN);
            }
            shared.extend_from_slice(value);
            *value = shared.split().freeze();
        }
        if self.send(Some(values)) { Ok(()) } else { self.join().and(Err(abandoned())) }
    }

    pub(super) fn finish(mut self) -> Result<Written> {
        self.send(None);
        let file = self.join()?;
        let (source, handle) = (Arc::clone(&self.source), file.file().try_clone().map_err(write_failed)?);
        let len = handle.metadata().map_err(write_failed)?.len();
        let ending = thread::Builder::new().spawn(move || {
            handle.sync_all().map_err(write_failed)?;
            source.ending(&handle, len)
        });
        Ok(Written { file, len, ending: ending.map_err(write_failed)? })
    }

    /// False if the writer has stopped.
    fn send(&self, message: Message) -> bool {
        self.values.as_ref().is_some_and(|values| values.send(message).is_ok())
    }

    fn join(&mut self) -> Result<Draft> {
        self.values = None;
        join(self.writer.take().ok_or_else(abandoned)?)
    }
}

/// Waits until the file is gone.
impl Drop for Copier {
    fn drop(&mut self) {
        self.values = None;
        _ = self.writer.take().map(JoinHandle::join);
    }
}

/// A whole database. While the caller checks it, it goes to disk and is read back for its hash.
pub(super) struct Written {
    file: Draft,
    len: u64,
    ending: JoinHandle<Result<Vec<u8>>>,
}

impl Written {
    pub(super) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(super) fn publish(self, destination: &Path, format: Format) -> Result<()> {
        let (file, ending) = (self.file.file(), join(self.ending)?);
        file.write_all_at(&ending, self.len).and_then(|()| file.sync_all()).map_err(write_failed)?;
        check_is_free(destination, format)?;
        self.file.create().map_err(|error| {
            if error.kind() == io::ErrorKind::AlreadyExists { exists() } else { write_failed(error) }
        })
    }
}

fn check_is_free(destination: &Path, format: Format) -> Result<()> {
    let is_taken = |suffix| fs::symlink_metadata(beside(destination, suffix)).is_ok();
    if is_taken("") {
        return Err(exists());
    }
    match ["-wal", "-journal"].into_iter().find(|suffix| format == Format::Kine && is_taken(suffix)) {
        Some(suffix) => Err(Error::invalid_input(format_args!(
            "a {suffix} file of that name exists, and SQLite would lay it over the new database"
        ))),
        None => Ok(()),
    }
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
}

fn exists() -> Error {
    Error::invalid_input("a file of that name exists, and nothing is overwritten")
}

fn abandoned() -> Error {
    Error::incomplete("the new file was abandoned")
}
