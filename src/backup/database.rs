//! What etcd's file and kine's have in common.

use std::fmt;
use std::fs::File;
use std::ops::Range;

use bytes::Bytes;

use super::index::{Entry, Index, Slot};
use super::input::Input;
use crate::error::Result;
use crate::rotation::Record;
use crate::support::draft::Draft;

/// The kind of database that a [`Backup`](super::Backup) is, once it is unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// What `etcdctl snapshot save` writes. Its hash has been checked.
    EtcdSnapshot,
    /// A member's `member/snap/db`, which may lack its latest writes, or a snapshot that has lost its hash.
    EtcdDatabase,
    /// kine's SQLite file.
    Kine,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EtcdSnapshot => "etcd snapshot",
            Self::EtcdDatabase => "etcd database",
            Self::Kine => "kine database",
        })
    }
}

/// A database whose structure has been checked from end to end.
pub(super) trait Database: Send + Sync {
    fn format(&self) -> Format;

    fn revision(&self) -> i64;

    /// History before this revision is gone.
    fn compacted_revision(&self) -> Result<i64>;

    /// Each write and deletion of `key` that the file has, oldest first.
    fn changes(&self, key: &[u8]) -> Result<Vec<Change>>;

    /// Whether the key whose changes next to `revision` are `last` and `next` is sure to have had no other that counts then.
    /// A compaction drops a key's changes from the oldest on, so none is missing after one that is there.
    fn is_history_whole(
        &self,
        _revision: i64,
        _last: Option<&Change>,
        _next: Option<&Change>,
    ) -> Result<bool> {
        Ok(true)
    }

    fn index(&self) -> &Index;

    /// Says that these are about to be read, in this order.
    fn read_ahead(&self, _upcoming: &mut dyn Iterator<Item = &Slot>) -> Result<()> {
        Ok(())
    }

    /// Frees what was read ahead.
    fn stop_reading_ahead(&self) {}

    /// The value that the index has for `key`.
    fn read(&self, key: Bytes, entry: &Entry) -> Result<Record>;

    /// Fails unless all that has been read is of one state of the database.
    fn check_unchanged(&self) -> Result<()>;

    /// Fails too if a server has written a later state beside that one.
    fn check_is_latest(&self) -> Result<()> {
        self.check_unchanged()
    }

    /// Shows `visit` all that the file holds.
    fn contents(&self, visit: &mut dyn FnMut(Content<'_>) -> Result<()>) -> Result<()>;

    /// Writes a database of the same kind that has `values` and no history.
    fn write_copy(&self, values: &mut NewValues, out: &Draft) -> Result<()>;

    /// What has to follow the first `len` bytes of such a copy, which are its database.
    fn ending(&self, _copy: &File, _len: u64) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

pub(super) struct Change {
    pub(super) entry: Entry,
    pub(super) is_deletion: bool,
}

/// The value of each live key, in the order of their revisions.
pub(super) type NewValues = dyn Iterator<Item = Result<(Entry, Bytes)>>;

pub(super) enum Content<'a> {
    Value {
        place: Place,
        key: &'a [u8],
        value: &'a [u8],
    },
    /// Bytes that the database does not use.
    FreeSpace(&'a Input, Range<u64>),
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    Live,
    History,
    #[cfg_attr(not(feature = "backup-kine"), expect(dead_code, reason = "only kine has the column"))]
    OldValue,
}

/// The writes whose values are live, in order.
pub(super) struct LiveWrites(Vec<(i64, u32)>);

impl LiveWrites {
    pub(super) fn new(index: &Index) -> Self {
        let mut writes: Vec<_> = index.live().map(|slot| slot.entry.order()).collect();
        writes.sort_unstable();
        Self(writes)
    }

    pub(super) fn place_of(&self, entry: &Entry) -> Place {
        if self.0.binary_search(&entry.order()).is_ok() { Place::Live } else { Place::History }
    }
}
