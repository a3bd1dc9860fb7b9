//! Files that are damaged, or are no backup at all.

use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::backup::Backup;

use crate::files::*;
use crate::support::{assert_says, message_of};

pub(crate) const PAGE: usize = 4096;

pub(crate) fn number(bytes: &[u8], at: usize, len: usize) -> usize {
    bytes[at..at + len].iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

pub(crate) fn edited(at: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = database();
    bytes[at..at + new.len()].copy_from_slice(new);
    bytes
}

/// The offsets of the branch that is the key bucket's root, and of its first leaf.
pub(crate) fn branch_and_leaf() -> (usize, usize) {
    let bytes = database();
    let buckets = number(&bytes, 32, 8) * PAGE;
    let elements = (0..number(&bytes, buckets + 10, 2)).map(|i| buckets + 16 + 16 * i);
    let name = elements.map(|at| at + number(&bytes, at + 4, 4)).find(|&at| bytes[at..].starts_with(b"key"));
    let branch = number(&bytes, name.unwrap() + 3, 8) * PAGE;
    assert_eq!(number(&bytes, branch + 8, 2), 1);
    (branch, number(&bytes, branch + 24, 8) * PAGE)
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    let mut messages = Vec::new();
    let bytes = snapshot();
    for len in (20..bytes.len()).step_by(509).chain([PAGE, 3 * PAGE, 3 * PAGE + 32, bytes.len() - 1]) {
        messages.push(refusal_of(open(&bytes[..len])));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn any_changed_byte_of_a_snapshot_is_noticed() {
    let mut messages = Vec::new();
    for at in (2 * PAGE..snapshot().len()).step_by(4099).chain([snapshot().len() - 1]) {
        let mut bytes = snapshot();
        bytes[at] ^= 1;
        messages.push(refusal_of(open(&bytes)));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn either_torn_meta_page_is_refused() {
    let mut messages = Vec::new();
    for page in [0, PAGE] {
        messages.push(refusal_of(open(&edited(page + 64, b"torn"))));
        messages.push(refusal_of(open(&edited(page, &[0; PAGE]))));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn each_fault_of_a_tree_is_named() {
    let mut messages = Vec::new();
    let ((branch, leaf), bytes) = (branch_and_leaf(), database());
    let page_number = |at: usize| (at as u64 / PAGE as u64).to_le_bytes();
    let first_key = leaf + 16 + number(&bytes, leaf + 20, 4);
    let faults: [(usize, &[u8]); 14] = [
        (branch + 24, &page_number(branch)),
        (branch + 40, &page_number(leaf)),
        (branch + 24, &[0xff; 8]),
        (branch + 24, &page_number(PAGE)),
        (branch + 10, &[0, 0]),
        (leaf + 10, &[0xff; 2]),
        (leaf + 12, &[0xff; 4]),
        (leaf + 20, &[0xff; 4]),
        (leaf + 20, &[0; 4]),
        (leaf + 28, &[0xff; 4]),
        (leaf, &[0; 16]),
        (leaf + 8, &[0x10]),
        (first_key + 7, &[0]),
        (first_key + 17, &[0xff]),
    ];
    for (at, new) in faults {
        messages.push(refusal_of(open(&edited(at, new))));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn random_damage_never_panics_or_hides_a_key() {
    let (mut random, (branch, leaf), bytes) = (fastrand::Rng::with_seed(7), branch_and_leaf(), database());
    let (keys, mut refused) = (open(&bytes).unwrap().keys(b"").count(), 0);
    for _ in 0..300 {
        // Without a hash, a lower count of elements cannot be noticed, by etcd either.
        let at = [branch, leaf][random.usize(..2)] + random.usize(12..80);
        let mut damaged = bytes.clone();
        damaged[at] = random.u8(..);
        match open(&damaged) {
            Ok(backup) => assert_eq!(records(&backup).len(), keys),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn other_kinds_of_file_are_named() {
    let mut messages = Vec::new();
    let tar = [&[0; 257][..], b"ustar", &[0; 250], &snapshot()].concat();
    for bytes in [&b""[..], &tar, &gzip(&tar), b"age-encryption.org/v1\n", b"apiVersion: v1\n"] {
        messages.push(refusal_of(open(bytes)));
    }
    let folder = Folder::new();
    messages.push(refusal_of(Backup::open(folder.path(""))));
    messages.push(refusal_of(Backup::open(folder.path("missing"))));
    messages.push(refusal_of(Backup::open("/dev/null")));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_snapshot_that_went_through_a_terminal_is_not_called_cut_off() {
    let mut messages = Vec::new();
    let through_a_terminal = snapshot().split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    for bytes in [through_a_terminal, [snapshot(), b"Snapshot saved\n".into()].concat()] {
        let error = open(&bytes).unwrap_err();
        assert_says(&error, &format!("it has {}", bytes.len()));
        messages.push(message_of(error, ErrorKind::InvalidInput));
    }
    assert_snapshot!(messages.join("\n"));
}
