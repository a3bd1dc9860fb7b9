//! Printing of names and keys that came from storage, a file or a plugin.

use std::fmt::{self, Write};

/// Longer text is cut, so that no input can flood a log.
const MAX_SHOWN: usize = 512;

/// Shows bytes on one line, with nothing that a terminal would act on.
pub(crate) struct Escaped<'a>(pub(crate) &'a [u8]);

/// [`Escaped`], in double quotes.
pub(crate) fn quoted(text: &(impl AsRef<[u8]> + ?Sized)) -> Quoted<'_> {
    Quoted(Escaped(text.as_ref()))
}

#[cfg(feature = "rotation")]
pub(crate) fn quoted_path(path: &std::path::Path) -> Quoted<'_> {
    quoted(path.as_os_str().as_encoded_bytes())
}

/// As in `1 value` and `2 values`.
#[cfg(feature = "rotation")]
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) struct Quoted<'a>(Escaped<'a>);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, cut) = self.0.split_at(self.0.len().min(MAX_SHOWN));
        for chunk in shown.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '\'' => f.write_char(c)?,
                    _ => write!(f, "{}", c.escape_debug())?,
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        f.write_str(if cut.is_empty() { "" } else { "…" })
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0)
    }
}

impl fmt::Debug for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_bad_utf8_are_escaped() {
        let text = ["é\n\x1b[2J\"\u{202e}".as_bytes(), b"\xff"].concat();
        assert_eq!(quoted(&text).to_string(), r#""é\n\u{1b}[2J\"\u{202e}\xff""#);
    }

    #[test]
    fn long_text_is_cut() {
        assert_eq!(Escaped(&[b'a'; 9999]).to_string(), "a".repeat(MAX_SHOWN) + "…");
    }
}
