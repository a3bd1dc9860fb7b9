//! Ordinary slips, and the message that each gets. `tests/slips/README.md` says how the files were made.

mod configs;
mod values;

use std::fs;

use crate::support::path;

fn file(name: &str) -> Vec<u8> {
    fs::read(path("tests/slips").join(name)).unwrap()
}
