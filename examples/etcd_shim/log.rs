//! The shim's log.

use std::fmt::Display;
use std::io::{self, Write};

/// Prints a line on standard error. The shim goes on if that is full or closed.
pub(crate) fn log(line: impl Display) {
    _ = writeln!(io::stderr(), "etcd_shim: {line}");
}
