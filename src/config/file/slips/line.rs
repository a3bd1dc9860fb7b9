//! One line of a file, taken apart without a parser.

/// A line that is neither empty nor a comment.
pub(super) struct Line<'a> {
    pub(super) number: usize,
    /// Without its indentation or its comment.
    pub(super) text: &'a str,
    /// The column of its `- `, if it starts a list item.
    pub(super) dash: Option<usize>,
    /// What follows any dash, and the column at which that starts. Columns count from 0.
    pub(super) content: &'a str,
    pub(super) column: usize,
}

impl<'a> Line<'a> {
    fn new(number: usize, whole: &'a str) -> Option<Self> {
        let code = whole.split_once(" #").map_or(whole, |(code, _)| code).trim_end_matches([' ', '\t']);
        let text = code.trim_start_matches(' ');
        if text.is_empty() || text.starts_with('#') {
            return None;
        }
        let item = text.strip_prefix("- ");
        let content = item.unwrap_or(text).trim_start_matches(' ');
        let dash = item.map(|_| code.len() - text.len());
        Some(Self { number, text, dash, content, column: code.len() - content.len() })
    }

    /// The name and the value, if it has the form `name: value` or `name:`.
    pub(super) fn field(&self) -> Option<(&'a str, &'a str)> {
        let (name, value) = self.content.split_once(':')?;
        (value.is_empty() || value.starts_with([' ', '\t'])).then(|| (name, value.trim_ascii_start()))
    }
}

pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let whole_lines = text.lines().flat_map(|line| line.split('\r'));
    whole_lines.zip(1..).filter_map(|(whole, number)| Line::new(number, whole))
}

/// Whether `value` surely ends on its own line, so that the next line is not a part of it.
pub(super) fn is_closed(value: &str) -> bool {
    let count = |chars: [char; 2]| value.matches(chars).count();
    match value.as_bytes() {
        [b'[' | b'{', ..] => count(['[', '{']) == count([']', '}']),
        [open @ (b'"' | b'\''), rest @ ..] => rest.last() == Some(open),
        [b'|' | b'>' | b'&' | b'!', ..] => false,
        _ => true,
    }
}
