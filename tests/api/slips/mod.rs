//! Ordinary slips, and the message that each gets. `tests/slips/README.md` says how the files were made.

mod configs;
mod values;

use std::collections::BTreeSet;
use std::fs;

use crate::support::path;

fn file(name: &str) -> Vec<u8> {
    fs::read(path("tests/slips").join(name)).unwrap()
}

/// No file in `folder` goes untested.
#[track_caller]
fn assert_lists_all<'a>(folder: &str, names: impl Iterator<Item = &'a str>) {
    let files = fs::read_dir(path("tests/slips").join(folder)).unwrap().map(|file| file.unwrap().path());
    let found: BTreeSet<_> =
        files.map(|file| file.file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    assert_eq!(found, names.chain(["good"]).map(String::from).collect());
}
