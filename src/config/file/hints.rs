//! What a simple look at one line or value tells of why it is wrong. A hint follows the true fault, changes no
//! verdict and quotes nothing. Each reads on from "it".

use super::model::KIND;
use super::syntax::tree::{Node, Value};
use crate::cipher::Algorithm;
use crate::support::base64;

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

/// For a field that its parent does not have, in a file that has `fields`.
pub(super) fn of_unknown_field(name: &str, fields: &[&str]) -> Option<&'static str> {
    fields.contains(&name).then_some("belongs at another level, so check how it is indented")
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

/// For a key in base64. `None` for a good one.
pub(super) fn of_secret(text: &str, algorithm: Algorithm) -> Option<&'static str> {
    let fits = |len: usize| algorithm.check_key_len(len).is_ok();
    let bytes = base64::decode(text)?;
    let fits_without = |end: &[u8]| bytes.strip_suffix(end).is_some_and(|key| fits(key.len()));
    if fits(bytes.len()) {
        None
    } else if fits_without(b"\n") || fits_without(b"\r\n") {
        Some("is a key that ends in a newline, which echo without -n adds")
    } else {
        (text.bytes().all(|byte| byte.is_ascii_hexdigit()) && fits(text.len() / 2))
            .then_some("is in hex, and not in base64")
    }
}

/// The line of a config that is inside `root`, as in a Secret, a ConfigMap or an installer's settings.
pub(super) fn line_of_inner_config(root: &Node<'_>) -> Option<usize> {
    let is_config = |node: &Node<'_>| match &node.value {
        Value::Map(pairs) => {
            pairs.iter().any(|(_, value)| matches!(&value.value, Value::Text(kind) if **kind == *KIND))
        }
        Value::Text(text) => {
            let has_config = |bytes: &[u8]| {
                [KIND, "providers"].iter().all(|word| memchr::memmem::find(bytes, word.as_bytes()).is_some())
            };
            has_config(text.as_bytes()) || base64::decode(text).is_some_and(|bytes| has_config(&bytes))
        }
        _ => false,
    };
    let mut unseen = if is_config(root) { Vec::new() } else { vec![root] };
    while let Some(node) = unseen.pop() {
        match &node.value {
            _ if is_config(node) => return Some(node.line),
            Value::Map(pairs) => unseen.extend(pairs.iter().map(|(_, value)| &**value)),
            Value::List(items) => unseen.extend(items.iter().map(|item| &**item)),
            _ => {}
        }
    }
    None
}
