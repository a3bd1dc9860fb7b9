//! Opening a file with SQLite so that nothing is written, and checking that it is kine's.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::NamedTempFile;

use crate::backup::input::{Input, damaged, write_failed};
use crate::error::{Error, ErrorKind, Result};
use crate::support::escape::Escaped;

const COLUMNS: &str = "id name created deleted create_revision prev_revision lease value old_value";

/// Where the file's header says, in two bytes, whether there may be a log.
const JOURNAL_MODE_AT: u64 = 18;
const WITHOUT_LOG: [u8; 2] = [1, 1];

/// As `immutable`, SQLite takes no lock and does not look for a `-wal` or a `-shm`.
pub(super) fn connect(path: &Path) -> Result<Connection> {
    Ok(connect_with(path, "immutable=1")?)
}

/// Connects to what `fill` writes to a temporary file.
///
/// SQLite needs a name to open the file by, so it has one only until then, while it is still empty.
pub(super) fn connect_to_copy(fill: impl FnOnce(&File) -> Result<()>) -> Result<(Connection, Input)> {
    let named = NamedTempFile::new().map_err(|error| write_failed(error).context("no temporary file"))?;
    // As `immutable`, it would stay empty for SQLite.
    let (connection, file) = (connect_with(named.path(), "nolock=1")?, named.into_file());
    fill(&file)?;
    file.write_all_at(&WITHOUT_LOG, JOURNAL_MODE_AT).map_err(write_failed)?;
    // This spares each query a look for changes.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE").map_err(sql_failed)?;
    Ok((connection, Input::new(file)?))
}

fn connect_with(path: &Path, parameter: &str) -> SqlResult<Connection> {
    let uri = format!("file:{}?{parameter}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
    let connection =
        Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    Ok(connection)
}

/// Checks the table's shape, then every page, and each index against the table, since kine reads through its indexes.
pub(super) fn check(connection: &Connection) -> Result<()> {
    let text = |sql| connection.query_row(sql, [], |row| row.get::<_, Option<String>>(0)).map_err(sql_failed);
    // A view, a virtual table or a computed column could run for ever.
    let columns = text(
        "SELECT group_concat(c.name, ' ') FROM sqlite_schema AS t, pragma_table_xinfo(t.name) AS c
         WHERE t.name = 'kine' AND t.type = 'table' AND t.rootpage > 0 AND c.hidden = 0",
    )?;
    if columns.as_deref() != Some(COLUMNS) {
        return Err(Error::invalid_input("it is an SQLite database without kine's table"));
    }
    connection.execute_batch("PRAGMA ignore_check_constraints = ON").map_err(sql_failed)?;
    match text("PRAGMA integrity_check(1)")?.unwrap_or_default().as_str() {
        "ok" => Ok(()),
        verdict => Err(damaged(Escaped(verdict.lines().last().unwrap_or_default().as_bytes()))),
    }
}

pub(super) fn sql_failed(error: rusqlite::Error) -> Error {
    // SQLite quotes names from the file.
    let message = error.to_string();
    let message = Escaped(message.as_bytes());
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => {
            Error::new(ErrorKind::Unavailable, format_args!("SQLite failed: {message}"))
        }
        _ => damaged(message),
    }
}

impl From<rusqlite::Error> for SqlError {
    fn from(error: rusqlite::Error) -> Self {
        Self(sql_failed(error))
    }
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

/// Lets `?` take SQLite's errors, without naming them in the public API.
pub(super) struct SqlError(Error);

impl From<SqlError> for Error {
    fn from(SqlError(error): SqlError) -> Self {
        error
    }
}

pub(super) type SqlResult<T> = Result<T, SqlError>;
