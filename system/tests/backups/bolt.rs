//! The reader and the writer, against Go's bbolt on generated databases.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_enc::backup::Backup;
use k8s_enc::config::ProviderConfig;
use k8s_enc::rotation::{Census, RewriteOptions, Scan};
use pollster::block_on;
use serde_json::{Value, json};
use tempfile::TempDir;

use testkit::servers::run;
use testkit::snapshots::etcd_files;
use testkit::support::configs::{gcm, registry};

/// What bbolt finds in the file, once its own check has passed.
fn dump(path: &Path) -> Value {
    serde_json::from_str(&run(etcd_files().arg("dump").arg(path), b"")).unwrap()
}

fn assert_reads_as_go_does(backup: &Backup, dump: &Value) {
    let live = dump["live"].as_object().unwrap();
    assert!(backup.keys(b"").eq(live.keys().map(String::as_bytes)));
    for (key, expected) in live {
        let record = backup.get(key).unwrap().unwrap();
        assert_eq!(json!(BASE64_STANDARD.encode(&record.value)), expected["value"], "{key}");
        assert_eq!(record.mod_revision, expected["mod_revision"], "{key}");
        assert_eq!(record.lease, expected["lease"].as_i64().unwrap_or(0), "{key}");
    }
    assert_eq!(backup.revision(), dump["revision"]);
    let audit = block_on(Scan::new(backup).audit()).unwrap();
    let count = |census: &Census| census.rows.iter().map(|row| row.values).sum::<u64>();
    assert_eq!(count(&audit.live) + count(&audit.history), dump["puts"]);
}

/// Leaves only what a re-encryption must keep.
fn kept(mut dump: Value) -> Value {
    dump["live"].as_object_mut().unwrap().values_mut().for_each(|record| record["value"] = Value::Null);
    (dump["buckets"]["meta"], dump["puts"]) = (Value::Null, Value::Null);
    dump
}

#[test]
fn go_and_we_read_each_others_files_at_every_page_size() {
    let registry = registry("secrets", [gcm("new", 2), ProviderConfig::Identity]);
    for (page_size, seed) in [1024, 4096, 16384, 65536].into_iter().zip((0..).step_by(3)) {
        for seed in seed..seed + 3 {
            println!("page size {page_size}, seed {seed}");
            let folder = TempDir::new().unwrap();
            let (old, new) = (folder.path().join("old"), folder.path().join("new"));
            run(etcd_files().arg("generate").arg(&old).args([page_size, seed].map(|n| n.to_string())), b"");
            let (backup, old_dump) = (Backup::open(&old).unwrap(), dump(&old));
            assert_reads_as_go_does(&backup, &old_dump);

            block_on(Scan::new(&backup).reencrypt(&registry, &new, RewriteOptions::new())).unwrap();
            let new_dump = dump(&new);
            assert_reads_as_go_does(&Backup::open(&new).unwrap(), &new_dump);
            assert_eq!(new_dump["puts"], backup.keys(b"").count());
            assert!(kept(new_dump) == kept(old_dump));
        }
    }
}
