//! Refusing the YAML 1.2 that kube-apiserver's parser does not take. A file that passes here must
//! not stop a server from starting.

use std::ops::Range;

use granit_parser::{ErrorKind, ScalarStyle, ScanError, Scanner, Span, StrInput, Token, TokenType};

use super::encoding::BOM;
use super::yaml;

/// Line breaks in YAML 1.1, and ordinary characters in 1.2. Each takes three bytes.
pub(super) const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

const BAD_TAB: &str = "a tab cannot be used for indentation";

pub(super) enum Stop {
    Scanner(ScanError),
    Refused { at: usize, why: &'static str },
}

pub(super) struct Checker<'a> {
    original: &'a str,
    /// The columns of the open block collections.
    indents: Vec<usize>,
    flow_depth: usize,
    key_line: Option<usize>,
    /// Where the last token ended, and what it was.
    end: usize,
    last: Last,
}

#[derive(Clone, Copy)]
enum Last {
    /// A plain scalar, and the column of the block collection that it is in.
    Plain(Option<usize>),
    Other,
}

impl<'a> Checker<'a> {
    pub(super) fn new(original: &'a str) -> Self {
        Self { original, indents: Vec::new(), flow_depth: 0, key_line: None, end: 0, last: Last::Other }
    }

    /// Checks the first document, and gives its end.
    pub(super) fn run(mut self, text: &str) -> Result<usize, Stop> {
        self.check_gap(text.len() - text.trim_start_matches(BOM).len())?;
        let mut begun = false;
        let mut tokens = Scanner::with_options(StrInput::new(text), yaml::options());
        while let Some(token) = tokens.next() {
            let (span, token) = token.map_err(Stop::Scanner)?.into_parts();
            let range = span.byte_range().unwrap_or(self.end..self.end);
            let is_marker = matches!(token, TokenType::DocumentStart { .. } | TokenType::DocumentEnd { .. });
            if begun && is_marker && self.flow_depth == 0 {
                return self.check_gap(range.start).map(|()| range.start);
            }
            if let Some(why) = self.refusal(&token, &range) {
                return Err(Stop::Refused { at: range.start, why });
            }
            if self.step(&token, span, range.clone())? {
                return self.check_after_root(tokens.next(), range.end).map(|()| range.end);
            }
            begun |= is_marker || !self.indents.is_empty() || matches!(token, TokenType::Scalar { .. });
        }
        Ok(text.len())
    }

