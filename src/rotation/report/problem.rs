//! The values that a job could not read or rewrite, one by one and by cause.

use std::fmt;

use bytes::Bytes;

use crate::error::{Error, ErrorKind};
use crate::format::header::Header;
use crate::support::escape::quoted;

/// So that memory stays flat, even if a plugin words each failure differently.
const MAX_CAUSES: usize = 100;
pub(super) const MAX_KEYS_SHOWN: usize = 3;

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

/// The problems of one kind, provider and key that fail in the same way. `Display` gives their count, their cause and a few
/// of their keys, escaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cause {
    /// The kind of their errors.
    pub kind: ErrorKind,
    /// The provider that their headers name.
    pub provider: Option<String>,
    /// The key that their headers name. Escape it before you print it.
    pub key_name: Option<String>,
    /// The message of their errors, without the etcd key.
    pub message: String,
    /// How many values there are.
    pub values: u64,
    /// The first three keys. Escape them before you print them.
    pub keys: Vec<Bytes>,
}

impl Cause {
    /// Counts `problem`, of a value with this header, under its cause, which is added if it is new.
    pub(super) fn count(
        causes: &mut Vec<Self>,
        Problem { key, error }: &Problem,
        header: Option<Header<'_>>,
    ) {
        let mut new = Self {
            kind: error.kind(),
            provider: header.map(|header| header.provider().into()),
            key_name: header.and_then(|header| header.name()).map(Into::into),
            message: error.clone().without_key().to_string(),
            values: 0,
            keys: Vec::new(),
        };
        if causes.len() >= MAX_CAUSES && !causes.iter().any(|cause| cause.is_same(&new)) {
            new = Self { provider: None, key_name: None, message: "other causes".into(), ..new };
        }
        let at = causes.iter().position(|cause| cause.is_same(&new)).unwrap_or_else(|| {
            causes.push(new);
            causes.len() - 1
        });
        let cause = &mut causes[at];
        cause.values += 1;
        if cause.keys.len() < MAX_KEYS_SHOWN {
            cause.keys.push(key.clone());
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        (self.kind, &self.provider, &self.key_name, &self.message)
            == (other.kind, &other.provider, &other.key_name, &other.message)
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
