//! The values that a job could not read or rewrite, one by one and by cause.

use std::fmt;

use bytes::Bytes;

use crate::error::{Error, ErrorKind};
use crate::support::escape::quoted;

/// So that memory stays flat, even if a plugin words each failure differently.
const MAX_CAUSES: usize = 100;
const MAX_KEYS_SHOWN: usize = 3;

/// A value that was left as it is, and why. `Display` names the key, escaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// The etcd key.
    pub key: Bytes,
    /// The cause.
    pub error: Error,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

/// The problems that differ only in their etcd key. `Display` gives their count, their cause and a few
/// of their keys, escaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cause {
    /// The kind of their errors.
    pub kind: ErrorKind,
    /// The message of their errors, without the key.
    pub message: String,
    /// How many values there are.
    pub values: u64,
    /// The first three keys. Escape them before you print them.
    pub keys: Vec<Bytes>,
}

impl Cause {
    /// Counts `problem` under its cause, which is added if it is new.
    pub(super) fn count(causes: &mut Vec<Self>, Problem { key, error }: &Problem) {
        let position = |message: &str| {
            causes.iter().position(|cause| cause.kind == error.kind() && cause.message == message)
        };
        let mut message = error.to_string().replace(&quoted(key).to_string(), "the value");
        if causes.len() >= MAX_CAUSES && position(&message).is_none() {
            message = "other causes".into();
        }
        let at = position(&message).unwrap_or(causes.len());
        if at == causes.len() {
            causes.push(Self { kind: error.kind(), message, values: 0, keys: Vec::new() });
        }
        let cause = &mut causes[at];
        cause.values += 1;
        if cause.keys.len() < MAX_KEYS_SHOWN {
            cause.keys.push(key.clone());
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.values, if self.values == 1 { "value" } else { "values" }, self.message)?;
        for key in &self.keys {
            write!(f, "\n  {}", quoted(key))?;
        }
        match self.values.saturating_sub(self.keys.len() as u64) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}
