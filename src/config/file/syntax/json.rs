//! Strict JSON to a tree.
//!
//! Each value is first taken as raw text, which gives its line and a number's exact spelling.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use serde::Deserializer as _;
use serde::de::{self, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::tree::{MAX_DEPTH, Node, Size, Text, Value, too_deep};
use crate::config::file::finding::Finding;

pub(super) fn parse(text: &str) -> Result<Rc<Node<'_>>, Finding> {
    check_depth(text)?;
    let root = serde_json::from_str(text).map_err(invalid)?;
    Builder { text, offset: 0, line: 1, size: Size::default() }.node(root, 0)
}

/// Each level reads the text below it again, so runaway nesting is refused first, in one pass.
fn check_depth(text: &str) -> Result<(), Finding> {
    let (mut bytes, mut depth, mut line, mut in_string) = (text.bytes(), 0_usize, 1, false);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\n', _) => line += 1,
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == MAX_DEPTH => return Err(too_deep(line)),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// Only an error in the data could quote the file, and every value is taken here.
fn invalid(error: serde_json::Error) -> Finding {
    Finding::at_line(error.line(), format_args!("a file that starts with {{ must be strict JSON: {error}"))
}

struct Builder<'a> {
    text: &'a str,
    /// Where the last value began, and on which line.
    offset: usize,
    line: usize,
    size: Size,
}

impl<'a> Builder<'a> {
    fn node(&mut self, raw: &'a RawValue, depth: usize) -> Result<Rc<Node<'a>>, Finding> {
        let raw = raw.get();
        let offset = raw.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        let line = self.line;
        self.size.add(Size { nodes: 1, text_len: 0 }, depth, line)?;

        let value = match raw.as_bytes().first() {
            Some(b'[') => Value::List(self.children(raw, depth)?),
            Some(b'{') => {
                let members = self.children(raw, depth)?;
                Value::Map(members.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect())
            }
            Some(b'"') => {
                Value::Text(Deserializer::from_str(raw).deserialize_bytes(Unescape).map_err(invalid)?)
            }
            Some(b't' | b'f') => Value::Bool,
            Some(b'n') => Value::Null,
            _ => Value::Number(raw.parse().unwrap_or(f64::NAN)),
        };
        Ok(Rc::new(Node { line, value, json: Some(raw) }))
    }

    fn children(&mut self, raw: &'a str, depth: usize) -> Result<Vec<Rc<Node<'a>>>, Finding> {
        let children = Deserializer::from_str(raw).deserialize_any(Children).map_err(invalid)?;
        children.into_iter().map(|child| self.node(child, depth + 1)).collect()
    }
}

/// An array's items, or an object's keys and values in turn.
struct Children;

impl<'a> Visitor<'a> for Children {
    type Value = Vec<&'a RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: de::SeqAccess<'a>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| array.next_element().transpose()).collect()
    }

    fn visit_map<A: de::MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut children = Vec::new();
        while let Some((key, value)) = object.next_entry()? {
            children.extend::<[&RawValue; 2]>([key, value]);
        }
        Ok(children)
    }
}

/// A string, with U+FFFD for an escaped surrogate that has no partner, as in Go.
struct Unescape;

impl<'a> Visitor<'a> for Unescape {
    type Value = Text<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E: de::Error>(self, bytes: &'a [u8]) -> Result<Text<'a>, E> {
        Ok(Text(String::from_utf8_lossy(bytes)))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Text<'a>, E> {
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            // A surrogate comes as three invalid bytes, of which this is the first.
            if chunk.invalid().starts_with(&[0xed]) {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(Text(Cow::Owned(text)))
    }
}
