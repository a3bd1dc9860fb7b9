//! SQLite's write-ahead log, the `-wal` file, which may hold all of kine's latest writes.
//!
//! SQLite cannot read a log without writing beside it, and ends at a damaged frame in silence. So
//! the log is read here, and laid over a private copy of the database. All numbers are big-endian.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::backup::input::{Input, array, cut_off, damaged, write_failed};
use crate::backup::sniff::page_sizes;
use crate::error::{Error, Result};

const HEADER_LEN: u64 = 32;
const FRAME_HEADER_LEN: usize = 24;
const COPY_LEN: usize = 1 << 20;

/// Its lowest bit is set if checksums read their input as big-endian.
const MAGIC: u32 = 0x377f_0682;

pub(super) struct Wal {
    pub(super) input: Input,
    page_size: u64,
    /// For each page, counted from 0, the offset of its latest committed copy.
    pages: BTreeMap<u64, u64>,
    /// The length of the database after the latest commit.
    database_len: Option<u64>,
}

impl Wal {
    pub(super) fn read(input: Input, page_size: u64) -> Result<Self> {
        let header = input.read(0, HEADER_LEN as usize)?;
        let magic = number(&header, 0);
        let mut checksum = Checksum { sums: [0, 0], is_big_endian: magic & 1 == 1 };
        checksum.add(&header[..24]);
        if magic & !1 != MAGIC || !checksum.is(&header[24..]) {
            return Err(damaged("its header is torn"));
        }
        if u64::from(number(&header, 8)) != page_size || !page_sizes().any(|size| size as u64 == page_size) {
            return Err(damaged("its page size is not that of the database"));
        }
        let mut wal = Self { input, page_size, pages: BTreeMap::new(), database_len: None };
        wal.read_frames(&header[16..24], checksum)?;
        Ok(wal)
    }

    /// A frame has a page's number, the count of all pages if it ends a transaction, the log's salt,
    /// a checksum of the log so far, and the page.
    fn read_frames(&mut self, salt: &[u8], mut checksum: Checksum) -> Result<()> {
        let mut frame = vec![0; FRAME_HEADER_LEN + self.page_size as usize];
        let (mut uncommitted, mut has_ended) = (Vec::new(), false);
        for at in self.frames() {
            self.input.fill(at, &mut frame)?;
            let (page, all_pages) = (u64::from(number(&frame, 0)), u64::from(number(&frame, 4)));
            // Frames with another salt are left from an earlier use of the file.
            let is_current = frame[8..16] == *salt;
            if has_ended && is_current && all_pages > 0 {
                return Err(damaged("a frame is torn, and later writes follow it"));
            }
            checksum.add(&frame[..8]);
            checksum.add(&frame[FRAME_HEADER_LEN..]);
            has_ended |= !is_current || page == 0 || !checksum.is(&frame[16..]);
            if !has_ended {
                uncommitted.push((page - 1, at + FRAME_HEADER_LEN as u64));
                if all_pages > 0 {
                    self.pages.extend(uncommitted.drain(..));
                    self.database_len = Some(all_pages * self.page_size);
                }
            }
        }
        // A writer that is killed may have written a frame's header and not its page.
        let rest = (self.input.len - HEADER_LEN) % frame.len() as u64;
        if !has_ended && rest != 0 && rest != FRAME_HEADER_LEN as u64 {
            return Err(cut_off("it ends within a frame"));
        }
        let len = self.database_len.unwrap_or(0);
        self.pages.retain(|page, _| page * self.page_size < len);
        Ok(())
    }

    /// Makes `out` what `database` would be after a checkpoint.
    pub(super) fn apply(&self, database: &Input, out: &File) -> Result<()> {
        let len = self.database_len.unwrap_or(database.len);
        let first_missing = database.len / self.page_size;
        // SQLite never writes the page at 1 GiB, which it keeps for locks.
        let is_held = |page: u64| self.pages.contains_key(&page) || page * self.page_size == 1 << 30;
        if !(first_missing..len / self.page_size).all(is_held) {
            return Err(Error::invalid_input(format_args!(
                "its -wal file is for a database of {len} bytes, and the two hold only part of that, with {} in the \
                 database; the -wal file is another database's, or the database is not whole",
                database.len
            )));
        }
        let no_room = |error| write_failed(error).context("cannot copy it into the temporary directory");
        for at in (0..database.len).step_by(COPY_LEN) {
            let bytes = database.read(at, COPY_LEN.min((database.len - at) as usize))?;
            out.write_all_at(&bytes, at).map_err(no_room)?;
        }
        for (page, &at) in &self.pages {
            let bytes = self.input.read(at, self.page_size as usize)?;
            out.write_all_at(&bytes, page * self.page_size).map_err(no_room)?;
        }
        out.set_len(len).map_err(no_room)?;
        database.check_unchanged()?;
        self.input.check_unchanged()
    }

    /// The parts of the log that hold no page's latest copy.
    pub(super) fn outdated_frames(&self) -> impl Iterator<Item = Range<u64>> {
        let mut latest: Vec<u64> = self.pages.values().copied().collect();
        latest.sort_unstable();
        let frame_len = FRAME_HEADER_LEN as u64 + self.page_size;
        let copies = self.frames().map(|at| at + FRAME_HEADER_LEN as u64);
        let outdated = copies.filter(move |at| latest.binary_search(at).is_err());
        let last_part = self.input.len - (self.input.len - HEADER_LEN) % frame_len..self.input.len;
        outdated.map(|at| at..at + self.page_size).chain([last_part])
    }

    /// The parts of the database's own file that the log replaces or cuts away.
    pub(super) fn outdated_pages(&self, database: &Input) -> impl Iterator<Item = Range<u64>> {
        let replaced = self.pages.keys().map(|page| page * self.page_size..(page + 1) * self.page_size);
        let cut_away = self.database_len.map(|len| len..database.len);
        replaced.chain(cut_away).filter(|part| part.start < part.end && part.end <= database.len)
    }

    /// The offset of each whole frame.
    fn frames(&self) -> impl Iterator<Item = u64> + use<> {
        let frame_len = FRAME_HEADER_LEN as u64 + self.page_size;
        (0..(self.input.len - HEADER_LEN) / frame_len).map(move |frame| HEADER_LEN + frame * frame_len)
    }
}

struct Checksum {
    sums: [u32; 2],
    is_big_endian: bool,
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let word = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [first, second] = &mut self.sums;
        for pair in bytes.chunks_exact(8) {
            *first = first.wrapping_add(word(array(pair, 0))).wrapping_add(*second);
            *second = second.wrapping_add(word(array(pair, 4))).wrapping_add(*first);
        }
    }

    fn is(&self, stored: &[u8]) -> bool {
        self.sums == [number(stored, 0), number(stored, 4)]
    }
}

fn number(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(array(bytes, at))
}
