//! What a simple look at one line or value tells of why it is wrong. A hint follows the true fault, changes no
//! verdict and quotes nothing. Each reads on from "it".

use super::syntax::tree::Value;
use crate::cipher::Algorithm;

const UNFILLED: &str = "looks like a variable, template or placeholder that was never filled in";

/// For a line or a value that came from a template or a page.
pub(super) fn of_text(text: &str) -> Option<&'static str> {
    let starts_variable =
        |after: &str| after.starts_with(|c: char| c.is_ascii_alphabetic() || "{(_".contains(c));
    if ["&nbsp;", "&quot;", "&amp;", "&lt;", "<br>", "</"].iter().any(|markup| text.contains(markup)) {
        return Some("has HTML markup; copy the page's text, or download the raw file");
    }
    if text.split('$').skip(1).any(starts_variable)
        || ["{{", "{%", "<%"].iter().any(|opener| text.contains(opener))
        || text.starts_with('<') && text.ends_with('>')
    {
        return Some(UNFILLED);
    }
    text.chars().find_map(|c| match c {
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => {
            Some("has a non-breaking or other special space, as pages use; replace each with a plain space")
        }
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' => {
            Some("has an invisible character, such as a zero-width space; type it again")
        }
        '\u{2018}'..='\u{201f}' => Some("has curly quotes; replace them with straight ones"),
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '•' => {
            Some("has a typographic dash or a bullet; replace it with a plain -")
        }
        _ => None,
    })
}

/// For what cannot be seen in a name, and yet is a part of it.
pub(super) fn of_name(name: &str) -> Option<&'static str> {
    if name.contains(char::is_control) {
        Some("has a line break, a tab or another control character")
    } else {
        (name.trim() != name).then_some("starts or ends with a space")
    }
}

/// For a value of the wrong type. YAML reads `{{ name }}` as a mapping whose one key is a mapping.
pub(super) fn of_value(value: &Value<'_>) -> Option<&'static str> {
    match value {
        Value::Text(text) => of_text(text),
        Value::Map(pairs) => {
            matches!(&pairs[..], [(key, _)] if matches!(key.value, Value::Map(_))).then_some(UNFILLED)
        }
        _ => None,
    }
}

/// For a key that has been decoded.
pub(super) fn of_secret(key: &[u8], algorithm: Algorithm) -> Option<&'static str> {
    let fits = |key: &[u8]| algorithm.check_key_len(key.len()).is_ok();
    let fits_without = |end: &[u8]| key.strip_suffix(end).is_some_and(fits);
    (!fits(key) && (fits_without(b"\n") || fits_without(b"\r\n")))
        .then_some("is a key that ends in a newline, which echo without -n adds")
}
