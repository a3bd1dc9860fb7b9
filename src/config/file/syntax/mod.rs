//! From a file's bytes to an untyped tree, accepting what kube-apiserver accepts.
//!
//! A few malformed YAML files that the server happens to accept are refused, each with a message:
//!
//! - a byte order mark anywhere but at the start (the server can then drop the first character of some lines);
//! - U+2028 or U+2029 unescaped inside a value;
//! - an unquoted word that ends in `:` right before `,`, `]` or `}`, as in `[pods:]`;
//! - a malformed tag, such as `!!str!!str`;
//! - a stray opening bracket or quote right after the document;
//! - a byte that is not text after the document, unless a `---` or `...` has ended the document and the server
//!   surely stops reading before that byte;
//! - the unversioned `apiserver.config.k8s.io/__internal`.

mod checker;
mod dialect;
mod encoding;
mod json;
pub(super) mod scalar;
pub(super) mod tree;
mod wording;
mod yaml;

use self::dialect::Split;
use self::encoding::last_line;
use self::tree::Node;
use super::finding::Finding;

/// Parses `file` and lends the tree to `read`. Also gives a warning if some of the file is ignored.
pub(super) fn parse<T>(
    file: &[u8],
    read: impl FnOnce(&Node<'_>) -> T,
) -> Result<(T, Option<Finding>), Finding> {
    if file.utf8_chunks().next().is_some_and(|chunk| chunk.valid().trim_start().starts_with('{')) {
        return Ok((read(&*json::parse(&encoding::json_text(file))?), None));
    }

    let (text, flaw) = encoding::yaml_text(file);
    let flaw = flaw.map(|why| Finding::at_line(last_line(&text), why));
    let Split { text, end } = match (dialect::first_document(&text), flaw) {
        (Ok(split), None) => split,
        (Ok(split), Some(_)) if split.ends_unseen(file) => split,
        (_, Some(fault)) | (Err(fault), None) => return Err(fault),
    };
    let (document, rest) = text.split_at_checked(end).unwrap_or((&text, ""));
    let is_content = |line: &str| !matches!(line.split('#').next().map(str::trim), Some("" | "---" | "..."));
    let warning = rest.lines().position(is_content).map(|skipped| {
        Finding::at_line(
            last_line(document) + skipped,
            "the first document has ended, and the rest is ignored",
        )
    });
    Ok((read(&*yaml::parse(document)?), warning))
}

/// Lends `look` the line of `file` with this number.
pub(super) fn look_at_line<T>(file: &[u8], number: usize, look: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    look(encoding::yaml_text(file).0.lines().nth(number.checked_sub(1)?)?.trim_ascii())
}
