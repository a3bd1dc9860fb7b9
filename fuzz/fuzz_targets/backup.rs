//! No file makes the reader panic or hang. One that opens can be read whole, and so can its copy.

#![no_main]

use std::io::Write;

use k8s_enc::backup::Backup;
use k8s_enc::config::{Config, ProviderConfig, Registry, Rule};
use k8s_enc::rotation::{Census, CensusRow, RewriteOptions, Scan};
use k8s_enc::{Key, Op};

/// The encrypted rows, and how many other values there are. Only an audit knows a Secret by its content.
fn comparable(census: Census) -> (Vec<CensusRow>, u64) {
    let (plain, encrypted): (Vec<_>, _) = census.rows.into_iter().partition(|row| row.provider == "identity");
    (encrypted, plain.iter().map(|row| row.values).sum())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let Ok(backup) = Backup::open_with_limit(file.path(), 1 << 20) else {
        return;
    };
    for key in backup.keys(b"") {
        assert_eq!(backup.get(key).unwrap().unwrap().key, key);
    }
    let checksum = bytes.iter().fold(0, |sum, byte| sum ^ byte);
    let job = async move {
        let scan = Scan::new(&backup);
        let live = scan.audit().await?.live;
        // A census reads only the keys that start with a slash.
        if backup.keys(b"").eq(backup.keys(b"/")) {
            assert_eq!(comparable(live), comparable(scan.census().await?));
        }
        // A copy is synced to disk, which is slow, so only one input in 16 gets one.
        if checksum % 16 != 0 {
            return Ok(());
        }
        let key = ProviderConfig::AesCbc(vec![Key::new("old", [1; 32])]);
        let registry = Registry::new(Config::new([Rule::new(["*.*"], [key, ProviderConfig::Identity])])?)?;
        let copy = file.path().with_extension("new");
        match scan.reencrypt(&registry, &copy, RewriteOptions::new()).await {
            Ok(_) => std::fs::remove_file(copy).unwrap(),
            Err(error) => assert!(!error.to_string().contains("checking the new file"), "{error}"),
        }
        Ok(())
    };
    Op::new(job).wait().unwrap();
});
