//! kine's SQLite file. It has a row for each write, whose `id` is the revision.

mod copy;
mod free_space;
mod sqlite;
mod wal;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Row};

use self::free_space::FILE_HEADER_LEN;
use self::sqlite::{SqlResult, sql_failed};
use self::wal::Wal;
use super::archive::append;
use super::database::{Change, Content, Database, Format, LiveWrites, NewValues, Place};
use super::index::{Entry, Index, IndexBuilder};
use super::input::{Input, changed, cut_off, damaged, has_beside, read_failed, side_file, with_advice};
use super::sniff::{self, Kind};
use crate::error::{Error, Result};
use crate::rotation::Record;
use crate::support::draft::{Draft, beside};
use crate::support::sync::locked;
use crate::value::MAX_VALUE_LEN;

pub(super) struct KineFile {
    connection: Mutex<Connection>,
    /// The file that the connection reads.
    input: Input,
    source: Source,
    index: Index,
    revision: i64,
}

/// What the file that the connection reads is.
enum Source {
    /// The database's own file at this path, which had no log.
    File(PathBuf),
    /// A copy of this database, with this log laid over it.
    WithLog(Input, Wal),
    Unpacked,
}

impl KineFile {
    pub(super) fn open(input: Input, path: &Path) -> Result<Self> {
        let path = fs::canonicalize(path).map_err(read_failed)?;
        match side_file(&path).as_deref() {
            None => return Self::new(sqlite::connect(&path)?, input, Source::File(path)),
            Some("-wal") => {}
            Some("-journal") => {
                return Err(Error::invalid_input(
                    "the -journal file beside it shows an unfinished write; open a copy of both with sqlite3 first",
                ));
            }
            Some(suffix) => {
                return Err(Error::invalid_input(format_args!(
                    "a {suffix} file beside it may hold its latest writes; unpack that too"
                )));
            }
        }
        Self::with_log(input, Input::open(&beside(&path, "-wal")))
    }

    pub(super) fn with_log(input: Input, log: Result<Input>) -> Result<Self> {
        let page_size = sniff::sqlite_page_size(&input.read(0, FILE_HEADER_LEN)?);
        let wal =
            log.and_then(|log| Wal::read(log, page_size)).map_err(|error| error.context("its -wal file"))?;
        let (connection, copy) = sqlite::connect_to_copy(|copy| wal.apply(&input, copy))?;
        Self::new(connection, copy, Source::WithLog(input, wal))
    }

    /// SQLite cannot open a file that has no name, so it gets a copy.
    pub(super) fn unpacked(input: &Input) -> Result<Self> {
        let (connection, copy) = sqlite::connect_to_copy(|copy| append(&input.file, copy, 0).map(drop))?;
        Self::new(connection, copy, Source::Unpacked)
    }

    fn new(connection: Connection, input: Input, source: Source) -> Result<Self> {
        let needed = sniff::stated_len(Kind::Sqlite, &input.read(0, FILE_HEADER_LEN)?);
        if input.len < needed {
            return Err(cut_off(format_args!("it has {} bytes, and its pages take {needed}", input.len)));
        }
        let read = sqlite::check(&connection).and_then(|()| Ok(read_index(&connection)?));
        input.check_unchanged()?;
        let (index, revision) =
            read.map_err(|error| with_advice(error, "`.recover` in sqlite3 may salvage a part of a copy"))?;
        Ok(Self { connection: Mutex::new(connection), input, source, index, revision })
    }

    /// The connection is not locked while a row is visited, since the visitor may read the backup too.
    fn visit_rows(&self, visit: &mut dyn FnMut(Content<'_>) -> Result<()>) -> SqlResult<()> {
        let (live, mut last) = (LiveWrites::new(&self.index), 0);
        while let Some((id, [key, value, old_value])) = self.row_after(last)? {
            let place = live.place_of(&entry(id));
            for (place, value) in [(place, &value), (Place::OldValue, &old_value)] {
                if !value.is_empty() || matches!(place, Place::Live) {
                    visit(Content::Value { place, key: &key, value })?;
                }
            }
            last = id;
        }
        let connection = locked(self.connection.lock());
        free_space::for_each(&connection, &self.input, |part| visit(Content::FreeSpace(&self.input, part)))
    }

    /// The next row's ID, with its key, its value and its old value.
    fn row_after(&self, id: i64) -> SqlResult<Option<(i64, [Vec<u8>; 3])>> {
        let connection = locked(self.connection.lock());
        let mut statement = connection
            .prepare_cached("SELECT id, name, value, old_value FROM kine WHERE id > ? ORDER BY id LIMIT 1")?;
        let copy = |row: &Row<'_>| {
            Ok((row.get(0)?, [bytes(row, 1)?, bytes(row, 2)?, bytes(row, 3)?].map(Vec::from)))
        };
        Ok(statement.query_row([id], copy).optional()?)
    }
}

