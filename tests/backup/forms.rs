//! Folders, tars and zstd, and a key's earlier values.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, thread};

use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::backup::Backup;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::files::*;
use crate::kine::Kine;
use crate::support::{message_of, path, wording};

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        builder.append(&header, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}

/// A folder, and each kind of archive.
fn every_form(folder: &Folder, members: &[(&str, &[u8])]) -> Vec<std::path::PathBuf> {
    for (name, bytes) in members {
        let path = folder.path("folder").join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    let tar = tar(members);
    let in_frames = [&b"\x50\x2a\x4d\x18\x01\0\0\0."[..], &zstd(&tar[..999]), &zstd(&tar[999..])].concat();
    let archives = [("gz", gzip(&tar)), ("zst", in_frames), ("zip", zip(members)), ("tar", tar)];
    archives.iter().map(|(name, bytes)| folder.write(name, bytes)).chain([folder.path("folder")]).collect()
}

#[test]
fn a_members_files_open_in_every_form_and_an_audit_accounts_for_each() {
    let mut messages = Vec::new();
    let (folder, database, packed) = (Folder::new(), database(), gzip(SECRET));
    let members = [
        ("member/snap/db", &database[..]),
        ("member/wal/0.wal", SECRET),
        ("notes", b"text"),
        ("old\x1b.gz", &packed),
    ];
    for path in every_form(&folder, &members) {
        let backup = Backup::open(&path).unwrap();
        assert_eq!(records(&backup), records(&open(&database).unwrap()));
        let audit = audit(&backup);
        assert_eq!(rows(&audit.other_files), [("secrets", "identity", 1)], "{path:?}");
        assert_eq!(audit.unread.len(), 1);
        messages.push(wording(&audit.unread[0]));
    }
    assert_eq!(open(&zstd(&snapshot())).unwrap().revision(), 48);
    assert_eq!(Backup::open(path("tests/corpus/backups/etcd-3.6.tar.zst")).unwrap().revision(), 48);
    symlink("/dev/zero", folder.path("folder/link")).unwrap();
    assert_eq!(audit(&Backup::open(folder.path("folder")).unwrap()).unread.len(), 2);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn kines_log_is_used_in_every_form() {
    let mut messages = Vec::new();
    let kine = Kine::new();
    (0..3).for_each(|i| kine.put_secret(i, None));
    let [database, log] = ["state.db", "state.db-wal"].map(|name| fs::read(kine.folder.path(name)).unwrap());
    for path in every_form(&Folder::new(), &[("db/state.db-wal", &log), ("db/state.db", &database)]) {
        assert_eq!(Backup::open(path).unwrap().keys(b"/").count(), 3);
    }
    for name in ["other.db-wal", "db/state.db-journal"] {
        messages.push(refusal_of(open(&tar(&[(name, &log), ("db/state.db", &database)]))));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn two_databases_or_none_are_refused_in_every_form() {
    let mut messages = Vec::new();
    let bytes = snapshot();
    for members in [[("a", &bytes[..]), ("b", &bytes)], [("a", b"text"), ("b", &gzip(&bytes))]] {
        for path in every_form(&Folder::new(), &members) {
            assert!(Backup::open(path).is_err());
        }
        messages.push(refusal_of(open(&tar(&members))));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn the_limit_is_for_all_members_together_and_no_name_becomes_a_path() {
    let mut messages = Vec::new();
    let (folder, bytes, zeros) = (Folder::new(), snapshot(), [0; 9000]);
    let escaped = folder.path("escaped");
    let members = [("../db", &bytes[..]), (escaped.to_str().unwrap(), &zeros), ("c", &zeros)];
    for packed in [tar(&members), zstd(&tar(&members)), zip(&members)] {
        let path = folder.write("packed", &packed);
        let open = |limit: usize| Backup::open_with_limit(&path, limit as u64);
        open(bytes.len() + 18_000).unwrap();
        messages.push(refusal_of(open(bytes.len() + 17_999)));
    }
    assert_eq!(folder.names(), ["packed"]);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_tar_or_a_zstd_that_is_cut_off_or_changed_or_goes_on_is_refused() {
    let mut messages = Vec::new();
    let whole = tar(&[("db", &database()), ("log", &[1; 2000])]);
    for len in [whole.len() - 513, whole.len() - 1024, whole.len() - 2000, 512 + database().len(), 9000] {
        assert!(open(&whole[..len]).is_err(), "{len}");
    }
    messages.push(refusal_of(open(&[&whole[..], &whole].concat())));
    let mut packed = zstd(&whole);
    assert!(open(&packed[..packed.len() - 1]).is_err());
    *packed.last_mut().unwrap() ^= 1;
    messages.push(refusal_of(open(&packed)));

    let mut builder = tar::Builder::new(Vec::new());
    builder.append_data(&mut tar::Header::new_gnu(), "a".repeat(2 << 20), &[][..]).unwrap();
    messages.push(refusal_of(open(&builder.into_inner().unwrap())));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_key_has_the_value_that_it_had_at_each_revision() {
    let mut messages = Vec::new();
    let (kine, key) = (Kine::new(), "/registry/secrets/default/a");
    for (key, is_deleted, value) in
        [("/x", false, "2"), (key, false, "3"), ("/x", false, "4"), (key, true, "3"), (key, false, "6")]
    {
        kine.append(key, is_deleted, value.as_bytes());
    }
    let at = |revision| -> k8s_enc::Result<_> {
        Ok(Backup::open(kine.checkpointed())?.get_at(key, revision)?.map(|record| record.value[0] - b'0'))
    };
    assert_eq!(
        [2, 3, 4, 5, 6].map(|revision| at(revision).unwrap()),
        [None, Some(3), Some(3), None, Some(6)]
    );
    let changes = Backup::open(kine.checkpointed()).unwrap().revisions(key).unwrap();
    assert!(changes.iter().map(|change| (change.revision, change.is_deletion)).eq([
        (3, false),
        (5, true),
        (6, false)
    ]));

    kine.run("DELETE FROM kine WHERE id IN (3, 5); UPDATE kine SET prev_revision = 5 WHERE id = 1");
    assert_eq!(at(5).unwrap(), None);
    for revision in [0, 4, 7] {
        messages.push(message_of(at(revision).unwrap_err(), ErrorKind::InvalidInput));
    }
    assert_snapshot!(messages.join("\n"));
}

/// People delete the rows that later ones have replaced, or all those of deleted keys, when kine's own compaction is stuck.
#[test]
fn a_file_whose_old_rows_were_deleted_by_hand_gives_the_right_value_or_none() {
    let (mut answered, mut refused) = (0, 0);
    for seed in 0..60 {
        let (kine, mut random, mut is_live) = (Kine::new(), fastrand::Rng::with_seed(seed), [false; 3]);
        for revision in 2..=14 {
            let name = random.usize(..3);
            is_live[name] = !is_live[name] || random.u8(..4) > 0;
            kine.append(&format!("/{name}"), !is_live[name], &[revision]);
        }
        let answers = || {
            let backup = Backup::open(kine.checkpointed()).unwrap();
            let questions = (0..3).flat_map(|name| (1..=14).map(move |revision| (name, revision)));
            Vec::from_iter(questions.map(|(name, at)| backup.get_at(format!("/{name}"), at).ok()))
        };
        let whole = answers();
        assert!(whole.iter().all(Option::is_some));
        let replaced = "id NOT IN (SELECT max(id) FROM kine GROUP BY name)";
        kine.run(&match seed % 3 {
            0 => format!("DELETE FROM kine WHERE id < {} AND {replaced}", random.u8(..15)),
            1 => format!("DELETE FROM kine WHERE id < 14 AND (deleted OR {replaced})"),
            _ => format!("DELETE FROM kine WHERE id % 3 = {} AND {replaced}", random.u8(..3)),
        });
        for (answer, right) in answers().into_iter().zip(whole) {
            assert!(answer.is_none() || answer == right, "seed {seed}: {answer:?} for {right:?}");
            *(if answer.is_some() { &mut answered } else { &mut refused }) += 1;
        }
    }
    assert!(answered > 800 && refused > 500, "{answered} and {refused}");
}

#[test]
fn no_member_is_passed_over_in_silence() {
    let mut messages = Vec::new();
    let bytes = snapshot();
    let mut twins = zip(&[("name-1", SECRET), ("name-2", &bytes)]);
    for at in Vec::from_iter(memchr::memmem::find_iter(&twins, b"name-1")) {
        twins[at + 5] = b'2';
    }
    messages.push(refusal_of(open(&twins)));
    messages.push(refusal_of(open(&[zip(&[("log", SECRET)]), zip(&[("db", &bytes)])].concat())));
    let backup =
        open(&tar(&[("._db-wal", b"\0\x05\x16\x07"), ("db", &bytes), ("old", b"\xfd7zXZ\0")])).unwrap();
    assert_eq!(audit(&backup).unread.len(), 1);

    let (kine, folder) = (Kine::new(), Folder::new());
    folder.write("state.db-wal.zst", &zstd(b"log"));
    messages.push(refusal_of(Backup::open(
        folder.write("state.db.zst", &zstd(&fs::read(kine.checkpointed()).unwrap())),
    )));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_tar_that_changes_while_it_is_unpacked_is_refused() {
    let (folder, is_over) = (Folder::new(), AtomicBool::new(false));
    let path = folder.write("tar", &tar(&[("db", &database())]));
    let mut file = fs::OpenOptions::new().append(true).open(&path).unwrap();
    let error = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                file.write_all(&[0; 512]).unwrap();
                thread::sleep(Duration::from_micros(200));
            }
        });
        let error = (0..500).find_map(|_| Backup::open(&path).err());
        is_over.store(true, Relaxed);
        error
    });
    assert_snapshot!(message_of(error.unwrap(), ErrorKind::Incomplete));
}
