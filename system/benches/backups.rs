//! The jobs on a snapshot, beside `sha256sum` and beside re-encrypting through a server. Linux only.
//!
//!     testkit/tools/install.sh
//!     cargo bench -p system --bench backups [-- MIB...]     the default is 100 1024
//!
//! Each job runs in a process of its own, and includes opening the file, which is in the page cache.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use benches::child;
use k8s_enc::backup::Backup;
use k8s_enc::config::ProviderConfig;
use k8s_enc::rotation::{RewriteOptions, Scan};
use pollster::block_on;
use tempfile::TempDir;

use testkit::servers::{Backend, Etcd, run};
use testkit::snapshots::{compact_and_defragment, etcd_files, restore, save};
use testkit::support::configs::{both, cbc, old, registry};

const ROUNDS: usize = 7;
const JOBS: [&str; 4] = ["census", "verify", "audit", "reencrypt"];
const USUAL_VALUE_LEN: u64 = 4000;

fn main() {
    if let Some(job) = child::job() {
        return child::measure(|| work(&job[0], Path::new(&job[1]), job[2].parse().unwrap()));
    }
    let mut sizes: Vec<u64> = env::args().filter_map(|arg| arg.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![100, 1024];
    }
    println!("| File | Secrets | Job | Seconds | Times `sha256sum` | Peak MiB | 48 MiB + 200 B a key |");
    println!("|--:|--:|---|--:|--:|--:|--:|");
    for &mebibytes in &sizes {
        measure(mebibytes, USUAL_VALUE_LEN);
    }
    for value_len in [200, 1 << 20] {
        measure(sizes[0], value_len);
    }
}

fn measure(mebibytes: u64, value_len: u64) {
    // The temporary directory may be in memory, where syncing a file costs nothing.
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (path, keys) = (folder.path().join("snapshot"), (mebibytes << 20).div_ceil(value_len + 150));
    make_snapshot(&path, keys, value_len);
    let file = format!("{} MiB | {keys} of {value_len} B", fs::metadata(&path).unwrap().len() >> 20);

    // The jobs take turns, so that a slow moment of the machine harms no one of them.
    let (mut hashing, mut jobs) = (f64::INFINITY, JOBS.map(|job| (job, f64::INFINITY, 0.0_f64)));
    for _ in 0..ROUNDS {
        hashing = hashing.min(seconds(|| _ = run(Command::new("sha256sum").arg(&path), b"")));
        for (job, best, peak) in &mut jobs {
            let (seconds, mebibytes) = child::run(&[job, path.to_str().unwrap(), &keys.to_string()]);
            (*best, *peak) = (best.min(seconds), peak.max(mebibytes));
            _ = fs::remove_file(path.with_extension("new"));
        }
    }
    let print = |job: &str, seconds: f64, memory: &str| {
        println!("| {file} | {job} | {seconds:.2} | {:.2} | {memory} |", seconds / hashing);
    };
    print("`sha256sum`", hashing, " | ");
    for (job, best, peak) in jobs {
        print(job, best, &format!("{peak:.0} | {}", 48 + ((200 * keys) >> 20)));
    }
    if value_len == USUAL_VALUE_LEN {
        print("restore, rewrite, compact, defrag, save", seconds(|| through_a_server(&path, keys)), " | ");
    }
}

/// Loads Secrets straight into the file of an empty etcd, and encrypts them with aescbc.
fn make_snapshot(path: &Path, keys: u64, value_len: u64) {
    let plain = path.with_extension("plain");
    save(&Etcd::started_as(Backend::Etcd36, &[]), &plain);
    let file = fs::File::options().write(true).open(&plain).unwrap();
    let hash_len = 32;
    file.set_len(file.metadata().unwrap().len() - hash_len).unwrap();
    run(etcd_files().arg("fill").arg(&plain).args([keys, value_len].map(|n| n.to_string())), b"");
    let (backup, registry) =
        (Backup::open(&plain).unwrap(), registry("*.*", [cbc("old", 1), ProviderConfig::Identity]));
    block_on(Scan::new(&backup).reencrypt(&registry, path, RewriteOptions::new())).unwrap();
    fs::remove_file(plain).unwrap();
}

fn work(job: &str, path: &Path, keys: u64) {
    let backup = Backup::open(path).unwrap();
    let (scan, new) = (Scan::new(&backup), path.with_extension("new"));
    let done = match job {
        "census" => block_on(scan.census()).unwrap().rows[0].values,
        "verify" => block_on(scan.verify(&old())).unwrap().summary().current,
        "audit" => block_on(scan.audit()).unwrap().live.rows[0].values,
        _ => block_on(scan.reencrypt(&both(), new, RewriteOptions::new())).unwrap().rewritten,
    };
    assert_eq!(done, keys);
}

/// etcd is spared its syncs, since this copy of it is thrown away.
fn through_a_server(path: &Path, keys: u64) {
    let mut etcd = restore(Backend::Etcd36, path, &[]);
    etcd.start_with("", &["--unsafe-no-fsync", "--quota-backend-bytes=8589934592"]);
    etcd.wait();
    let report = block_on(Scan::new(&etcd.store()).rewrite(&both(), RewriteOptions::new())).unwrap();
    assert_eq!(report.summary().rewritten, keys);
    compact_and_defragment(&etcd);
    save(&etcd, &path.with_extension("new"));
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
