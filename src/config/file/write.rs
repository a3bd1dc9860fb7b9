//! From rules to YAML or JSON.

use zeroize::Zeroizing;

use super::duration;
use super::model::{API_VERSION, KIND, ProviderConfig, Rule};
use super::syntax::scalar::is_text;
use crate::secret::Key;
use crate::support::base64;
use crate::support::buffer::Buffer;
use crate::value::Plaintext;

pub(super) fn yaml(rules: &[Rule]) -> Plaintext {
    let mut out = Buffer::default();
    document(rules).yaml(&mut out, 0);
    out.push("\n");
    out.finish()
}

pub(super) fn json(rules: &[Rule]) -> Plaintext {
    let mut out = Buffer::default();
    document(rules).json(&mut out, 0);
    out.push("\n");
    out.finish()
}

enum Item {
    Text(Zeroizing<String>),
    Integer(i32),
    List(Vec<Item>),
    Map(Vec<(&'static str, Item)>),
}

fn text(text: impl Into<String>) -> Item {
    Item::Text(Zeroizing::new(text.into()))
}

fn document(rules: &[Rule]) -> Item {
    let rule = |rule: &Rule| {
        Item::Map(vec![
            ("resources", Item::List(rule.resources.iter().map(text).collect())),
            ("providers", Item::List(rule.providers.iter().map(provider).collect())),
        ])
    };
    let rules = Item::List(rules.iter().map(rule).collect());
    Item::Map(vec![("apiVersion", text(API_VERSION)), ("kind", text(KIND)), ("resources", rules)])
}

fn provider(provider: &ProviderConfig) -> Item {
    let mut fields = Vec::new();
    if let Some((_, keys)) = provider.local() {
        let key = |key: &Key| {
            Item::Map(vec![
                ("name", text(key.name())),
                ("secret", Item::Text(base64::encode(key.secret().expose()))),
            ])
        };
        fields.push(("keys", Item::List(keys.iter().map(key).collect())));
    } else if let ProviderConfig::Kms(kms) = provider {
        fields.extend([
            ("apiVersion", text(kms.version.to_string())),
            ("name", text(&kms.name)),
            ("endpoint", text(&kms.endpoint)),
            ("timeout", text(duration::format(kms.timeout))),
        ]);
        fields.extend(kms.cache_size.map(|size| ("cachesize", Item::Integer(size))));
    }
    Item::Map(vec![(provider.kind(), Item::Map(fields))])
}

impl Item {
    /// Starts where the output stands, and indents later lines by `depth`.
    fn yaml(&self, out: &mut Buffer, depth: usize) {
        match self {
            Self::Text(text) if needs_no_quotes(text) => out.push(text),
            Self::List(items) if !items.is_empty() => {
                for (i, item) in items.iter().enumerate() {
                    new_line_if(i > 0, out, depth);
                    out.push("- ");
                    item.yaml(out, depth + 1);
                }
            }
            Self::Map(fields) if !fields.is_empty() => {
                for (i, (name, value)) in fields.iter().enumerate() {
                    new_line_if(i > 0, out, depth);
                    out.push(name);
                    out.push(if value.has_children() { ":" } else { ": " });
                    new_line_if(value.has_children(), out, depth + 1);
                    value.yaml(out, depth + 1);
                }
            }
            _ => self.json(out, depth),
        }
    }

    fn json(&self, out: &mut Buffer, depth: usize) {
        let (brackets, members): (_, Vec<_>) = match self {
            Self::Text(text) => return quote(out, text),
            Self::Integer(int) => return out.push(int.to_string()),
            Self::List(items) => (["[", "]"], items.iter().map(|item| (None, item)).collect()),
            Self::Map(fields) => {
                (["{", "}"], fields.iter().map(|(name, value)| (Some(name), value)).collect())
            }
        };
        out.push(brackets[0]);
        for (i, (name, value)) in members.into_iter().enumerate() {
            out.push(if i > 0 { "," } else { "" });
            new_line_if(true, out, depth + 1);
            out.push(name.map(|name| format!("\"{name}\": ")).unwrap_or_default());
            value.json(out, depth + 1);
        }
        new_line_if(self.has_children(), out, depth);
        out.push(brackets[1]);
    }

    fn has_children(&self) -> bool {
        match self {
            Self::Text(_) | Self::Integer(_) => false,
            Self::List(items) => !items.is_empty(),
            Self::Map(fields) => !fields.is_empty(),
        }
    }
}

fn new_line_if(condition: bool, out: &mut Buffer, depth: usize) {
    if condition {
        out.push("\n");
        out.push("  ".repeat(depth));
    }
}

fn needs_no_quotes(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !text.ends_with(':')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./+=:".contains(&byte))
        && is_text(text)
}

/// A string that JSON and YAML read alike. YAML forbids more characters than JSON escapes.
fn quote(out: &mut Buffer, text: &str) {
    out.push("\"");
    for c in text.chars() {
        if c.is_control() || "\"\\\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c) {
            out.push(format!("\\u{:04x}", u32::from(c)));
        } else {
            out.push(c.encode_utf8(&mut [0; 4]));
        }
    }
    out.push("\"");
}
