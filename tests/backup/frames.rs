//! Files that hold compression frames, or YAML.

use k8s_enc::backup::Backup;
use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::rotation::{Census, RewriteOptions, Scan};
use pollster::block_on;

use crate::files::*;
use crate::kine::{CHECKPOINT, Kine, key};
use crate::support::configs::*;
use crate::support::frames::frame;

fn secret(i: usize) -> Vec<u8> {
    frame(&[SECRET, format!("secret number {i}; ").repeat(60).as_bytes()].concat())
}

fn compressed(census: &Census) -> Vec<(&str, u64)> {
    census.rows.iter().filter(|row| row.compressed > 0).map(|row| (&*row.resource, row.compressed)).collect()
}

#[test]
fn an_audit_finds_compressed_secrets_in_every_place_and_under_any_key() {
    let kine = Kine::new();
    (0..300).for_each(|i| kine.append(&format!("/elsewhere/s{i}"), false, &secret(i)));
    (0..300).for_each(|i| kine.append(&format!("/elsewhere/s{i}"), false, b"replaced"));
    kine.append(&key(0), false, &secret(0));
    kine.run(&format!("VACUUM; {CHECKPOINT}"));
    assert_eq!(occurrences(&kine.files().concat(), SECRET), 0);
    let found = audit(&kine.backup());
    let places = [&found.live, &found.history, &found.old_values].map(compressed);
    assert_eq!(places, [[("secrets", 1)], [("secrets", 300)], [("secrets", 300)]]);

    kine.run(&format!("DELETE FROM kine WHERE name LIKE '/elsewhere/%'; {CHECKPOINT}"));
    let (found, frames) = (audit(&kine.backup()), occurrences(&kine.files().concat(), b"\0k8s\x01"));
    let in_free_space = compressed(&found.free_space);
    // SQLite may have overwritten the stream of a frame whose start is left.
    assert_eq!(in_free_space.iter().map(|row| row.1).sum::<u64>() + 1, frames);
    assert!(in_free_space.iter().any(|&(resource, values)| resource == "secrets" && values >= 300));
}

#[test]
fn yaml_and_compressed_json_are_found_in_free_space_by_their_keys() {
    let kine = Kine::new();
    kine.append(&key(0), false, b"apiVersion: v1\ndata:\n  k: dg==\nkind: Secret\n");
    kine.append(&key(1), false, &frame(format!(r#"{{"kind":"Secret","k":"{:200}"}}"#, "").as_bytes()));
    kine.run(&format!("DELETE FROM kine WHERE id > 1; {CHECKPOINT}"));
    assert_eq!(rows(&audit(&kine.backup()).free_space), [("secrets", "identity", 2)]);
}

#[test]
fn reencryption_keeps_each_frame_byte_for_byte() {
    let (kine, folder) = (Kine::new(), Folder::new());
    (0..5).for_each(|i| kine.append(&key(i), false, &secret(i)));
    let mut backup = kine.backup();
    for (name, registry) in [("first", registry("*.*", [cbc("old", 1), Identity])), ("second", both())] {
        let summary =
            block_on(Scan::new(&backup).reencrypt(&registry, folder.path(name), RewriteOptions::new()));
        assert_eq!(summary.unwrap().rewritten, 5);
        backup = Backup::open(folder.path(name)).unwrap();
    }
    for i in 0..5 {
        let record = backup.get(key(i)).unwrap().unwrap();
        assert_eq!(block_on(Scan::new(&backup).decrypt(&new(), &record)).unwrap(), secret(i));
    }
}
