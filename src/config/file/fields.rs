//! Taking typed values out of a tree, and noting each fault and each field's line on the way.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use super::finding::{Finding, MAX_FAULTS};
use super::hints;
use super::syntax::tree::{Node, Value};

/// Shorter than any key in base64, so a name this long is safe to show.
const MAX_SHOWN_LEN: usize = 15;

/// A place in the file, and what is there. Null counts as absent, as in Go.
pub(super) struct Field<'a> {
    path: String,
    node: Option<&'a Node<'a>>,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node<'a>) -> Self {
        Self { path: String::new(), node: Some(node) }
    }

    pub(super) fn is_present(&self) -> bool {
        self.value().is_some()
    }

    fn value(&self) -> Option<&'a Value<'a>> {
        self.node.map(|node| &node.value).filter(|value| !matches!(value, Value::Null))
    }

    fn child(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }
}

/// A value of the wrong type reads as an empty one, so that reading goes on to find more faults.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) faults: Vec<Finding>,
    lines: HashMap<String, usize>,
    /// The paths whose values are stand-ins.
    unread: HashSet<String>,
    /// What is odd about the value at a path. Each reads on from "it".
    notes: BTreeMap<String, &'static str>,
}

impl Reader {
    pub(super) fn new(root: &Node<'_>) -> Self {
        Self { lines: HashMap::from([(String::new(), root.line)]), ..Self::default() }
    }

    pub(super) fn fault(&mut self, field: &Field<'_>, message: impl fmt::Display) {
        if self.has_room() {
            self.faults.push(self.locate(Finding::at_path(&field.path, message)));
            self.unread.insert(field.path.clone());
        }
    }

    /// Keeps `note` to explain any finding about `field`, unless it has a note already.
    pub(super) fn note(&mut self, field: &Field<'_>, note: Option<&'static str>) {
        if let Some(note) = note.filter(|_| self.notes.len() < MAX_FAULTS) {
            self.notes.entry(field.path.clone()).or_insert(note);
        }
    }

    /// A warning for each odd value that none of `warnings` is about.
    pub(super) fn odd_values(&self, warnings: &[Finding]) -> Vec<Finding> {
        let warned: HashSet<_> = warnings.iter().map(Finding::path).collect();
        let paths = self.notes.keys().filter(|path| !warned.contains(path.as_str()));
        paths.map(|path| Finding::at_path(path, "is used just as it is written")).collect()
    }

    /// Whether another fault would be kept.
    pub(super) fn has_room(&self) -> bool {
        self.faults.len() < MAX_FAULTS
    }

    /// Gives `finding` the line of its field or, if that is missing, of what should hold it.
    /// Any note on the field is added to its message.
    pub(super) fn locate(&self, mut finding: Finding) -> Finding {
        finding.line = ancestors(&finding.path).find_map(|path| self.lines.get(path)).copied();
        if let Some(note) = self.notes.get(&finding.path) {
            finding.message.extend(["; it ", note]);
        }
        finding
    }

    /// Whether `finding` is only about a stand-in.
    pub(super) fn has_reported(&self, finding: &Finding) -> bool {
        ancestors(&finding.path).any(|path| self.unread.contains(path))
    }

