//! Backups in a gzip or a zip.

use k8s_enc::backup::Backup;

use crate::files::*;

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
    let bytes = snapshot();
    assert_refused(open(&zip(&[])));
    assert_refused(open(&zip(&[("notes", b"text")])));
    assert_refused(open(&zip(&[("a", &bytes), ("b", &bytes)])));
    assert_refused(open(&zip(&[("state.db", &bytes), ("state.db-wal", b"log")])));
    assert_refused(open(&gzip(&gzip(&bytes))));
}

#[test]
fn an_encrypted_zip_is_named() {
    let mut packed = zip(&[("snapshot", &snapshot())]);
    let directory = packed.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    (packed[6], packed[directory + 8]) = (1, 1);
    assert_refused(open(&packed));
}

#[test]
fn a_damaged_archive_is_refused_even_if_the_database_has_no_hash() {
    for mut packed in [gzip(&database()), zip(&[("db", &database())])] {
        for cut in [packed.len() / 2, packed.len() - 3] {
            assert_refused(open(&packed[..cut]));
        }
        let middle = packed.len() / 2;
        packed[middle] ^= 1;
        assert_refused(open(&packed));
    }
}

#[test]
fn an_archive_may_unpack_to_the_limit_and_no_further() {
    let (folder, bytes) = (Folder::new(), snapshot());
    for packed in [gzip(&bytes), zip(&[("snapshot", &bytes)])] {
        let path = folder.write("packed", &packed);
        let open = |limit: usize| Backup::open_with_limit(&path, limit as u64);
        open(bytes.len()).unwrap();
        assert_refused(open(bytes.len() - 1));
    }
    // The first page gives the length away, so the rest is not unpacked.
    let mut huge = bytes;
    huge[60] = 1;
    assert_refused(open(&gzip(&huge)));
}
