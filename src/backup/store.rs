//! A backup as a store.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, iter};

use bytes::Bytes;

use super::bundle::Others;
use super::database::{Database, Format};
use super::index::{Entry, Slot};
use super::open;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::{Page, Record, Store, StoreId, Swap};
use crate::support::escape::{quoted, quoted_path};

/// A page ends once it has this many bytes of values.
const MAX_PAGE_LEN: usize = 1 << 20;
const MAX_PAGE_KEYS: usize = 1000;

/// Twice the largest database that etcd advises.
const MAX_UNPACKED_LEN: u64 = 16 << 30;

/// A backup as a read-only [`Store`] of the keys that were live in it.
///
/// Only the keys are kept in memory, and some short values during a scan. No [`Plan`](crate::rotation::Plan) accepts a proof that was made
/// on it. It shows the state that the file had when it was opened. Once that can no longer be read, reads
/// fail as [`Incomplete`](ErrorKind::Incomplete).
pub struct Backup {
    pub(super) database: Arc<dyn Database>,
    pub(super) others: Others,
    modified: Option<SystemTime>,
}

/// One write or deletion of a key. [`Backup::revisions`] lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyRevision {
    /// The store's revision at which it happened.
    pub revision: i64,
    /// Whether the key was deleted then, and not written.
    pub is_deletion: bool,
}

