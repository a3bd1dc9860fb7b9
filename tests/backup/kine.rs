//! kine's file, made here with kine's table.

use std::fs;

use insta::assert_snapshot;
use k8s_enc::Context;
use k8s_enc::ErrorKind;
use k8s_enc::backup::{Backup, Format};
use k8s_enc::config::Registry;
use k8s_enc::rotation::{RewriteOptions, Scan};
use pollster::block_on;
use rusqlite::{Connection, params};

use crate::files::*;
use crate::support::configs::{both, new, old};
use crate::support::{assert_says, message_of};

pub(crate) struct Kine {
    pub(crate) connection: Connection,
    pub(crate) folder: Folder,
}

impl Kine {
    /// Everything after the table stays in the log until a checkpoint.
    pub(crate) fn new() -> Self {
        let folder = Folder::new();
        let connection = Connection::open(folder.path("state.db")).unwrap();
        let schema = "PRAGMA synchronous = OFF;
            CREATE TABLE kine (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, created INTEGER, deleted INTEGER,
                create_revision INTEGER, prev_revision INTEGER, lease INTEGER, value BLOB, old_value BLOB);
            CREATE UNIQUE INDEX kine_name_prev_revision_uindex ON kine (name, prev_revision);
            INSERT INTO kine VALUES (1, 'compact_rev_key', 1, 0, 0, 0, 0, x'', NULL);
            PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0";
        connection.execute_batch(schema).unwrap();
        Self { connection, folder }
    }

    /// 20 Secrets, written in plaintext and then under the old key. The last one is then deleted.
    fn rotated() -> Self {
        let kine = Self::new();
        (0..20).for_each(|i| kine.put_secret(i, None));
        (0..20).for_each(|i| kine.put_secret(i, Some(&old())));
        kine.append(&key(19), true, b"");
        kine
    }

    pub(crate) fn put_secret(&self, i: usize, registry: Option<&Registry>) {
        let (key, plain) = (key(i), [SECRET, &[b' '; 600]].concat());
        let seal = |registry: &Registry| {
            registry.chain("secrets").transform_to_storage(&plain, &Context::new(&key)).wait().unwrap()
        };
        self.append(&key, false, &registry.map_or(plain.clone(), seal));
    }

    pub(crate) fn append(&self, key: &str, is_deleted: bool, value: &[u8]) {
        let sql = "INSERT INTO kine (name, created, deleted, create_revision, prev_revision, lease, value, old_value)
            SELECT ?1, ifnull(deleted, 1), ?2, iif(deleted, 0, iif(created, id, ifnull(create_revision, 0))), ifnull(max(id), 0), 60, ?3, value
            FROM kine WHERE name = ?1";
        self.connection.execute(sql, params![key, is_deleted, value]).unwrap();
    }

    /// The path of its file, with everything in it.
    pub(crate) fn checkpointed(&self) -> std::path::PathBuf {
        self.run("PRAGMA wal_checkpoint(TRUNCATE)");
        self.folder.path("state.db")
    }

    pub(crate) fn run(&self, sql: &str) {
        self.connection.execute_batch(sql).unwrap();
    }

    /// The database and its log, as a kill would leave them.
    pub(crate) fn files(&self) -> [Vec<u8>; 2] {
        ["state.db", "state.db-wal"].map(|name| fs::read(self.folder.path(name)).unwrap())
    }

    pub(crate) fn backup(&self) -> Backup {
        open_both(&self.files()).unwrap()
    }
}

const COMPACT: &str = "DELETE FROM kine WHERE id IN (SELECT prev_revision FROM kine)";
pub(crate) const CHECKPOINT: &str = "PRAGMA wal_checkpoint(TRUNCATE)";

pub(crate) fn key(i: usize) -> String {
    format!("/registry/secrets/default/s{i}")
}

/// Also checks that nothing is made or changed beside the files.
fn open_both([database, log]: &[Vec<u8>; 2]) -> k8s_enc::Result<Backup> {
    let folder = Folder::new();
    let paths = [folder.write("state.db", database), folder.write("state.db-wal", log)];
    let backup = Backup::open(&paths[0])?;
    audit(&backup);
    assert_eq!(folder.names(), ["state.db", "state.db-wal"]);
    assert!(fs::read(&paths[0]).unwrap() == *database && fs::read(&paths[1]).unwrap() == *log);
    Ok(backup)
}