    pub(super) fn map<'a, const N: usize>(&mut self, field: &Field<'a>, names: [&str; N]) -> [Field<'a>; N] {
        let mut children = names.map(|name| Field { path: field.child(name), node: None });
        let pairs = match field.value() {
            Some(Value::Map(pairs)) => &pairs[..],
            _ => self.mismatch(field, "a mapping"),
        };
        for (key, value) in pairs {
            let name = if let Value::Text(name) = &key.value { name } else { "" };
            let fault = match names.iter().position(|known| *known == name).map(|at| &mut children[at]) {
                Some(Field { path, node: Some(_) }) => Finding::at_path(&*path, "is given twice"),
                Some(child) => {
                    child.node = Some(value);
                    self.lines.insert(child.path.clone(), key.line);
                    continue;
                }
                None => unknown(field, name, &names),
            };
            if self.has_room() {
                self.faults.push(Finding { line: Some(key.line), ..fault });
            }
        }
        children
    }

    pub(super) fn list<'a, T>(
        &mut self,
        field: &Field<'a>,
        mut read: impl FnMut(&mut Self, &Field<'a>) -> T,
    ) -> Vec<T> {
        let items = match field.value() {
            Some(Value::List(items)) => &items[..],
            _ => self.mismatch(field, "a list"),
        };
        let read = |(i, item): (usize, &'a std::rc::Rc<Node<'a>>)| {
            let path = format!("{}[{i}]", field.path);
            self.lines.insert(path.clone(), item.line);
            read(self, &Field { path, node: Some(item) })
        };
        items.iter().enumerate().map(read).collect()
    }

    pub(super) fn text<'a>(&mut self, field: &Field<'a>) -> Option<&'a str> {
        match field.value() {
            Some(Value::Text(text)) => {
                self.note(field, hints::of_text(text));
                Some(text)
            }
            Some(Value::Bool | Value::Number(_)) => self.mismatch(field, "a string in quotes"),
            _ => self.mismatch(field, "a string"),
        }
    }

    pub(super) fn integer(&mut self, field: &Field<'_>) -> Option<i32> {
        let int = match field.node {
            Some(Node { json: Some(json), .. }) => json.parse().ok(),
            // The server reads YAML by way of JSON, where `1e3` has become `1000`.
            Some(&Node { value: Value::Number(number), .. }) => {
                Some(number as i32).filter(|&int| f64::from(int) == number)
            }
            _ => None,
        };
        int.or_else(|| self.mismatch(field, "a whole number of 32 bits"))
    }

    /// A number or a string as it is spelled in JSON, without quotes. The server reads a quantity from that, so no
    /// escape has a meaning there.
    #[cfg(feature = "compression")]
    pub(super) fn spelling(&mut self, field: &Field<'_>) -> Option<String> {
        let is_escaped = |c: char| c < ' ' || "\u{2028}\u{2029}".contains(c);
        match (field.value(), field.node?.json) {
            (Some(Value::Number(_) | Value::Text(_)), Some(json)) => Some(json.trim_matches('"').into()),
            (Some(Value::Number(number)), None) => Some(number.to_string()),
            (Some(Value::Text(text)), None) => {
                self.note(field, hints::of_text(text));
                Some(text.replace(is_escaped, "\\"))
            }
            _ => self.mismatch(field, "a number or a string"),
        }
    }

    fn mismatch<T: Default>(&mut self, field: &Field<'_>, expected: &str) -> T {
        let found = match field.value() {
            None | Some(Value::Null) => return T::default(),
            Some(Value::Bool) => "a boolean",
            Some(Value::Number(_)) => "a number",
            Some(Value::Text(_)) => "a string",
            Some(Value::List(_)) => "a list",
            Some(Value::Map(_)) => "a mapping",
        };
        self.note(field, field.value().and_then(hints::of_value));
        self.fault(field, format_args!("expected {expected}, found {found}"));
        T::default()
    }
}

fn unknown(parent: &Field<'_>, name: &str, known: &[&str]) -> Finding {
    let is_safe = (1..=MAX_SHOWN_LEN).contains(&name.len())
        && name.bytes().all(|b| b.is_ascii_alphabetic() || b"-_".contains(&b));
    let path = if is_safe { parent.child(name) } else { parent.path.clone() };
    let expected = if known.is_empty() { "{}".into() } else { format!("one of {}", known.join(", ")) };
    Finding::at_path(path, format_args!("unknown field; expected {expected}"))
}

/// `path`, then each shorter one, down to the empty path of the whole file.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| {
        (!path.is_empty()).then(|| &path[..path.rfind(['.', '[']).unwrap_or(0)])
    })
}
