//! From a file's bytes to text.

use zeroize::Zeroizing;

pub(super) const BOM: &str = "\u{feff}";

/// The text of a YAML file, up to the first character that YAML forbids, and why it stops if it does.
pub(super) fn yaml_text(file: &[u8]) -> (Zeroizing<String>, Option<&'static str>) {
    let (mut text, mut flaw) = match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => utf8(file.strip_prefix(BOM.as_bytes()).unwrap_or(file)),
    };
    let is_forbidden =
        |c: char| (c.is_control() && !"\t\n\r\u{85}".contains(c)) || "\u{fffe}\u{ffff}".contains(c);
    if let Some(at) = text.find(is_forbidden) {
        flaw = Some(match text.as_bytes()[at] {
            0 => "a NUL character is not allowed; a UTF-16 file needs a byte order mark",
            0x1b => {
                "control characters are not allowed; a terminal's colour codes may have been saved with it"
            }
            3 if file.starts_with(b"PK") => {
                "the file is a zip archive or a word processor's document, not text"
            }
            _ => "control characters are not allowed",
        });
        text.truncate(at);
    }
    (text, flaw)
}

fn utf8(bytes: &[u8]) -> (Zeroizing<String>, Option<&'static str>) {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let flaw = "the text is not UTF-8; save the file as UTF-8, or as UTF-16 with a byte order mark";
    (Zeroizing::new(valid.into()), (valid.len() < bytes.len()).then_some(flaw))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (Zeroizing<String>, Option<&'static str>) {
    let (pairs, _) = bytes.as_chunks();
    let mut text = Zeroizing::new(String::with_capacity(pairs.len() * 3));
    text.extend(char::decode_utf16(pairs.iter().copied().map(unit)).map_while(Result::ok));
    let is_whole = text.encode_utf16().count() * 2 == bytes.len();
    (text, (!is_whole).then_some("the text is not valid UTF-16"))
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
