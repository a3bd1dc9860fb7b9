//! From a file's bytes to text.

use zeroize::Zeroizing;

use crate::support::text;

pub(super) const BOM: &str = "\u{feff}";

/// The text of a YAML file, up to the first character that YAML forbids, and why it stops if it does.
pub(super) fn yaml_text(file: &[u8]) -> (Zeroizing<String>, Option<&'static str>) {
    let (mut text, is_whole) = text::decode_start(file);
    let mut flaw = (!is_whole).then_some(text::NOT_TEXT);
    let is_forbidden =
        |c: char| (c.is_control() && !"\t\n\r\u{85}".contains(c)) || "\u{fffe}\u{ffff}".contains(c);
    if let Some(at) = text.find(is_forbidden) {
        flaw = Some(match text.as_bytes()[at] {
            0 => "a NUL character is not allowed; a UTF-16 file needs a byte order mark",
            _ => "control characters are not allowed",
        });
        text.truncate(at);
    }
    (text, flaw)
}

/// Like Go's JSON decoder, puts U+FFFD for each byte that is not UTF-8.
pub(super) fn json_text(file: &[u8]) -> Zeroizing<String> {
    let len = file.utf8_chunks().map(|chunk| chunk.valid().len() + 3 * chunk.invalid().len()).sum();
    let mut text = Zeroizing::new(String::with_capacity(len));
    for chunk in file.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

/// The number of the line on which `text` ends.
pub(super) fn last_line(text: &str) -> usize {
    1 + text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
