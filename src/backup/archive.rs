//! Unpacking a compressed file, a tar or a zip into temporary files that have no names.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::iter;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use zip::result::ZipError;
use zip::{CompressionMethod, SUPPORTED_COMPRESSION_METHODS, ZipArchive};

use super::bundle::{Bundle, Role, Source};
use super::input::{Input, array, cut_off, damaged, read_failed, write_failed};
use super::sniff::{self, Kind, TAR_BLOCK_LEN};
use super::streams::decompress;
use crate::error::{Error, Result};

const CHUNK_LEN: u64 = 256 << 10;

/// The tar library keeps a member's long name and attributes in memory.
const MAX_TAR_HEADER_LEN: u64 = 1 << 20;

/// All of its members together may unpack to `limit` bytes.
pub(super) fn unpack(file: &File, kind: Kind, limit: u64) -> Result<Bundle> {
    let mut unpacker =
        Unpacker { bundle: Bundle::default(), others: temporary()?, parts: Vec::new(), limit, left: limit };
    match kind {
        Kind::Zip => unpacker.zip(file)?,
        Kind::Compressed(compression) => unpacker
            .stream(decompress(compression, file))
            .map_err(|error| error.context(format!("inside the {compression:?}").to_lowercase()))?,
        _ => unpacker.tar(BufReader::new(file))?,
    }
    unpacker.bundle.others.unpacked = Some((Input::new(unpacker.others)?, unpacker.parts));
    Ok(unpacker.bundle)
}

struct Unpacker {
    bundle: Bundle,
    /// The members that are no part of the database, end to end.
    others: File,
    parts: Vec<Range<u64>>,
    limit: u64,
    left: u64,
}

impl Unpacker {
    /// What a compressor gives. Its checksum is checked at its end.
    fn stream(&mut self, mut stream: impl Read) -> Result<()> {
        let head = sniff::head(&mut stream).map_err(unpacking_failed)?;
        let (kind, stream) = (sniff::kind(&head)?, Cursor::new(head).chain(stream));
        match kind {
            Kind::Tar => self.tar(stream),
            Kind::Bolt | Kind::Sqlite => self.member(b"", stream, 0).map(drop),
            _ => Err(Error::invalid_input("it is another archive; unpack it first")),
        }
    }

    fn tar(&mut self, mut stream: impl Read) -> Result<()> {
        let mut first = tar::Header::new_old();
        stream.read_exact(first.as_mut_bytes()).map_err(unpacking_failed)?;
        // GNU tar's label is a header with no size, which the library refuses.
        let first = if first.entry_type().as_byte() == b'V' { &[][..] } else { first.as_bytes() };
        let allowance = Cell::new(MAX_TAR_HEADER_LEN);
        let mut tar = tar::Archive::new(Rationed(first.chain(stream), &allowance));
        for entry in tar.entries().map_err(unpacking_failed)? {
            // The library's message may quote any bytes of a header that is out of place.
            let mut entry =
                entry.map_err(|_| damaged("a header of the tar is malformed, cut off or too long"))?;
            if entry.header().entry_type().is_pax_global_extensions() {
                continue;
            }
            let mut attributes =
                entry.pax_extensions().map_err(unpacking_failed)?.into_iter().flatten().flatten();
            if attributes.any(|attribute| attribute.key_bytes().starts_with(b"GNU.sparse.")) {
                return Err(Error::invalid_input(
                    "it has a sparse member in the pax format; unpack it yourself",
                ));
            }
            self.bundle.count()?;
            let (name, kind, len) =
                (entry.path_bytes().into_owned(), entry.header().entry_type(), entry.size());
            allowance.set(u64::MAX);
            if kind.is_symlink() || kind.is_hard_link() {
                self.bundle.add_unread(&name)?;
            }
            if len > 0 && self.member(&name, entry, len)? < len {
                return Err(cut_off("the tar ends within a member"));
            }
            allowance.set(MAX_TAR_HEADER_LEN);
        }
        // The library has read the first of the two empty blocks that end a tar, or has taken the stream's end for it.
        let Rationed(mut rest, _) = tar.into_inner();
        rest.read_exact(&mut [0; TAR_BLOCK_LEN]).map_err(unpacking_failed)?;
        let (mut chunk, mut padding) = (vec![0; CHUNK_LEN as usize], 0);
        while let len @ 1.. = rest.read(&mut chunk).map_err(unpacking_failed)? {
            padding += len as u64;
            if chunk[..len].iter().any(|&byte| byte != 0)
                || padding > self.left.saturating_add(MAX_TAR_HEADER_LEN)
            {
                return Err(Error::invalid_input("more follows the end of the tar; unpack it yourself"));
            }
        }
        Ok(())
    }

