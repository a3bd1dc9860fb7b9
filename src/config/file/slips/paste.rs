//! Lines that came along with a config, or were mistyped.

use super::line::Line;
use super::{schema, text};

/// What is wrong with how `line` starts, where a field or a list item should be.
pub(super) fn bad_start(line: &Line<'_>) -> Option<String> {
    let is_field = line.field().is_some_and(|(name, _)| schema::known(name).is_some());
    if is_field {
        return None;
    }
    if let Some(why) = foreign(line.text) {
        return Some(why.into());
    }
    // Up to the first character of any value.
    let start = match line.text.split_once(':') {
        Some((name, rest)) => &line.text[..=name.len() + rest.chars().next().map_or(0, char::len_utf8)],
        None => line.text,
    };
    text::page_character(start).map(|why| format!("the line {why}")).or_else(|| punctuation(line))
}

/// What is wrong with the value on a line that does not parse.
pub(super) fn bad_value(line: &Line<'_>) -> Option<String> {
    let value = line.field().map_or(line.content, |(_, value)| value);
    let has_field_after = |separator: &str| {
        let mut later = value.split(separator).skip(1);
        later.any(|part| part.split_once(':').is_some_and(|(name, _)| schema::known(name).is_some()))
    };
    let is_block_style = !line.content.contains(',') && !value.starts_with(['{', '[']);
    if has_field_after("\\n") {
        Some("the line has \\n in place of line breaks, as echo without -e or a JSON string leaves it".into())
    } else if is_block_style && has_field_after(" ") {
        Some("the line has several fields, so line breaks were lost; give each field its own line".into())
    } else {
        text::oddity(value).map(|why| format!("the line {why}"))
    }
}

/// A line that is no part of any config.
fn foreign(line: &str) -> Option<&'static str> {
    let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    Some(if starts(&["```", "~~~"]) {
        "a Markdown fence was pasted with the config; remove this line, and any other fence"
    } else if matches!(line, "yaml" | "YAML" | "json" | "JSON" | "Copy" | "Copy code") {
        "the label of a page's code block was pasted with the config; remove this line"
    } else if starts(&["$ ", "cat ", "sudo ", "tee ", "kubectl ", "PS ", "root@", "[root@"]) {
        "a shell command was pasted with the config; remove this line"
    } else if matches!(line, "EOF" | "EOT" | "END") {
        "the word that ends a shell's here-document was pasted with the config; remove this line"
    } else if starts(&["<<<<<<<", "=======", ">>>>>>>"]) {
        "the line marks a merge conflict that was never resolved"
    } else if starts(&["diff ", "--- a/", "@@ ", "+ ", "+++ ", "+apiVersion"]) {
        "the line is from a diff; remove the diff's own lines, and the + or space that starts each other one"
    } else if starts(&["> "]) {
        "the line is quoted with >, as in a mail or at a shell's prompt; remove that from each line"
    } else if starts(&["{{", "{%", "<%", "%{", "${", "$("]) {
        "the line is from a template that was never filled in; load what the template's tool makes of it"
    } else if starts(&["{\\rtf"]) {
        "the file is rich text; save it as plain text"
    } else if starts(&["<!", "<html", "<pre", "<code", "<div", "<span", "<p>", "<br", "</"]) {
        "the line has HTML markup; copy the page's text, or download the raw file"
    } else if starts(&["//", "/*"]) {
        "a comment cannot start with /; YAML uses #, and JSON has no comments"
    } else if after_number.len() < line.len()
        && matches!(after_number.as_bytes(), [] | [b' ' | b'\t' | b':', ..])
    {
        "the line starts with a number, so line numbers were probably copied with the config; remove them"
    } else {
        return None;
    })
}

fn punctuation(line: &Line<'_>) -> Option<String> {
    let is_word = |text: &str| text.starts_with(|c: char| c.is_ascii_alphabetic() || "'\"".contains(c));
    if line.text.strip_prefix('-').is_some_and(is_word) {
        return Some("the - that starts a list item needs a space after it".into());
    }
    if line.text.starts_with("* ") {
        return Some("a list item starts with -, not with a bullet".into());
    }
    let name = schema::known(line.content.split(|c: char| !c.is_ascii_alphabetic()).next()?)?;
    match &line.content.as_bytes()[name.len()..] {
        [b':', ..] => Some(format!("the : after {name} needs a space after it")),
        rest if rest.trim_ascii_start().starts_with(b":") => None,
        [] if name == "identity" => Some("identity needs : {} after it".into()),
        [] | [b' ' | b'=' | b';', ..] => Some(format!("{name} needs a : after it")),
        _ => None,
    }
}
