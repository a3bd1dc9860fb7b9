//! One YAML document to a tree.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput};

use super::tree::{MAX_DEPTH, Node, Size, Text, Value, too_deep};
use super::{scalar, wording};
use crate::config::file::finding::Finding;

pub(super) fn options() -> Options {
    granit_parser::options! {
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
        bom_inside_document_as_content: true,
        flow_nesting_limit: MAX_DEPTH,
        block_nesting_limit: MAX_DEPTH,
    }
}

pub(super) fn invalid(error: &ScanError, text: &str) -> Finding {
    let (line, column) = (error.marker().line(), error.marker().col() + 1);
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(line),
        // The parser points at the value before the tab.
        ErrorKind::TabInPlainScalar => {
            let is_indented_by_a_tab =
                |line: &str| line.trim_start_matches(' ').starts_with('\t') && !line.trim().is_empty();
            let later =
                text.lines().skip(line).position(is_indented_by_a_tab).map_or(0, |skipped| skipped + 1);
            Finding::at_line(line + later, wording::yaml(error.kind()))
        }
        kind => Finding::at_line(line, format_args!("at column {column}, {}", wording::yaml(kind))),
    }
}

pub(super) fn parse(text: &str) -> Result<Rc<Node<'_>>, Finding> {
    let events = Parser::new_from_str_with_options(text, options());
    let root = Builder { text, events, anchors: HashMap::new(), size: Size::default() }.next(0)?;
    Ok(root.map_or_else(|| Rc::new(Node { line: 1, value: Value::Null, json: None }), |root| root.node))
}

struct Builder<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Built<'a>, Size)>,
    size: Size,
}

#[derive(Clone)]
struct Built<'a> {
    node: Rc<Node<'a>>,
    height: usize,
    is_merge_key: bool,
}

impl<'a> Builder<'a> {
    /// The next node, or `None` at the end of a collection or of the text.
    fn next(&mut self, depth: usize) -> Result<Option<Built<'a>>, Finding> {
        let Some((event, span)) =
            self.events.next().transpose().map_err(|error| invalid(&error, self.text))?
        else {
            return Ok(None);
        };
        let (line, before) = (span.start.line(), self.size);
        let (mut height, mut is_merge_key) = (0, false);
        let (value, anchor_id) = match event {
            Event::StreamStart { .. } | Event::DocumentStart { .. } => return self.next(depth),
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, depth, line).map(Some),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let text = Text(value);
                self.size.add(Size { nodes: 1, text_len: text.len() }, depth, line)?;
                let tag = tag.map(|tag| [tag.handle(), tag.suffix()].concat());
                let tag = match &tag {
                    Some(tag) => Some(tag.strip_prefix("tag:yaml.org,2002:").unwrap_or("str")),
                    None => (!matches!(style, ScalarStyle::Plain { .. })).then_some("str"),
                };
                is_merge_key = &*text == "<<" && matches!(tag, None | Some("merge"));
                (scalar::resolve(text, tag).map_err(|fault| Finding::at_line(line, fault))?, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => {
                let items = self.children(depth, line, &mut height)?;
                (Value::List(items.into_iter().map(|item| item.node).collect()), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => {
                (map(&self.children(depth, line, &mut height)?)?, anchor_id)
            }
            _ => return Ok(None),
        };
        let built = Built { node: Rc::new(Node { line, value, json: None }), height, is_merge_key };
        if anchor_id != 0 {
            let size = Size {
                nodes: self.size.nodes - before.nodes,
                text_len: self.size.text_len - before.text_len,
            };
            self.anchors.insert(anchor_id, (Built { is_merge_key: false, ..built.clone() }, size));
        }
        Ok(Some(built))
    }

    fn children(&mut self, depth: usize, line: usize, height: &mut usize) -> Result<Vec<Built<'a>>, Finding> {
        self.size.add(Size { nodes: 1, text_len: 0 }, depth, line)?;
        let children: Vec<_> =
            std::iter::from_fn(|| self.next(depth + 1).transpose()).collect::<Result<_, _>>()?;
        *height = children.iter().map(|child| child.height + 1).max().unwrap_or(0);
        Ok(children)
    }

    fn alias(&mut self, anchor_id: usize, depth: usize, line: usize) -> Result<Built<'a>, Finding> {
        let (built, size) = self
            .anchors
            .get(&anchor_id)
            .ok_or_else(|| Finding::at_line(line, "an alias is inside its own anchor"))?;
        self.size.add(*size, depth + built.height, line)?;
        Ok(built.clone())
    }
}

/// Pairs keys with values. A merge adds fields, and does not override any.
fn map<'a>(children: &[Built<'a>]) -> Result<Value<'a>, Finding> {
    let mut fields = Vec::new();
    for [key, value] in children.as_chunks().0 {
        if !key.is_merge_key {
            fields.push((key.node.clone(), value.node.clone()));
            continue;
        }
        let sources = match &value.node.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(&value.node),
        };
        for source in sources {
            let Value::Map(merged) = &source.value else {
                return Err(Finding::at_line(key.node.line, "<< needs a mapping or a list of mappings"));
            };
            fields.extend_from_slice(merged);
        }
    }
    Ok(Value::Map(fields))
}
