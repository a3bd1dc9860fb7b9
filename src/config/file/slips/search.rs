//! Finding the first line of a refused file that has a slip.

use super::line::{Line, lines};
use super::outline::{Outline, Stop};
use super::paste;
use crate::config::file::finding::Finding;
use crate::config::file::model::KIND;
use crate::config::file::syntax;

const PROSE: &str = "text comes before the config; remove it, or start it with #";

/// Why a file is refused.
#[derive(Clone, Copy)]
pub(in crate::config::file) enum Refusal<'a> {
    /// It does not parse.
    Syntax(&'a Finding),
    /// It parses, and has these faults, in the order of their lines.
    Fields(&'a [Finding]),
}

/// The slip that the refusal of `file` follows from, if it is one that we know.
pub(in crate::config::file) fn first_slip(file: &[u8], refusal: Refusal<'_>) -> Option<Finding> {
    let text = syntax::readable_lines(file);
    let mut outline = Some(Outline::default());
    for (i, line) in first_document(&text).enumerate() {
        let slip = bad_start(&line, outline.as_ref(), refusal)
            .or_else(|| (i == 0 && is_prose(&line)).then(|| PROSE.into()))
            .or_else(|| bad_layout(&line, &mut outline))
            .or_else(|| bad_value(&line, refusal));
        if let Some(why) = slip {
            return (!refusal.stops_before(line.number)).then(|| Finding::at_line(line.number, why));
        }
    }
    match refusal {
        Refusal::Syntax(_) => None,
        Refusal::Fields(_) => in_later_document(&text),
    }
}

fn first_document(text: &str) -> impl Iterator<Item = Line<'_>> {
    lines(text).skip_while(|line| line.text == "---").take_while(|line| !matches!(line.text, "---" | "..."))
}

/// Without an outline the line may be part of a long value, so it counts only if a fault points at it.
fn bad_start(line: &Line<'_>, outline: Option<&Outline>, refusal: Refusal<'_>) -> Option<String> {
    let is_suspect = match (outline, refusal) {
        // A resource may have any name, even a field's.
        (Some(outline), _) => !(outline.expects_resource() && line.dash.is_some()),
        // A parser may notice a slip only on the next line.
        (None, Refusal::Syntax(_)) => refusal.blames(line.number) || refusal.blames(line.number + 1),
        (None, Refusal::Fields(_)) => refusal.blames(line.number),
    };
    if is_suspect { paste::bad_start(line) } else { None }
}

/// Drops the outline once it meets a line that it cannot follow.
fn bad_layout(line: &Line<'_>, outline: &mut Option<Outline>) -> Option<String> {
    match outline.as_mut()?.add(line) {
        Ok(()) => None,
        Err(Stop::Slip(why)) => Some(why),
        Err(Stop::Lost) => {
            *outline = None;
            None
        }
    }
}

/// In a file that parses, an odd value is explained by the fault of its own field.
fn bad_value(line: &Line<'_>, refusal: Refusal<'_>) -> Option<String> {
    let is_suspect = refusal.blames(line.number) || line.text.ends_with("<br>");
    if is_suspect && matches!(refusal, Refusal::Syntax(_)) { paste::bad_value(line) } else { None }
}

/// Words, which cannot start a config.
fn is_prose(line: &Line<'_>) -> bool {
    line.text.starts_with(char::is_alphabetic) && line.text.contains(' ') && !line.text.contains(':')
}

fn in_later_document(text: &str) -> Option<Finding> {
    if first_document(text).any(|line| line.text.contains("providers")) {
        return None;
    }
    let is_kind = |line: &Line<'_>| line.column == 0 && line.field() == Some(("kind", KIND));
    let kind = lines(text).find(is_kind)?;
    let earlier = lines(text).take_while(|line| line.number < kind.number);
    let marker = earlier.skip(1).filter(|line| line.text == "---").last()?;
    let why =
        "the config comes after this ---, but only a file's first document is read; remove all before it";
    Some(Finding::at_line(marker.number, why))
}

impl Refusal<'_> {
    fn blames(self, line: usize) -> bool {
        match self {
            Self::Syntax(fault) => fault.line == Some(line),
            Self::Fields(faults) => faults.binary_search_by_key(&Some(line), Finding::line).is_ok(),
        }
    }

    /// Whether the parser has failed before `line`, and so on an earlier slip.
    fn stops_before(self, line: usize) -> bool {
        matches!(self, Self::Syntax(fault) if fault.line < Some(line))
    }
}
