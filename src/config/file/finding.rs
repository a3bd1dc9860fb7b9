//! What is wrong with a config, and where.

use std::fmt;

use crate::error::{Error, ErrorKind};

/// Reading and validation each stop after this many faults.
pub(super) const MAX_FAULTS: usize = 10_000;

/// A fault or a warning, and its place in the file.
///
/// It never quotes a value from the file, since a slip can put a key in any field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub(super) path: String,
    pub(super) line: Option<usize>,
    pub(super) message: String,
}

impl Finding {
    pub(super) fn at_path(path: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { path: path.into(), line: None, message: message.to_string() }
    }

    pub(super) fn at_line(line: usize, message: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::at_path("", message) }
    }

    /// The field, such as `resources[0].providers[1].aescbc.keys[0].secret`. Empty for the whole file.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The line, counted from 1, if it is known.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

/// Why a config is refused: all of its faults.
///
/// It converts into an [`Error`] of kind [`InvalidConfig`](ErrorKind::InvalidConfig).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    pub(super) faults: Vec<Finding>,
}

impl ConfigError {
    /// `Display` shows this many faults and counts the rest.
    const MAX_SHOWN: usize = 100;

    /// The faults, in the order of the file. A syntax error hides the rest.
    /// The search may stop after 10,000.
    pub fn faults(&self) -> &[Finding] {
        &self.faults
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = &self.faults[..] {
            return only.fmt(f);
        }
        write!(f, "{} faults:", self.faults.len())?;
        for fault in self.faults.iter().take(Self::MAX_SHOWN) {
            write!(f, "\n  {fault}")?;
        }
        match self.faults.len().saturating_sub(Self::MAX_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

impl std::error::Error for ConfigError {}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::new(ErrorKind::InvalidConfig, error)
    }
}
