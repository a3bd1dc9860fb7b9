//! Backups that are compressed, or in a zip.

use std::fs;

use insta::assert_snapshot;
use k8s_enc::backup::Backup;
use k8s_enc::config::Registry;
use k8s_enc::rotation::Scan;

use crate::files::*;
use crate::support::path;

#[test]
fn an_archive_opens_like_the_file_in_it() {
    let bytes = snapshot();
    let in_two_parts = [gzip(&bytes[..5000]), gzip(&bytes[5000..])].concat();
    for packed in
        [gzip(&bytes), in_two_parts, zip(&[("cluster.rkestate", b"{}"), ("backup/snapshot", &bytes)])]
    {
        assert_eq!(records(&open(&packed).unwrap()), records(&open(&bytes).unwrap()));
    }
}

#[test]
fn a_zip_must_hold_one_whole_database() {
    let mut messages = Vec::new();
    let bytes = snapshot();
    messages.push(refusal_of(open(&zip(&[]))));
    messages.push(refusal_of(open(&zip(&[("notes", b"text")]))));
    messages.push(refusal_of(open(&zip(&[("a", &bytes), ("b", &bytes)]))));
    messages.push(refusal_of(open(&zip(&[("state.db", &bytes), ("state.db-wal", b"log")]))));
    messages.push(refusal_of(open(&gzip(&gzip(&bytes)))));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn an_encrypted_zip_is_named() {
    let mut packed = zip(&[("snapshot", &snapshot())]);
    let directory = packed.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    (packed[6], packed[directory + 8]) = (1, 1);
    assert_snapshot!(refusal_of(open(&packed)));
}

#[test]
fn a_damaged_archive_is_refused_even_if_the_database_has_no_hash() {
    let mut messages = Vec::new();
    for mut packed in [gzip(&database()), zip(&[("db", &database())])] {
        for cut in [packed.len() / 2, packed.len() - 3] {
            messages.push(refusal_of(open(&packed[..cut])));
        }
        let middle = packed.len() / 2;
        packed[middle] ^= 1;
        messages.push(refusal_of(open(&packed)));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn an_archive_may_unpack_to_the_limit_and_no_further() {
    let mut messages = Vec::new();
    let (folder, bytes) = (Folder::new(), snapshot());
    for packed in [gzip(&bytes), zip(&[("snapshot", &bytes)])] {
        let path = folder.write("packed", &packed);
        let open = |limit: usize| Backup::open_with_limit(&path, limit as u64);
        open(bytes.len()).unwrap();
        messages.push(refusal_of(open(bytes.len() - 1)));
    }
    // The first page gives the length away, so the rest is not unpacked.
    let mut huge = bytes;
    huge[60] = 1;
    messages.push(refusal_of(open(&gzip(&huge))));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn what_real_tools_pack_opens_or_is_named_and_is_never_called_damaged() {
    let (expected, mut wrong) = (records(&open(&snapshot()).unwrap()), Vec::new());
    let files = Vec::from_iter(fs::read_dir(path("tests/corpus/backups/forms")).unwrap().map(Result::unwrap));
    for file in &files {
        let name = file.file_name().into_string().unwrap();
        let is_right = match (name.strip_prefix("other-"), Backup::open(file.path())) {
            (None, Ok(backup)) => records(&backup) == expected,
            (Some(form), Err(error)) => {
                let why = error.to_string().split_once("\": ").unwrap().1.to_owned();
                why.contains(form) && why.contains("unpack it") && !why.contains("damaged")
            }
            _ => false,
        };
        wrong.extend((!is_right).then_some(name));
    }
    assert!(files.len() == 15 && wrong.is_empty(), "{wrong:?}");
}

#[test]
fn a_snapshot_that_was_piped_through_zstd_or_padded_verifies() {
    let registry = Registry::load(path("tests/corpus/inputs/key.json")).unwrap();
    for (name, secrets) in [("piped.db.zst", 3), ("padded.tar.gz", 5)] {
        let backup = Backup::open(path("tests/corpus/inputs").join(name)).unwrap();
        pollster::block_on(Scan::new(&backup).verify(&registry)).unwrap().check_opens().unwrap();
        assert_eq!(backup.keys(b"/registry/secrets/").count(), secrets);
    }
}

#[test]
fn anything_but_zeros_after_a_stream_is_refused() {
    for name in ["padded.gz", "padded.zst", "db.bz2", "db.zlib"] {
        let packed = fs::read(path("tests/corpus/backups/forms").join(name)).unwrap();
        open(&[&packed[..], &[0; 100]].concat()).unwrap();
        assert!(open(&[&packed[..], &[0; 100], b"more"].concat()).is_err(), "{name}");
    }
}