    fn zip(&mut self, file: &File) -> Result<()> {
        let mut zip = ZipArchive::new(BufReader::new(file)).map_err(|error| match error {
            ZipError::InvalidArchive(why) => damaged(format_args!("the zip is cut off or malformed ({why})")),
            error => zip_error(error),
        })?;
        (0..zip.len()).try_for_each(|_| self.bundle.count())?;
        if zip.offset() > 0 || has_more_entries(file, zip.central_directory_start(), zip.len()) {
            return Err(Error::invalid_input(
                "the zip has two entries of one name, or follows another; unpack it yourself",
            ));
        }
        for position in 0..zip.len() {
            let method = zip.by_index_raw(position).map_err(zip_error)?.compression();
            if !SUPPORTED_COMPRESSION_METHODS.contains(&method) {
                let names = [
                    (CompressionMethod::LZMA, "LZMA"),
                    (CompressionMethod::XZ, "xz"),
                    (CompressionMethod::ZSTD, "zstd"),
                ];
                let name = names
                    .into_iter()
                    .find(|&(known, _)| known == method)
                    .map_or("a rare method", |(_, name)| name);
                return Err(Error::invalid_input(format_args!(
                    "the zip is compressed with {name}; unpack it first"
                )));
            }
            let entry = zip.by_index(position).map_err(zip_error)?;
            let (name, len) = (entry.name_raw().to_vec(), entry.size());
            if entry.is_symlink() {
                self.bundle.add_unread(&name)?;
            } else if !entry.is_dir() || len > 0 {
                self.member(&name, entry, len)?;
            }
        }
        Ok(())
    }

    /// Gives the member's length. `stated_len` only lets one that is too long be refused at once.
    fn member(&mut self, name: &[u8], mut member: impl Read, stated_len: u64) -> Result<u64> {
        let head = sniff::head(&mut member).map_err(unpacking_failed)?;
        let role = Role::of(name, &head);
        self.check_room(match role {
            Role::Database(kind) => stated_len.max(sniff::stated_len(kind, &head)),
            _ => stated_len,
        })?;
        let mut member = Cursor::new(head).chain(member).take(self.left.saturating_add(1));
        let len = match role {
            Role::Database(_) | Role::SideFile => {
                let file = temporary()?;
                let (len, source) = (append(member, &file, 0)?, Source::Unpacked(Input::new(file)?));
                match role {
                    Role::Database(kind) => self.bundle.add_database(name, kind, source)?,
                    _ => self.bundle.side_files.push((name.into(), source)),
                }
                len
            }
            Role::Archive => {
                self.bundle.add_unread(name)?;
                io::copy(&mut member, &mut io::sink()).map_err(unpacking_failed)?
            }
            Role::Other => {
                let start = self.parts.last().map_or(0, |part| part.end);
                let len = append(member, &self.others, start)?;
                self.parts.push(start..start + len);
                len
            }
        };
        self.check_room(len)?;
        self.left -= len;
        Ok(len)
    }

    fn check_room(&self, len: u64) -> Result<()> {
        if len > self.left {
            return Err(Error::invalid_input(format_args!(
                "it unpacks to more than the limit of {} bytes; raise the limit, or unpack it yourself",
                self.limit
            )));
        }
        Ok(())
    }
}

/// Whether the zip's directory at `start` lists more than `count`. The zip library shows only the last entry of each name.
fn has_more_entries(file: &File, start: u64, count: usize) -> bool {
    let next = |&at: &u64| {
        let mut entry = [0; 46];
        file.read_exact_at(&mut entry, at).ok().filter(|()| entry.starts_with(b"PK\x01\x02"))?;
        // The lengths of its name, its extra field and its comment.
        Some(
            at + 46
                + [28, 30, 32].map(|at| u64::from(u16::from_le_bytes(array(&entry, at)))).iter().sum::<u64>(),
        )
    };
    iter::successors(Some(start), next).nth(count + 1).is_some()
}

/// Writes all of `source` to `out`, which has `start` bytes so far, and gives its length.
pub(super) fn append(mut source: impl Read, out: &File, start: u64) -> Result<u64> {
    let (mut chunk, mut end) = (Vec::new(), start);
    while (&mut source).take(CHUNK_LEN).read_to_end(&mut chunk).map_err(unpacking_failed)? > 0 {
        // Zeros are what packs best, and a hole takes no room.
        if chunk.iter().any(|&byte| byte != 0) {
            out.write_all_at(&chunk, end).map_err(no_room)?;
        }
        end += chunk.len() as u64;
        chunk.clear();
    }
    out.set_len(end).map_err(no_room).map(|()| end - start)
}

/// A reader that fails once it has given as many bytes as it is allowed.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(out)?;
        self.1.set(self.1.get().checked_sub(len as u64).ok_or(io::ErrorKind::FileTooLarge)?);
        Ok(len)
    }
}

/// It has mode 0600 and no name.
fn temporary() -> Result<File> {
    tempfile::tempfile().map_err(|error| write_failed(error).context("no temporary file"))
}

fn no_room(error: io::Error) -> Error {
    write_failed(error).context("cannot unpack it into the temporary directory")
}

fn unpacking_failed(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_off("the archive ends too soon"),
        io::ErrorKind::Unsupported => Error::invalid_input(format_args!("{error}; unpack it first")),
        _ if error.raw_os_error().is_some() => read_failed(error),
        _ => damaged(format_args!("the archive does not unpack ({error})")),
    }
}

fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => unpacking_failed(error),
        error => Error::invalid_input(format_args!("the zip cannot be read ({error}); extract it first")),
    }
}
