//! What type a YAML scalar has, as kube-apiserver's YAML 1.1 library decides it.

use std::borrow::Cow;
use std::mem;

use super::encoding::json_text;
use super::tree::{Text, Value};
use crate::support::base64;

enum Type {
    Null,
    Bool,
    Int(i128),
    Float(f64),
    Text,
}

/// The value of a scalar with no tag, or with the `tag` that follows `!!`.
pub(super) fn resolve<'a>(text: Text<'a>, tag: Option<&str>) -> Result<Value<'a>, &'static str> {
    match tag {
        Some("binary") => {
            let bytes = base64::decode(&text).ok_or("a !!binary value is not base64")?;
            return Ok(Value::Text(Text(Cow::Owned(mem::take(&mut *json_text(&bytes))))));
        }
        None | Some("null" | "bool" | "int" | "float" | "timestamp") => {}
        Some(_) => return Ok(Value::Text(text)),
    }
    match (type_of(&text), tag) {
        (Type::Null, None | Some("null")) => Ok(Value::Null),
        (Type::Bool, None | Some("bool")) => Ok(Value::Bool),
        (Type::Int(int), None | Some("int" | "float")) => Ok(Value::Number(int as f64)),
        (Type::Float(float), None | Some("float")) => Ok(Value::Number(float)),
        (Type::Text, None) => Ok(Value::Text(text)),
        (Type::Text, Some("timestamp")) if starts_with_date(&text) => Ok(Value::Text(text)),
        _ => Err("a value does not fit its tag"),
    }
}

/// Whether `text`, written without quotes, is read as a string.
pub(in crate::config) fn is_text(text: &str) -> bool {
    matches!(type_of(text), Type::Text)
}

fn type_of(text: &str) -> Type {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Type::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Type::Bool,
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Type::Bool,
        ".nan" | ".NaN" | ".NAN" => Type::Float(f64::NAN),
        _ if matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF") => {
            Type::Float(f64::INFINITY)
        }
        _ => number(text).unwrap_or(Type::Text),
    }
}

fn number(text: &str) -> Option<Type> {
    // This also keeps all but a freak key from being copied below.
    let is_numeric = |c: char| c.is_ascii_hexdigit() || "+-._xXoO".contains(c);
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) || !text.chars().all(is_numeric) {
        return None;
    }
    let joins_digits = |(at, _)| {
        let is_digit = |c: char| c.is_ascii_digit();
        text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit)
    };
    if text.starts_with('.') && !text.match_indices('_').all(joins_digits) {
        return None;
    }
    let mut digits = zeroize::Zeroizing::new(String::with_capacity(text.len()));
    digits.extend(text.chars().filter(|&c| c != '_'));
    integer(&digits)
        .map(Type::Int)
        .or_else(|| digits.parse().ok().filter(|f: &f64| f.is_finite()).map(Type::Float))
}

fn integer(text: &str) -> Option<i128> {
    if let Some(int) = text.strip_prefix("0b").and_then(|bits| i64::from_str_radix(bits, 2).ok()) {
        return Some(int.into());
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let int = if text.starts_with('-') { -size } else { size };
    (unsigned == text || i64::try_from(int).is_ok()).then_some(int)
}

fn starts_with_date(text: &str) -> bool {
    let date = text.split(['T', 't', ' ']).next().unwrap_or(text);
    let parts: Vec<Option<u16>> = date.split('-').map(|part| part.parse().ok()).collect();
    date.find('-') == Some(4) && matches!(parts[..], [Some(_), Some(1..=12), Some(1..=31)])
}
