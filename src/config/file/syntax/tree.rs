//! A parsed file, before any field has a meaning.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;

use zeroize::Zeroize;

use crate::config::file::finding::Finding;

/// A config has eight levels.
pub(super) const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 1 << 20;
const MAX_TEXT_LEN: usize = 16 << 20;

pub(in crate::config) struct Node<'a> {
    pub(in crate::config) line: usize,
    pub(in crate::config) value: Value<'a>,
    /// The value's own text, in a JSON file.
    pub(in crate::config) json: Option<&'a str>,
}

pub(in crate::config) enum Value<'a> {
    Null,
    Bool,
    Number(f64),
    Text(Text<'a>),
    List(Vec<Rc<Node<'a>>>),
    /// Repeated keys are kept, to be reported.
    Map(Vec<(Rc<Node<'a>>, Rc<Node<'a>>)>),
}

/// A slice of the file where it can be, and otherwise a copy that is wiped.
pub(in crate::config) struct Text<'a>(pub(super) Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Drop for Text<'_> {
    fn drop(&mut self) {
        if let Cow::Owned(text) = &mut self.0 {
            text.zeroize();
        }
    }
}

/// How much a tree holds, with each alias counted as a copy.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) nodes: usize,
    pub(super) text_len: usize,
}

impl Size {
    pub(super) fn add(&mut self, more: Self, depth: usize, line: usize) -> Result<(), Finding> {
        self.nodes += more.nodes;
        self.text_len += more.text_len;
        let limit = if depth > MAX_DEPTH {
            return Err(too_deep(line));
        } else if self.nodes > MAX_NODES {
            format!("{MAX_NODES} values")
        } else if self.text_len > MAX_TEXT_LEN {
            format!("{} MiB of text", MAX_TEXT_LEN >> 20)
        } else {
            return Ok(());
        };
        Err(Finding::at_line(
            line,
            format_args!("with any aliases expanded, the file is over the limit of {limit}"),
        ))
    }
}

pub(super) fn too_deep(line: usize) -> Finding {
    Finding::at_line(line, format_args!("nesting is over the limit of {MAX_DEPTH} levels"))
}
