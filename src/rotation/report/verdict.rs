//! How a job ended, in one word and as one JSON object for other programs.

use serde_json::{Value, json};

use crate::error::{Error, ErrorKind, Result, Verdict};

/// The JSON for a job that ended with an error instead of a report.
///
/// Every `to_json` in this module gives one object on one line. Later releases may add fields and
/// verdicts. It has a `message` unless all is well, and a `verdict`:
///
/// | Verdict | Meaning |
/// |---|---|
/// | `ok` | The job is complete. If it opened the values, none is stale. |
/// | `stale` | Every value opens, and some still need an old key. |
/// | `unreadable` | Some value does not open under the config. |
/// | `unreachable` | The store or a KMS failed, which says nothing of the values. |
/// | `outdated` | The servers have another config than the job was meant for. |
/// | `unsafe` | Going straight from one config to the other could lose values. |
/// | `incomplete` | The job was stopped, or has not shown what it needs to. |
/// | `invalid` | An argument or a file is wrong. |
pub fn error_to_json(error: &Error) -> String {
    with_verdict(json!({}), &Err(error.clone()))
}

/// Adds the verdict for `result` to the object `fields`.
pub(crate) fn with_verdict(mut fields: Value, result: &Result<()>) -> String {
    fields["verdict"] =
        format!("{:?}", result.as_ref().err().map_or(Verdict::Ok, of_error)).to_lowercase().into();
    if let Err(error) = result {
        fields["message"] = error.to_string().into();
    }
    escape_for_terminals(&fields.to_string())
}

/// JSON lets through some characters that a terminal acts on, and stored names may hold them.
fn escape_for_terminals(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if (' '..='~').contains(&c) {
            escaped.push(c);
        } else {
            escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    escaped
}

/// The verdict of a job that ended with `error`.
fn of_error(error: &Error) -> Verdict {
    error.verdict().unwrap_or(match error.kind() {
        ErrorKind::UnknownKey | ErrorKind::Undecryptable => Verdict::Unreadable,
        ErrorKind::DamagedFrame | ErrorKind::MalformedFrame | ErrorKind::UnknownCompression => {
            Verdict::Unreadable
        }
        ErrorKind::Unavailable | ErrorKind::Rejected | ErrorKind::WouldBlock => Verdict::Unreachable,
        ErrorKind::InvalidInput | ErrorKind::InvalidConfig => Verdict::Invalid,
        ErrorKind::Incomplete => Verdict::Incomplete,
    })
}

/// The verdict of a job in which values failed with errors of these kinds. The gravest counts.
pub(in crate::rotation) fn of_problems(kinds: &[ErrorKind]) -> Verdict {
    let has = |wanted: &[ErrorKind]| kinds.iter().any(|kind| wanted.contains(kind));
    // A KMS that refuses one value, while it is healthy, has lost that value's key.
    if has(&[ErrorKind::UnknownKey, ErrorKind::Undecryptable, ErrorKind::Rejected])
        || has(&[ErrorKind::DamagedFrame, ErrorKind::MalformedFrame])
    {
        Verdict::Unreadable
    } else if has(&[ErrorKind::Unavailable, ErrorKind::InvalidConfig]) {
        Verdict::Unreachable
    } else {
        // They open, and could not be rewritten.
        Verdict::Stale
    }
}
