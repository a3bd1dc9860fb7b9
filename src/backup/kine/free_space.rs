//! The parts of an SQLite file that hold no row of kine's.

use std::ops::Range;

use rusqlite::Connection;

use super::sqlite::SqlResult;
use crate::backup::input::{Input, array};
use crate::backup::sniff::sqlite_page_size;
use crate::error::Result;

/// The first page starts with the file's own header.
pub(super) const FILE_HEADER_LEN: usize = 100;

/// Shows `visit` the gaps in the pages that kine and SQLite use, and then the other pages. Those include
/// any other table's, which may be a copy of kine's that someone has left.
pub(super) fn for_each(
    connection: &Connection,
    input: &Input,
    mut visit: impl FnMut(Range<u64>) -> Result<()>,
) -> SqlResult<()> {
    let size = sqlite_page_size(&input.read(0, FILE_HEADER_LEN)?);
    let mut is_used = vec![false; input.len.div_ceil(size) as usize];
    let mut statement = connection.prepare(
        "SELECT pageno, pagetype = 'overflow', unused FROM dbstat('main')
         WHERE name GLOB 'sqlite_*' OR name IN (SELECT name FROM sqlite_schema WHERE tbl_name = 'kine')",
    )?;
    let mut pages = statement.query([])?;
    while let Some(row) = pages.next()? {
        let page = u64::from(row.get::<_, u32>(0)?).saturating_sub(1);
        let (start, end) = (page * size, (page + 1) * size);
        if let Some(is_used) = is_used.get_mut(page as usize) {
            *is_used = true;
        }
        if row.get(1)? {
            visit(end - size.min(row.get::<_, u32>(2)?.into())..end)?;
            continue;
        }
        let header_at = if page == 0 { FILE_HEADER_LEN } else { 0 };
        for gap in gaps(&input.read(start, size as usize)?, header_at) {
            visit(start + gap.start as u64..start + gap.end as u64)?;
        }
    }
    let mut start = 0;
    for run in is_used.chunk_by(|a, b| a == b) {
        let end = input.len.min(start + run.len() as u64 * size);
        if !run[0] {
            visit(start..end)?;
        }
        start = end;
    }
    Ok(())
}

/// In a page of a tree: the room between its pointers and its cells, and its chain of freed blocks.
fn gaps(page: &[u8], header_at: usize) -> Vec<Range<usize>> {
    let number = |at: usize| usize::from(u16::from_be_bytes(array(page, at)));
    let is_leaf = page.get(header_at).is_some_and(|flags| flags & 8 != 0);
    let pointers_end = header_at + if is_leaf { 8 } else { 12 } + 2 * number(header_at + 3);
    let cells_at = match number(header_at + 5) {
        0 => 1 << 16,
        at => at,
    };
    let mut gaps = Vec::new();
    gaps.push(pointers_end..cells_at);
    let (mut block, mut previous) = (number(header_at + 1), 0);
    while block > previous {
        // A freed block starts with the place of the next, and its own length.
        gaps.push(block + 4..block + number(block + 2));
        (previous, block) = (block, number(block));
    }
    gaps.retain(|gap| gap.start < gap.end && gap.end <= page.len());
    gaps
}
