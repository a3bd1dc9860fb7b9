//! From kube-apiserver's YAML, which is libyaml's 1.1, to the YAML 1.2 that our parser reads.
//!
//! What only the server accepts is mended here. The checker refuses what only our parser accepts.

use granit_parser::{ErrorKind, ScanError};
use zeroize::Zeroizing;

use super::checker::{Checker, SEPARATORS, Stop, escapes};
use super::encoding::last_line;
use super::yaml;
use crate::config::file::finding::Finding;

/// Each repair scans the text again, so their number times its length is bounded.
const MAX_RESCANNED: usize = 16 << 20;

/// The server decodes a file this many bytes at a time.
const BLOCK_LEN: usize = 512;
/// It knows a marker by that and the character after it.
const MARKER_LEN: usize = 4;

/// Mends `file`, and finds where its first document ends.
pub(super) fn first_document(file: &str) -> Result<Split, Finding> {
    let mut original = replace(file, &['\u{85}'], "\n");
    let mut text = replace(&original, &SEPARATORS, "  \n");
    for _ in 0..=MAX_RESCANNED / text.len().max(1) {
        match Checker::new(&original).run(&text) {
            Ok(end) => return Ok(Split { text, end }),
            Err(Stop::Refused { at, why }) => return Err(Finding::at_line(last_line(&text[..at]), why)),
            Err(Stop::Scanner(error)) => {
                mend(&error, &mut text, &mut original).ok_or_else(|| yaml::invalid(&error, &text))?
            }
        }
    }
    Err(Finding::at_path(
        "",
        "too many comments without a space before them, or tabs, for a file of this size",
    ))
}

pub(super) struct Split {
    pub(super) text: Zeroizing<String>,
    /// Where the first document ends.
    pub(super) end: usize,
}

impl Split {
    /// Whether the server stops decoding `file` before the end of the text. It reads on to the first token after
    /// the document, and only at a marker does it surely stop.
    pub(super) fn ends_unseen(&self, file: &[u8]) -> bool {
        let rest = self.text.get(self.end..).unwrap_or_default();
        let is_blank = |line: &&str| line.trim_ascii().chars().next().is_none_or(|first| first == '#');
        let next = &rest[rest.split_inclusive(['\n', '\r']).take_while(is_blank).map(str::len).sum()..];
        let is_marker = matches!(next.as_bytes(), [b'-', b'-', b'-', after, ..] | [b'.', b'.', b'.', after, ..] if after.is_ascii_whitespace());
        if self.text.is_ascii() && file.starts_with(self.text.as_bytes()) {
            let seen = (self.text.len() - next.len() + MARKER_LEN).next_multiple_of(BLOCK_LEN);
            return is_marker && self.text.len() >= seen;
        }
        // Offsets in the text are not those in the file, so a block could end anywhere.
        is_marker && next.chars().count() >= MARKER_LEN + BLOCK_LEN
    }
}

/// `with` must be no longer than what it replaces, so that the copy never grows.
fn replace(text: &str, chars: &[char], with: &str) -> Zeroizing<String> {
    let mut copy = Zeroizing::new(String::with_capacity(text.len()));
    for (i, part) in text.split(chars).enumerate() {
        copy.extend([if i > 0 { with } else { "" }, part]);
    }
    copy
}

/// Keeps the offsets in `text` the same as those in `original`.
fn mend(error: &ScanError, text: &mut String, original: &mut String) -> Option<()> {
    let at = error.marker().byte_offset()?;
    let (before, after) = text.split_at_checked(at)?;
    let blanked = match error.kind() {
        ErrorKind::CommentNotSeparated => at..at + after.find(['\n', '\r']).unwrap_or(after.len()),
        // Tabs may indent a flow collection. The checker refuses them elsewhere.
        ErrorKind::TabInBlockIndentation | ErrorKind::TabInIndentation | ErrorKind::TabNotAllowed => {
            let line = before.rfind(['\n', '\r']).map_or(0, |line_end| line_end + 1);
            line..text.len() - text[line..].trim_start_matches([' ', '\t']).len()
        }
        ErrorKind::UnknownQuotedScalarEscape => {
            let backslash = at + escapes(after).find(|&(_, c)| c == '\'')?.0;
            text.remove(backslash);
            original.remove(backslash);
            return Some(());
        }
        _ => return None,
    };
    text[blanked.clone()].contains(|c| c != ' ').then_some(())?;
    text.replace_range(blanked.clone(), &" ".repeat(blanked.len()));
    Some(())
}