fn read_index(connection: &Connection) -> SqlResult<(Index, i64)> {
    let mut statement = connection.prepare(
        "SELECT id, name, ifnull(deleted, 0), max(ifnull(length(value), 0), ifnull(length(old_value), 0)),
            ifnull(created, 0) IN (0, 1) AND typeof(ifnull(create_revision, 0)) = 'integer' AND typeof(ifnull(lease, 0)) = 'integer'
         FROM kine ORDER BY id",
    )?;
    let (mut rows, mut index, mut latest) = (statement.query([])?, IndexBuilder::default(), 0);
    while let Some(row) = rows.next()? {
        let (id, key, is_deleted, len): (i64, _, bool, u32) =
            (row.get(0)?, bytes(row, 1)?, row.get(2)?, row.get(3)?);
        if id <= latest {
            return Err(damaged(format_args!("its row {id} is out of order")).into());
        }
        // No index has these columns, and kine fails every list that meets such a row.
        if !row.get::<_, bool>(4)? {
            return Err(damaged(format_args!(
                "its row {id} has something other than a number in place of one"
            ))
            .into());
        }
        if len as usize > MAX_VALUE_LEN {
            let limit = MAX_VALUE_LEN >> 20;
            return Err(Error::invalid_input(format_args!("a value is over the limit of {limit} MiB")).into());
        }
        latest = id;
        if !is_deleted {
            index.put(key, entry(id));
            continue;
        }
        let was_live = index.delete(key);
        // The write was compacted away, but its value is still in the row of its deletion.
        if !was_live && len > 0 {
            index.put(key, entry(id));
            index.delete(key);
        }
    }
    Ok((index.finish(), latest))
}

fn entry(id: i64) -> Entry {
    Entry { revision: id, ..Entry::default() }
}

fn bytes<'r>(row: &'r Row<'_>, column: usize) -> rusqlite::Result<&'r [u8]> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or_default())
}

impl Database for KineFile {
    fn format(&self) -> Format {
        Format::Kine
    }

    fn revision(&self) -> i64 {
        self.revision
    }

    fn compacted_revision(&self) -> Result<i64> {
        let sql = "SELECT ifnull(max(prev_revision), 0) FROM kine WHERE name = 'compact_rev_key'";
        locked(self.connection.lock()).query_row(sql, [], |row| row.get(0)).map_err(sql_failed)
    }

    fn changes(&self, key: &[u8]) -> Result<Vec<Change>> {
        let connection = locked(self.connection.lock());
        let sql = "SELECT id, ifnull(deleted, 0) FROM kine WHERE CAST(name AS BLOB) = ? ORDER BY id";
        let change = |row: &Row<'_>| Ok(Change { entry: entry(row.get(0)?), is_deletion: row.get(1)? });
        connection
            .prepare(sql)
            .and_then(|mut query| query.query_map([key], change)?.collect())
            .map_err(sql_failed)
    }

    /// People delete old rows by hand, and leave `compact_rev_key` as it was. But the IDs have no gaps of their own, and
    /// each row names the one before it.
    fn is_history_whole(&self, revision: i64, last: Option<&Change>, next: Option<&Change>) -> Result<bool> {
        let (compacted, connection) = (self.compacted_revision()?, locked(self.connection.lock()));
        let ask =
            |sql, numbers: [i64; 2]| connection.query_row(sql, numbers, |row| row.get(0)).map_err(sql_failed);
        let has_rows = |after, up_to| {
            ask("SELECT count(*) >= ?2 - ?1 FROM kine WHERE id > ?1 AND id <= ?2", [after, up_to])
        };
        match [last, next].map(|change| change.map(|change| change.entry.revision)) {
            [Some(_), None] => Ok(true),
            [Some(last), Some(next)] => Ok(has_rows(last, revision)?
                || ask("SELECT prev_revision IS ?2 FROM kine WHERE id = ?1", [next, last])?),
            [None, Some(next)] => {
                Ok(has_rows(compacted, next)?
                    && ask("SELECT created IS ?2 FROM kine WHERE id = ?1", [next, 1])?)
            }
            [None, None] => Ok(revision == self.revision || has_rows(compacted, self.revision)?),
        }
    }

    fn index(&self) -> &Index {
        &self.index
    }

    fn read(&self, key: Bytes, entry: &Entry) -> Result<Record> {
        let (connection, id) = (locked(self.connection.lock()), entry.revision);
        // The row of a deletion has the last value in one column or the other.
        let sql = "SELECT iif(deleted AND NOT ifnull(length(value), 0), old_value, value), ifnull(lease, 0),
                iif(created, id, ifnull(create_revision, 0))
             FROM kine WHERE id = ?";
        let record = |row: &Row<'_>| {
            let record = Record::new(key, Bytes::copy_from_slice(bytes(row, 0)?), id);
            Ok(Record { lease: row.get(1)?, create_revision: row.get(2)?, ..record })
        };
        connection.prepare_cached(sql).and_then(|mut query| query.query_row([id], record)).map_err(sql_failed)
    }

    fn check_unchanged(&self) -> Result<()> {
        self.input.check_unchanged()
    }

    fn check_is_latest(&self) -> Result<()> {
        match &self.source {
            Source::File(path) if has_beside(path, "-wal") => Err(changed()),
            Source::WithLog(database, wal) => database.check_unchanged().and(wal.input.check_unchanged()),
            _ => self.check_unchanged(),
        }
    }

    fn contents(&self, visit: &mut dyn FnMut(Content<'_>) -> Result<()>) -> Result<()> {
        self.visit_rows(visit)?;
        let Source::WithLog(database, wal) = &self.source else {
            return Ok(());
        };
        wal.outdated_pages(database).try_for_each(|part| visit(Content::FreeSpace(database, part)))?;
        wal.outdated_frames().try_for_each(|part| visit(Content::FreeSpace(&wal.input, part)))?;
        self.check_is_latest()
    }

    fn write_copy(&self, values: &mut NewValues, out: &Draft) -> Result<()> {
        Ok(copy::write(&self.connection, self.revision, values, out)?)
    }
}
