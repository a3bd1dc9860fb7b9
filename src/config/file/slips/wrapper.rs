//! A config inside another object, such as a Secret, a ConfigMap or an installer's settings.

use crate::config::file::finding::Finding;
use crate::config::file::model::KIND;
use crate::config::file::syntax::tree::{Node, Value};
use crate::support::base64;

/// No word of a name that is shown is longer, which is shorter than any key in base64.
const MAX_WORD_LEN: usize = 15;
const MAX_NAME_LEN: usize = 64;

/// Where the config is, if `root` is not one but holds one.
pub(in crate::config::file) fn find(root: &Node<'_>) -> Option<Finding> {
    if is_config(root) {
        return None;
    }
    let (path, line, form) = search(root)?;
    let message = match path.as_str() {
        "" => format!("the whole file is one string, with the config in it {form}"),
        _ => format!("the file is another object, and the config is inside this field {form}"),
    };
    Some(Finding { line: Some(line), ..Finding::at_path(path.trim_start_matches('.'), message) })
}

/// The path from `node` down to a config, its line, and what to do with it.
fn search(node: &Node<'_>) -> Option<(String, usize, &'static str)> {
    let here = |form| Some((String::new(), node.line, form));
    let has_config = |text: &str| text.contains("EncryptionConfig") && text.contains("providers");
    match &node.value {
        Value::Map(_) if is_config(node) => here("as a mapping; save that part alone"),
        Value::Map(fields) => fields.iter().find_map(|(name, value)| {
            let (path, line, form) = search(value)?;
            let line = if path.is_empty() { name.line } else { line };
            Some((format!(".{}{path}", shown(name)), line, form))
        }),
        Value::List(items) => items.iter().enumerate().find_map(|(i, item)| {
            let (path, line, form) = search(item)?;
            Some((format!("[{i}]{path}"), line, form))
        }),
        Value::Text(text) if has_config(text) => here("as text; save that text alone"),
        Value::Text(text) => {
            // YAML joins the lines of wrapped base64 with spaces.
            let mut joined = zeroize::Zeroizing::new(String::with_capacity(text.len()));
            joined.extend(text.split(' '));
            let bytes = base64::decode(&joined)?;
            has_config(str::from_utf8(&bytes).ok()?).then(|| here("in base64; decode it, and save that"))?
        }
        Value::Null | Value::Bool | Value::Number(_) => None,
    }
}

/// It has a config's kind, or else a config's rules.
fn is_config(node: &Node<'_>) -> bool {
    let has_kind = matches!(field(node, "kind"), Some(Value::Text(kind)) if **kind == *KIND);
    let is_rule = |item: &Node<'_>| field(item, "providers").is_some();
    has_kind
        || matches!(field(node, "resources"), Some(Value::List(items)) if items.iter().any(|item| is_rule(item)))
}

fn field<'n, 'a>(node: &'n Node<'a>, name: &str) -> Option<&'n Value<'a>> {
    let Value::Map(fields) = &node.value else { return None };
    let is_named = |key: &Node<'_>| matches!(&key.value, Value::Text(text) if **text == *name);
    fields.iter().find(|(key, _)| is_named(key)).map(|(_, value)| &value.value)
}

/// A field's name if it is made of ordinary words, since a slip can put a key anywhere.
fn shown<'n>(name: &'n Node<'_>) -> &'n str {
    let is_word =
        |word: &str| word.len() <= MAX_WORD_LEN && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_break = |c: char| "-_.".contains(c) || c.is_ascii_uppercase();
    let is_plain = |name: &str| {
        (1..=MAX_NAME_LEN).contains(&name.len())
            && name.matches(|c: char| c.is_ascii_uppercase()).count() <= 3
            && name.split(is_break).all(is_word)
            && name.split(['-', '_', '.']).all(|part| part.len() < 22)
    };
    match &name.value {
        Value::Text(name) if is_plain(name) => name,
        _ => "*",
    }
}
