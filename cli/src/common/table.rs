//! Printing a table.

use std::iter;

use super::Result;
use super::output::say;

/// The first `texts` columns are aligned left, and the rest right.
pub(crate) fn print_table<const N: usize>(
    head: [&str; N],
    texts: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result {
    let rows: Vec<_> = iter::once(head.map(String::from)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    for row in &rows {
        let cells = row.iter().zip(widths).enumerate().map(|(i, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if i < texts { format!("{cell}{padding}") } else { padding + cell }
        });
        say(cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