impl Backup {
    /// Opens etcd's snapshot or database, or kine's database with the `-wal` file beside it. It may be in
    /// gzip, zstd, bzip2 or zlib. It may also be the one database in a folder, a zip, or a tar that is plain or so compressed.
    /// The kind is told from the content.
    ///
    /// The whole structure is checked, and a snapshot's hash too. Nothing is written to the file or
    /// beside it. An archive, or kine's file if it has a log, is copied to files in
    /// [`temp_dir`](std::env::temp_dir) that have mode 0600 and no names.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a file that is missing, damaged, cut off, of another
    /// kind or past a limit. [`Unavailable`](ErrorKind::Unavailable) if a disk fails or fills.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_limit(path, MAX_UNPACKED_LEN)
    }

    /// Like [`open`](Self::open), but an archive may unpack to `max_unpacked_len` bytes in place of 16 GiB.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_with_limit(path: impl AsRef<Path>, max_unpacked_len: u64) -> Result<Self> {
        let path = path.as_ref();
        let (database, others, file) = open::backup(path, max_unpacked_len)
            .map_err(|error| error.context(format_args!("cannot open {}", quoted_path(path))))?;
        Ok(Self { database, others, modified: file.metadata().and_then(|file| file.modified()).ok() })
    }

    /// The kind of database.
    pub fn format(&self) -> Format {
        self.database.format()
    }

    /// The revision that a server would have after restoring it.
    pub fn revision(&self) -> i64 {
        self.database.revision()
    }

    /// When the database's file, or its archive, was last changed. A backup holds no date of its own.
    pub fn modified(&self) -> Option<SystemTime> {
        self.modified
    }

    /// The live keys that start with `prefix`, in order. Escape them before you print them.
    pub fn keys(&self, prefix: &[u8]) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.keys_that(prefix, false)
    }

    /// The deleted keys that start with `prefix` and whose last value is still in history, in order.
    pub fn deleted_keys(&self, prefix: &[u8]) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.keys_that(prefix, true)
    }

    /// The record of a live key. [`Scan::decrypt`](crate::rotation::Scan::decrypt) opens it.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or has changed.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Record>> {
        self.get_if(key.as_ref(), false)
    }

    /// The last record of one of the [`deleted_keys`](Self::deleted_keys).
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or has changed.
    pub fn get_deleted(&self, key: impl AsRef<[u8]>) -> Result<Option<Record>> {
        self.get_if(key.as_ref(), true)
    }

    /// Each write and deletion of `key` that has not been compacted away, oldest first. It reads the whole file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or has changed.
    pub fn revisions(&self, key: impl AsRef<[u8]>) -> Result<Vec<KeyRevision>> {
        let changes = self.database.changes(key.as_ref())?.into_iter();
        let revisions = changes
            .map(|change| KeyRevision { revision: change.entry.revision, is_deletion: change.is_deletion });
        self.database.check_unchanged().map(|()| revisions.collect())
    }

    /// The record that `key` had when the store was at `revision`, or `None` if there was no such key then.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if the backup has no such revision, or if what the key held then
    /// has been compacted away or deleted by hand. Or if the file cannot be read, or has changed.
    pub fn get_at(&self, key: impl AsRef<[u8]>, revision: i64) -> Result<Option<Record>> {
        let (key, latest, compacted) = (key.as_ref(), self.revision(), self.database.compacted_revision()?);
        if !(1..=latest).contains(&revision) {
            return Err(Error::invalid_input(format_args!("the backup's revisions go from 1 to {latest}")));
        }
        let changes = self.database.changes(key)?;
        let (until, after) =
            changes.split_at(changes.partition_point(|change| change.entry.revision <= revision));
        if until.is_empty() && revision < compacted {
            return Err(Error::invalid_input(format_args!(
                "history before revision {compacted} has been compacted away"
            )));
        }
        if !self.database.is_history_whole(revision, until.last(), after.first())? {
            return Err(Error::invalid_input(format_args!(
                "rows have been deleted from the file, so what the key held at revision {revision} cannot be known"
            )));
        }
        let write = until.last().filter(|change| !change.is_deletion);
        let record =
            write.map(|write| self.database.read(Bytes::copy_from_slice(key), &write.entry)).transpose()?;
        self.database.check_unchanged().map(|()| record)
    }

    /// What a scan of this backup cannot see or vouch for, each in words. A census and a verification have them as warnings.
    pub fn caveats(&self) -> Vec<String> {
        let is_unread = |key: &&[u8]| !key.starts_with(b"/") && !is_kines_own(key);
        let unread = || self.database.index().live_keys().filter(is_unread);
        let keys = unread().min().map(|first| {
            format!(
                "live keys that do not start with / were not read: {}, such as {}",
                unread().count(),
                quoted(first)
            )
        });
        let files = self.others.len() + self.others.unread.len();
        let files = (files > 0).then(|| format!("other files beside the database were not read: {files}"));
        [self.caveat(), keys, files].into_iter().flatten().collect()
    }

    /// What is to be said of the file itself, whatever job reads it.
    pub(super) fn caveat(&self) -> Option<String> {
        Some(String::from(match self.format() {
            Format::EtcdSnapshot => return None,
            Format::EtcdDatabase => {
                "the file has no hash, so etcdutl restores it only with --skip-hash-check; its pages and revisions fit \
                 together, but a changed byte in a key, an unauthenticated value, a lease, a user or a member would not \
                 show, and if it is a member's own file, the latest writes may be only in that member's log"
            }
            Format::Kine => {
                "kine's file has no hash; its pages, rows and indexes fit together, but a changed byte in an \
                 unauthenticated value would not show, and nor would a -wal file that was left behind"
            }
        }))
    }

    /// The live keys in the order of the file, which is that of their revisions.
    pub(super) fn pages_by_revision(&self) -> impl Iterator<Item = Result<Vec<(Entry, Record)>>> {
        let (slots, mut done) = (self.database.index().by_revision(), 0);
        iter::from_fn(move || {
            let page = slots[done..].chunks(MAX_PAGE_KEYS).next()?.iter().copied();
            let read_ahead = self.database.read_ahead(&mut page.clone());
            let records = read_ahead.and_then(|()| self.read_page(page.clone(), MAX_PAGE_KEYS));
            done += records.as_ref().map_or(page.len(), Vec::len);
            Some(records.map(|records| page.map(|slot| slot.entry).zip(records).collect()))
        })
    }

    /// Reads from the front of `slots` until it has `limit` records, or enough bytes.
    fn read_page<'a>(&self, slots: impl Iterator<Item = &'a Slot>, limit: usize) -> Result<Vec<Record>> {
        let (index, mut records, mut len) = (self.database.index(), Vec::new(), 0);
        for slot in slots.take(limit) {
            let record = self.database.read(index.shared_key(slot), &slot.entry)?;
            len += record.key.len() + record.value.len();
            records.push(record);
            if len >= MAX_PAGE_LEN {
                break;
            }
        }
        self.database.check_unchanged()?;
        Ok(records)
    }

    fn keys_that(&self, prefix: &[u8], are_deleted: bool) -> impl Iterator<Item = &[u8]> + use<'_> {
        let index = self.database.index();
        let slots = index.under(prefix, None);
        slots.filter(move |slot| slot.is_deleted == are_deleted).map(|slot| index.key(slot))
    }

    fn get_if(&self, key: &[u8], is_deleted: bool) -> Result<Option<Record>> {
        let slot = self.database.index().get(key).filter(|slot| slot.is_deleted == is_deleted);
        Ok(self.read_page(slot.into_iter(), 1)?.pop())
    }
}

impl Store for Backup {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        let slots = self.database.index().under(prefix.as_bytes(), after);
        let mut live = slots.filter(|slot| !slot.is_deleted);
        let remaining = after.is_none().then(|| live.clone().count() as u64);
        // A second page shows that this is a scan.
        if after.is_some() {
            self.database.read_ahead(&mut live.clone())?;
        }
        let (records, more) = (self.read_page(&mut live, limit)?, live.next().is_some());
        if after.is_none() || !more {
            self.database.stop_reading_ahead();
        }
        Ok(Page { remaining, ..Page::new(records, more, self.revision()) })
    }

    async fn swap(&self, _: &Record, _: Bytes) -> Result<Swap> {
        Err(read_only())
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId { is_backup: true, caveats: self.caveats(), ..StoreId::default() })
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Err(read_only())
    }
}

fn read_only() -> Error {
    Error::new(ErrorKind::Rejected, "a backup is read-only; re-encrypt it into a new file")
}

/// kine's rows for its bookkeeping, and for revisions that it has skipped.
pub(super) fn is_kines_own(key: &[u8]) -> bool {
    key.starts_with(b"compact_rev_key") || key.starts_with(b"gap-")
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backup")
            .field("format", &self.format())
            .field("revision", &self.revision())
            .finish_non_exhaustive()
    }
}
