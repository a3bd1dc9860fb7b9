//! Getting the database out of a gzip or a zip.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;
use zip::result::ZipError;

use super::input::{SIDE_FILES, cut_off, damaged, write_failed};
use super::sniff::{self, Kind};
use crate::error::{Error, Result};
use crate::support::escape::quoted;

const MAX_ZIP_ENTRIES: usize = 1000;
const CHUNK_LEN: usize = 256 << 10;

/// A database that is still in its archive.
pub(super) struct Packed<'a> {
    pub(super) kind: Kind,
    head: Vec<u8>,
    rest: Box<dyn Read + 'a>,
    limit: u64,
}

/// Gives `open` the one database in `file`. It may unpack to `limit` bytes.
pub(super) fn with_database<T>(
    file: &File,
    kind: Kind,
    limit: u64,
    open: impl FnOnce(Packed<'_>) -> Result<T>,
) -> Result<T> {
    if kind == Kind::Gzip {
        let packed = Packed::new(MultiGzDecoder::new(file), limit);
        return open(packed.map_err(|error| error.context("inside the gzip"))?);
    }
    let mut zip = ZipArchive::new(BufReader::new(file)).map_err(|error| match error {
        ZipError::InvalidArchive(why) => damaged(format_args!("the zip is cut off or malformed ({why})")),
        error => zip_error(error),
    })?;
    let position = find_database(&mut zip)?;
    let entry = zip.by_index(position).map_err(zip_error)?;
    check_limit(entry.size(), limit)?;
    open(Packed::new(entry, limit)?)
}

fn find_database(zip: &mut ZipArchive<BufReader<&File>>) -> Result<usize> {
    let refuse = |why: &dyn Display| Err(Error::invalid_input(format_args!("the zip {why}")));
    if zip.len() > MAX_ZIP_ENTRIES {
        return refuse(&format_args!("has more than {MAX_ZIP_ENTRIES} entries; extract the database first"));
    }
    let mut databases = Vec::new();
    for position in 0..zip.len() {
        let mut entry = zip.by_index(position).map_err(zip_error)?;
        let head = sniff::head(&mut entry).map_err(unpacking_failed)?;
        if SIDE_FILES.iter().any(|suffix| entry.name_raw().ends_with(suffix.as_bytes())) && !head.is_empty() {
            let log = quoted(entry.name_raw());
            return refuse(&format_args!("holds {log}, which has the latest writes; extract it all first"));
        }
        if matches!(sniff::kind(&head), Ok(Kind::Bolt | Kind::Sqlite)) {
            databases.push(position);
        }
    }
    match databases[..] {
        [position] => Ok(position),
        [] => refuse(&"holds no database of etcd or kine"),
        _ => refuse(&format_args!("holds {} databases; extract the one that you mean", databases.len())),
    }
}

impl<'a> Packed<'a> {
    fn new(mut reader: impl Read + 'a, limit: u64) -> Result<Self> {
        let head = sniff::head(&mut reader).map_err(unpacking_failed)?;
        let kind = sniff::kind(&head)?;
        if !matches!(kind, Kind::Bolt | Kind::Sqlite) {
            return Err(Error::invalid_input("it is another archive; unpack it first"));
        }
        check_limit(sniff::stated_len(kind, &head), limit)?;
        Ok(Self { kind, head, rest: Box::new(reader), limit })
    }

    /// Fills `out`, which is empty. The archive's checksum is checked at its end.
    pub(super) fn unpack(mut self, out: &File) -> Result<()> {
        let no_room = |error| write_failed(error).context("cannot unpack it into the temporary directory");
        let (mut chunk, mut len) = (self.head, 0);
        while !chunk.is_empty() {
            check_limit(len + chunk.len() as u64, self.limit)?;
            // Zeros are what packs best, and a hole takes no room.
            if chunk.iter().any(|&byte| byte != 0) {
                out.write_all_at(&chunk, len).map_err(no_room)?;
            }
            len += chunk.len() as u64;
            chunk.clear();
            (&mut self.rest).take(CHUNK_LEN as u64).read_to_end(&mut chunk).map_err(unpacking_failed)?;
        }
        out.set_len(len).map_err(no_room)
    }
}

fn check_limit(len: u64, limit: u64) -> Result<()> {
    if len > limit {
        return Err(Error::invalid_input(format_args!(
            "it unpacks to more than the limit of {limit} bytes; raise the limit, or unpack it yourself"
        )));
    }
    Ok(())
}

fn unpacking_failed(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_off("the archive ends too soon"),
        _ => damaged(format_args!("the archive does not unpack ({error})")),
    }
}

fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => unpacking_failed(error),
        error => Error::invalid_input(format_args!("the zip cannot be read ({error}); extract it first")),
    }
}