    /// The server scans one token past the root, which ended at `end`, and parses none.
    fn check_after_root(&self, next: Option<Result<Token<'_>, ScanError>>, end: usize) -> Result<(), Stop> {
        let start = next.as_ref().and_then(|next| next.as_ref().ok()?.span().start.byte_offset());
        self.check_gap(start.unwrap_or(end))?;
        match next.map(|token| token.map(|token| token.into_parts().1)) {
            Some(Err(error)) if *error.kind() == ErrorKind::MisplacedFlowCollectionEnd => Ok(()),
            Some(Err(error)) if *error.kind() == ErrorKind::CommentNotSeparated => Err(Stop::Scanner(error)),
            Some(Err(_) | Ok(TokenType::Value { .. })) => {
                Err(Stop::Refused { at: end, why: "text that is not YAML follows the document" })
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, token: &TokenType<'_>, range: &Range<usize>) -> Option<&'static str> {
        let source = self.original.get(range.clone())?;
        let is_anchor_char = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        Some(match token {
            TokenType::VersionDirective { major, minor, .. } if (*major, *minor) != (1, 1) => {
                "only %YAML 1.1 is accepted"
            }
            TokenType::Tag { .. } if source.contains('#') => "a comment needs a space before it",
            TokenType::Scalar { style: ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }, .. }
                if source.lines().any(|line| line.trim_start_matches(' ').starts_with('\t')) =>
            {
                BAD_TAB
            }
            TokenType::ReservedDirective { .. } => "unknown directive",
            TokenType::DocumentEnd { .. } => "... comes before any document",
            TokenType::Anchor { .. } | TokenType::Alias { .. }
                if !source.chars().skip(1).all(is_anchor_char) =>
            {
                "an anchor's name may have only letters, digits, - and _; a wildcard such as '*.*' needs quotes"
            }
            TokenType::Scalar { style, .. } if self.lead_in(style, range).contains(SEPARATORS) => {
                "a Unicode line separator is inside a value; write it as an escape"
            }
            TokenType::Scalar { style: ScalarStyle::DoubleQuoted { .. }, .. } => escape_refusal(source)?,
            TokenType::Scalar { style: ScalarStyle::Plain { .. }, .. } if self.flow_depth > 0 => {
                flow_word_refusal(source, &self.original[range.end..])?
            }
            _ => return None,
        })
    }

    /// A scalar's text, with the empty lines that start a block scalar.
    fn lead_in(&self, style: &ScalarStyle, range: &Range<usize>) -> &str {
        let is_block = matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
        self.original.get(if is_block { self.end } else { range.start }..range.end).unwrap_or_default()
    }

    /// Moves past a token. True if it closed the document's root.
    fn step(&mut self, token: &TokenType<'_>, span: Span, range: Range<usize>) -> Result<bool, Stop> {
        use TokenType::*;

        // The indicators `-`, `?` and `:` count as part of the gap between other tokens.
        if !range.is_empty() && !matches!(token, BlockEntry { .. } | Key { .. } | Value { .. }) {
            self.check_gap(range.start)?;
            // A block scalar's span runs on to the next token.
            self.end = range.start
                + self.original.get(range.clone()).map_or(0, |source| source.trim_ascii_end().len());
            self.last = match token {
                Scalar { style: ScalarStyle::Plain { .. }, .. } => Last::Plain(self.indents.last().copied()),
                _ => Last::Other,
            };
        }
        match token {
            BlockSequenceStart { .. } | BlockMappingStart { .. } => self.indents.push(span.start.col()),
            FlowSequenceStart { .. } | FlowMappingStart { .. } => self.flow_depth += 1,
            BlockEnd { .. } => _ = self.indents.pop(),
            FlowSequenceEnd { .. } | FlowMappingEnd { .. } => {
                self.flow_depth = self.flow_depth.saturating_sub(1)
            }
            _ => return self.check_key(token, span, range).map(|()| false),
        }
        Ok(self.flow_depth == 0 && self.indents.is_empty())
    }

    /// Inside `[]` or `{}`, a key without `?` must be on one line with its `:`.
    fn check_key(&mut self, token: &TokenType<'_>, span: Span, range: Range<usize>) -> Result<(), Stop> {
        let (line, at) = (span.start.line(), range.start);
        match token {
            TokenType::Key { .. } => {
                self.key_line = (self.original.as_bytes().get(at) != Some(&b'?')).then_some(line)
            }
            TokenType::Value { .. }
                if self.key_line.take().is_some_and(|key| key != line && self.flow_depth > 0) =>
            {
                return Err(Stop::Refused { at, why: "a : must be on the same line as its key" });
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks the text from the last token up to `until`.
    ///
    /// libyaml takes no tab where a key could start, even on an empty line, unless the tab trails a
    /// plain scalar and is indented past that scalar's collection.
    fn check_gap(&self, until: usize) -> Result<(), Stop> {
        let gap = self.original.get(self.end..until).unwrap_or_default();
        let (mut at, mut last) = (self.end, self.last);
        for line in gap.split_inclusive(['\n', '\r', SEPARATORS[0], SEPARATORS[1]]) {
            let before = self.original[..at].trim_end_matches(' ');
            let starts_line = at > self.end || before.is_empty() || before.ends_with(['\n', '\r']);
            let column = line.len() - line.trim_start_matches(' ').len();
            let has_bad_tab = match last {
                Last::Plain(indent) if line[column..].starts_with('\t') => {
                    indent.is_some_and(|indent| column <= indent)
                }
                _ => self.flow_depth == 0 && line.trim_start_matches([' ', '-', '?']).starts_with('\t'),
            };
            let refuse = |why| Err(Stop::Refused { at, why });
            if starts_line && has_bad_tab {
                return refuse(BAD_TAB);
            } else if line.starts_with(BOM) {
                // The server takes it for text, or loses the first character of the next few lines.
                return refuse("only the start of the file can have a byte order mark");
            }
            if !line.trim().is_empty() {
                last = Last::Other;
            }
            at += line.len();
        }
        Ok(())
    }
}

fn escape_refusal(quoted: &str) -> Option<&'static str> {
    let is_surrogate = |digits| matches!(u32::from_str_radix(digits, 16), Ok(0xd800..=0xdfff));
    escapes(quoted).find_map(|(at, c)| match c {
        'u' if quoted.get(at + 2..at + 6).is_some_and(is_surrogate) => {
            Some("surrogates cannot be escaped in YAML; write the character itself")
        }
        '/' => Some("\\/ is no escape in this YAML; write / alone"),
        _ => None,
    })
}

/// For a word without quotes inside `[]` or `{}`, and the text after it.
fn flow_word_refusal(word: &str, after: &str) -> Option<&'static str> {
    // The server takes such a colon for a part of the word.
    if [":,", ":]", ":}"].iter().any(|end| after.trim_ascii_start().starts_with(end)) {
        Some("inside [] or {}, a : needs a space after it, or quotes around its word")
    } else if word.contains('?') || word.starts_with(':') {
        Some("inside [] or {}, a value with ? or a leading : needs quotes")
    } else {
        None
    }
}

/// Each escape in a double-quoted scalar: where its backslash is, and the character after that.
pub(super) fn escapes(quoted: &str) -> impl Iterator<Item = (usize, char)> {
    let mut chars = quoted.char_indices().skip(1);
    std::iter::from_fn(move || {
        let (at, _) = chars.find(|&(_, c)| c == '\\' || c == '"').filter(|&(_, c)| c == '\\')?;
        Some((at, chars.next()?.1))
    })
}
