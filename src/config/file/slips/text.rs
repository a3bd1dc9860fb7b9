//! Text that came from a template or a page, and was not meant as it stands.

pub(in crate::config::file) const UNFILLED: &str =
    "looks like a variable, template or placeholder that was never filled in";

/// What is odd about `text`, if anything. It reads on from "it".
pub(in crate::config::file) fn oddity(text: &str) -> Option<&'static str> {
    // An element of HTML starts and ends as a placeholder does.
    if is_unfilled(text) && !text.contains("</") { Some(UNFILLED) } else { page_character(text) }
}

/// What cannot be seen in a name, and yet is a part of it. It reads on from "it".
pub(in crate::config::file) fn unseen(name: &str) -> Option<&'static str> {
    if name.contains(char::is_control) {
        Some("has a line break, a tab or another control character")
    } else {
        (name.trim() != name).then_some("starts or ends with a space")
    }
}

/// The forms of shells, Make, Helm, Jinja, Terraform, ERB, Windows and manuals.
pub(super) fn is_unfilled(text: &str) -> bool {
    let text = text.trim().trim_matches(['"', '\'']);
    let is_between = |(open, close): (&str, &str)| {
        text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).is_some_and(|name| !name.is_empty())
    };
    let starts_variable =
        |after: &str| after.starts_with(|c: char| c.is_ascii_alphabetic() || "{(_".contains(c));
    text.split('$').skip(1).any(starts_variable)
        || ["{{", "{%", "<%", "%{"].iter().any(|opener| text.contains(opener))
        || [("<", ">"), ("&lt;", "&gt;"), ("%", "%"), ("@", "@"), ("__", "__"), ("`", "`"), ("((", "))")]
            .into_iter()
            .any(is_between)
}

/// What web pages, chat programs and word processors put in place of plain characters.
pub(super) fn page_character(text: &str) -> Option<&'static str> {
    if ["&nbsp;", "&quot;", "&amp;", "&lt;", "&gt;", "&#"].iter().any(|entity| text.contains(entity)) {
        return Some("has an HTML entity such as &nbsp; or &quot; in place of the character itself");
    }
    if ["<br>", "<br/>", "<br />", "</"].iter().any(|tag| text.contains(tag)) {
        return Some("has HTML markup; copy the page's text, or download the raw file");
    }
    text.chars().find_map(|c| match c {
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => {
            Some("has a non-breaking or other special space, as pages use; replace each with a plain space")
        }
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' => {
            Some("has an invisible character, such as a zero-width space; type it again")
        }
        '\u{2018}'..='\u{201f}' | '«' | '»' => Some("has curly quotes; replace them with straight ones"),
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '•' => {
            Some("has a typographic dash or a bullet; replace it with a plain -")
        }
        '\u{ff01}'..='\u{ff5e}' => Some("has full-width letters or punctuation; type it again in ASCII"),
        '…' => Some("has an ellipsis, so a part was left out"),
        _ => None,
    })
}
