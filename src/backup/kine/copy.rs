//! Writing a database that has only kine's live rows, without their previous values.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use rusqlite::{Connection, OpenFlags, Statement};

use super::free_space;
use super::sqlite::SqlResult;
use crate::backup::database::NewValues;
use crate::backup::input::{Input, write_failed};
use crate::error::Error;
use crate::support::draft::Draft;
use crate::support::escape::quoted;
use crate::support::sync::locked;

const NUMBERS: &str = "created, deleted, create_revision, prev_revision, lease";

/// What a row keeps: those numbers, its name, and whether that is text.
type Kept = (Option<i64>, Option<i64>, Option<i64>, Option<i64>, Option<i64>, Option<Vec<u8>>, bool);

pub(super) fn write(
    source: &Mutex<Connection>,
    latest: i64,
    values: &mut NewValues,
    draft: &Draft,
) -> SqlResult<()> {
    // The lock is not held for long, because the values come from a thread that reads the source too.
    let source = || locked(source.lock());
    let out = Connection::open_with_flags(draft.path(), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // The caller syncs the file, and removes it if anything fails.
    out.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
    copy_schema(&source(), &out)?;

    // A name is passed as bytes, since it need not be UTF-8.
    let sql = format!(
        "INSERT INTO kine ({NUMBERS}, name, id, value) VALUES (?1, ?2, ?3, ?4, ?5, iif(?7, CAST(?6 AS TEXT), ?6), ?8, ?9)"
    );
    let (mut insert, mut last_copied) = (out.prepare(&sql)?, 0);
    for next in values {
        let (entry, value) = next?;
        copy_row(&source(), entry.revision, &value, &mut insert)?;
        last_copied = entry.revision;
    }
    // kine takes its revision from the last row, so that one stays even if it is a deletion.
    if last_copied < latest {
        copy_row(&source(), latest, b"", &mut insert)?;
    }
    if out.execute("UPDATE kine SET prev_revision = ? WHERE name = 'compact_rev_key'", [latest])? == 0 {
        let why = "it has no row compact_rev_key, so kine could not be told that history is gone";
        return Err(Error::invalid_input(why).into());
    }
    out.execute_batch("COMMIT")?;
    drop(insert);
    erase_free_space(&out, draft.file())?;
    Ok(out.close().map_err(|(_, error)| error)?)
}

/// SQLite leaves copies of cells behind when it splits a page. They are harmless, but an audit could not know that.
fn erase_free_space(connection: &Connection, file: &File) -> SqlResult<()> {
    let input = Input::new(file.try_clone().map_err(write_failed)?)?;
    free_space::for_each(connection, &input, |part| {
        file.write_all_at(&vec![0; (part.end - part.start) as usize], part.start).map_err(write_failed)
    })
}

/// Copies the table and its indexes as this kine made them. SQLite's and Litestream's own tables are
/// made again by their owners.
fn copy_schema(source: &Connection, out: &Connection) -> SqlResult<()> {
    let mut statement = source.prepare(
        "SELECT name, tbl_name = 'kine' AND type IN ('table', 'index'), sql FROM sqlite_schema
         WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_litestream_*'
         ORDER BY type = 'table' DESC",
    )?;
    let mut objects = statement.query([])?;
    while let Some(object) = objects.next()? {
        if !object.get::<_, bool>(1)? {
            let name: String = object.get(0)?;
            let why = format!("it holds {}, which is not kine's and would be lost", quoted(&name));
            return Err(Error::invalid_input(why).into());
        }
        out.execute(&object.get::<_, String>(2)?, [])?;
    }
    Ok(())
}

fn copy_row(source: &Connection, id: i64, value: &[u8], insert: &mut Statement<'_>) -> SqlResult<()> {
    let sql = format!("SELECT {NUMBERS}, CAST(name AS BLOB), typeof(name) = 'text' FROM kine WHERE id = ?");
    source.prepare_cached(&sql)?.query_row([id], |row| {
        let (created, deleted, create_revision, prev_revision, lease, name, is_text): Kept =
            row.try_into()?;
        insert.execute((created, deleted, create_revision, prev_revision, lease, name, is_text, id, value))
    })?;
    Ok(())
}