#[test]
fn the_rows_are_the_same_in_the_log_in_the_file_and_in_an_archive() {
    let kine = Kine::rotated();
    let in_log = kine.backup();
    assert_eq!((in_log.format(), in_log.revision()), (Format::Kine, 42));
    assert_eq!(block_on(Scan::new(&in_log).verify(&old())).unwrap().summary().current, 19);
    let first = in_log.get(key(0)).unwrap().unwrap();
    assert_eq!((first.mod_revision, first.lease), (22, 60));

    kine.run(CHECKPOINT);
    let [database, _] = kine.files();
    assert_eq!(records(&kine.backup()), records(&in_log));
    for file in [gzip(&database), zip(&[("state.db", &database)]), database] {
        assert_eq!(records(&open(&file).unwrap()), records(&in_log));
    }
}

#[test]
fn a_log_or_a_journal_that_would_be_passed_over_is_refused() {
    let mut messages = Vec::new();
    let kine = Kine::rotated();
    kine.run(CHECKPOINT);
    let [database, _] = kine.files();
    for suffix in ["-wal", "-wal.gz", "-journal", "-journal.gz"] {
        let (folder, name) = (Folder::new(), format!("state.db{suffix}"));
        folder.write(&name, b"log");
        messages.push(refusal_of(Backup::open(folder.write("state.db", &database))));
        messages.push(refusal_of(Backup::open(folder.write("state.db.gz", &gzip(&database)))));
        messages.push(refusal_of(open(&zip(&[("state.db", &database), (&name, b"log")]))));
    }
    kine.put_secret(20, None);
    kine.folder.write("state.db-wal.gz", b"the log, packed");
    assert_eq!(Backup::open(kine.folder.path("state.db")).unwrap().revision(), 43);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn nothing_is_reencrypted_from_a_file_that_kine_has_written_to_since() {
    let mut messages = Vec::new();
    for is_log_empty in [false, true] {
        let (kine, folder) = (Kine::rotated(), Folder::new());
        if is_log_empty {
            kine.run(CHECKPOINT);
        }
        let backup = Backup::open(kine.folder.path("state.db")).unwrap();
        kine.put_secret(20, None);
        let result =
            block_on(Scan::new(&backup).reencrypt(&both(), folder.path("new"), RewriteOptions::new()));
        messages.push(message_of(result.unwrap_err(), ErrorKind::Incomplete));
        assert_eq!(folder.names(), [""; 0]);
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_live_secret_in_plaintext_does_not_make_a_wrong_root_pass() {
    let kine = Kine::new();
    kine.put_secret(0, None);
    let layout = k8s_enc::resource::KubernetesLayout::new().root("/other");
    let audit = block_on(Scan::new(&kine.backup()).layout(layout).audit()).unwrap();
    assert_eq!(rows(&audit.live), [("secrets", "identity", 1)]);
    assert_snapshot!(message_of(audit.check().unwrap_err(), ErrorKind::Incomplete));
}

#[test]
fn the_audit_searches_tables_that_are_not_kines() {
    let kine = Kine::rotated();
    kine.run("CREATE TABLE saved AS SELECT name, value FROM kine");
    kine.run(&format!("{COMPACT}; UPDATE kine SET old_value = NULL; VACUUM; {CHECKPOINT}"));
    assert!(plain_secrets_in_free_space(&kine) >= 20);
    assert_eq!(plain_secrets_in_free_space(&kine), occurrences(&kine.files().concat(), SECRET));
}

#[test]
fn the_backup_can_be_read_while_an_audit_reports_its_progress() {
    let (backup, (sender, read)) = (Kine::rotated().backup(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        block_on(Scan::new(&backup).on_progress(|_| _ = sender.send(backup.get(key(0)).is_ok())).audit())
    });
    assert_eq!(read.recv_timeout(std::time::Duration::from_secs(30)), Ok(true));
}

#[test]
fn reencryption_refuses_the_config_that_k3s_keeps_in_the_store() {
    let (kine, folder) = (Kine::rotated(), Folder::new());
    kine.append("/bootstrap/0123456789ab", false, b"sealed under the token");
    let backup = kine.backup();
    let reencrypt = |risk| {
        block_on(Scan::new(&backup).allow(risk).reencrypt(&both(), folder.path("new"), RewriteOptions::new()))
    };
    let refusal = reencrypt(None).unwrap_err();
    assert_says(&refusal, "k3s");
    reencrypt(refusal.risk()).unwrap();
}

#[test]
fn a_log_that_is_used_again_or_has_an_unfinished_transaction_is_read_as_sqlite_reads_it() {
    let kine = Kine::rotated();
    kine.run("PRAGMA wal_checkpoint(RESTART)");
    kine.put_secret(20, None);
    assert_eq!(kine.backup().revision(), 43);
    kine.run("PRAGMA cache_size = 1; BEGIN");
    kine.append(&key(21), false, &[1; 300_000]);
    assert!(occurrences(&kine.files()[1], &[1; 4000]) > 0);
    assert_eq!(kine.backup().revision(), 43);
    kine.run("ROLLBACK");
    kine.put_secret(22, None);
    assert_eq!(kine.backup().keys(b"/registry/secrets/default/s2").count(), 3);
}

#[test]
fn damage_to_either_file_is_refused() {
    let mut messages = Vec::new();
    let kine = Kine::rotated();
    let [database, log] = kine.files();
    let flipped = |bytes: &[u8], at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
    let with_log = |log: Vec<u8>| open_both(&[database.clone(), log]);
    messages.push(refusal_of(with_log(flipped(&log, 17))));
    messages.push(refusal_of(with_log(flipped(&log, log.len() / 2))));
    messages.push(refusal_of(with_log(log[..log.len() - 100].into())));
    // The last frame may be one that a kill interrupted.
    assert_eq!(with_log(flipped(&log, log.len() - 1)).unwrap().revision(), 41);

    kine.run(CHECKPOINT);
    let [database, _] = kine.files();
    messages.push(refusal_of(open(&database[..database.len() - 4096])));
    messages.push(refusal_of(open(&database[..50])));
    for page in (4096..database.len()).step_by(4096) {
        messages.push(refusal_of(open(&flipped(&database, page))));
    }
    kine.run("ALTER TABLE kine RENAME TO other; CREATE VIEW kine AS SELECT * FROM other");
    messages.push(refusal_of(open_both(&kine.files())));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn the_log_of_another_database_is_named_as_such() {
    let other = Kine::rotated();
    other.run(CHECKPOINT);
    other.put_secret(20, None);
    let ([_, log], database) = (other.files(), fs::read(Kine::new().folder.path("state.db")).unwrap());
    assert_snapshot!(refusal_of(open_both(&[database, log])));
}

#[test]
fn random_damage_never_panics() {
    let kine = Kine::rotated();
    kine.run(&format!("{COMPACT}; {CHECKPOINT}"));
    let (mut random, [database, _], mut refused) = (fastrand::Rng::with_seed(3), kine.files(), 0);
    for _ in 0..300 {
        let mut damaged = database.clone();
        damaged[random.usize(..database.len() / 4096) * 4096 + random.usize(..110)] = random.u8(..);
        match open(&damaged) {
            Ok(backup) => _ = block_on(Scan::new(&backup).audit()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 20, "{refused}");
}

#[test]
fn the_audit_follows_plaintext_from_place_to_place() {
    let kine = Kine::rotated();
    let in_log = audit(&kine.backup());
    assert_eq!(rows(&in_log.history), [("secrets", "old", 1), ("secrets", "identity", 20)]);
    assert_eq!(rows(&in_log.old_values), [("secrets", "old", 1), ("secrets", "identity", 20)]);
    assert_eq!(plain_secrets_in_free_space(&kine) + 40, occurrences(&kine.files().concat(), SECRET));

    kine.run(&format!("{COMPACT}; VACUUM; {CHECKPOINT}"));
    let compacted = kine.backup();
    assert_eq!(rows(&audit(&compacted).history), []);
    assert_eq!(rows(&audit(&compacted).old_values), [("secrets", "old", 1), ("secrets", "identity", 19)]);
    assert!(compacted.get_deleted(key(19)).unwrap().unwrap().value.starts_with(b"k8s:enc:aescbc"));

    kine.run(&format!("UPDATE kine SET old_value = NULL; {CHECKPOINT}"));
    assert!(plain_secrets_in_free_space(&kine) > 0);
    assert_eq!(plain_secrets_in_free_space(&kine), occurrences(&kine.files().concat(), SECRET));

    kine.run(&format!("VACUUM; {CHECKPOINT}"));
    assert_eq!((plain_secrets_in_free_space(&kine), occurrences(&kine.files().concat(), SECRET)), (0, 0));
}

fn plain_secrets_in_free_space(kine: &Kine) -> u64 {
    let audit = audit(&kine.backup());
    rows(&audit.free_space)
        .iter()
        .filter(|row| (row.0, row.1) == ("secrets", "identity"))
        .map(|row| row.2)
        .sum()
}

#[test]
fn free_space_gives_the_names_of_keys_and_kms_key_ids() {
    let kine = Kine::new();
    let k3s_name = "aescbckey-2025-01-02T03:04:05Z";
    kine.append(&key(0), false, format!("k8s:enc:aescbc:v1:{k3s_name}:{}", "x".repeat(32)).as_bytes());
    kine.append(&key(1), false, b"k8s:enc:kms:v2:vault:\n\x03abc\x12\x05kek-7\x1a\x03xyz\x28\x01");
    kine.append("/registry/example.com/widgets/default/w", false, br#"{"apiVersion":"example.com/v1"}"#);
    kine.run(&format!("DELETE FROM kine WHERE id > 1; {CHECKPOINT}"));
    let free_space = audit(&kine.backup()).free_space;
    let expected =
        [("secrets", k3s_name, 1), ("secrets", "vault", 1), ("widgets.example.com", "identity", 1)];
    assert_eq!(rows(&free_space), expected);
    assert_eq!(free_space.rows[1].kms_key_id.as_deref(), Some("kek-7"));
}

#[test]
fn a_reencrypted_file_has_only_the_live_rows() {
    let (backup, folder) = (Kine::rotated().backup(), Folder::new());
    let summary = block_on(Scan::new(&backup).reencrypt(&both(), folder.path("new"), RewriteOptions::new()));
    assert_eq!((summary.unwrap().rewritten, folder.names()), (19, vec!["new".to_owned()]));

    let (copy, bytes) = (Backup::open(folder.path("new")).unwrap(), fs::read(folder.path("new")).unwrap());
    assert_eq!(block_on(Scan::new(&copy).verify(&new())).unwrap().summary().current, 19);
    assert_eq!((copy.revision(), occurrences(&bytes, SECRET), occurrences(&bytes, b":old:")), (42, 0, 0));
    let text = |path, sql: &str| -> String {
        Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    };
    let summary = "SELECT concat_ws(' ', count(*), count(old_value), (SELECT prev_revision FROM kine WHERE id = 1),
        (SELECT concat_ws(',', created, deleted, create_revision, prev_revision, lease) FROM kine WHERE id = 22),
        (SELECT seq FROM sqlite_sequence), (SELECT name FROM sqlite_schema WHERE type = 'index')) FROM kine";
    assert_eq!(text(folder.path("new"), summary), "21 0 42 0,0,2,2,60 42 kine_name_prev_revision_uindex");
}

#[test]
fn reencryption_refuses_to_lose_a_table_or_to_meet_an_old_log() {
    let mut messages = Vec::new();
    let (kine, folder) = (Kine::rotated(), Folder::new());
    let reencrypt = |name| {
        block_on(Scan::new(&kine.backup()).reencrypt(&both(), folder.path(name), RewriteOptions::new()))
    };
    folder.write("new-wal", b"log");
    messages.push(message_of(reencrypt("new").unwrap_err(), ErrorKind::InvalidInput));
    folder.write("next-journal", b"journal");
    messages.push(message_of(reencrypt("next").unwrap_err(), ErrorKind::InvalidInput));
    kine.run("CREATE TABLE notes (text)");
    messages.push(message_of(reencrypt("other").unwrap_err(), ErrorKind::InvalidInput));
    assert_eq!(folder.names(), ["new-wal", "next-journal"]);
    assert_snapshot!(messages.join("\n"));
}
