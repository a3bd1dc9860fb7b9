//! What a job found, as one JSON object for other programs.

use bytes::Bytes;
use serde_json::{Value, json};

use super::summary::Summary;
use super::verdict;
use crate::error::{Error, Result};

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
    fields["verdict"] = result.as_ref().err().map_or(verdict::OK, verdict::of_error).into();
    if let Err(error) = result {
        fields["message"] = error.to_string().into();
    }
    escape_for_terminals(&fields.to_string())
}

pub(in crate::rotation) fn summary(summary: &Summary) -> Value {
    let keys =
        |keys: &[Bytes]| keys.iter().map(|key| String::from_utf8_lossy(key).into()).collect::<Vec<Value>>();
    let causes = summary.causes.iter().map(|cause| {
        json!({"kind": format!("{:?}", cause.kind), "message": cause.message, "values": cause.values, "keys": keys(&cause.keys)})
    });
    json!({
        "current": summary.current,
        "stale": summary.stale,
        "rewritten": summary.rewritten,
        "caught_up": summary.caught_up,
        "deleted": summary.deleted,
        "internal": summary.internal,
        "unmapped": summary.unmapped,
        "unmapped_keys": keys(&summary.unmapped_keys),
        "failed": summary.failed,
        "causes": causes.collect::<Value>(),
        "warnings": summary.warnings,
    })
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
