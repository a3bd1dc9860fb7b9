//! What a plugin that hangs costs its client in sockets, memory and time.

use std::fs;
use std::io::Read;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::pin::Pin;
use std::task::{self, Waker};
use std::thread::sleep;
use std::time::{Duration, Instant};

use k8s_enc::config::KmsConfig;
use k8s_enc::kms::{Kms, Version};
use k8s_enc::{Chain, Op, Provider};

use crate::child::alone;
use crate::support::*;

pub(crate) fn client(socket: &Path, version: Version, timeout: Duration) -> Chain {
    let mut entry = KmsConfig::new(version, "k", format!("unix://{}", socket.display()));
    entry.timeout = timeout;
    chain([Kms::new("k", k8s_enc::grpc::connect(&entry).unwrap()).map(Provider::kms)])
}

/// Polls `op` once.
pub(crate) fn started<T>(mut op: Op<T>) -> Op<T> {
    _ = Pin::new(&mut op).poll(&mut task::Context::from_waker(Waker::noop()));
    op
}

pub(crate) fn started_write(chain: &Chain) -> Op<Vec<u8>> {
    started(chain.transform_to_storage(OBJECT, &cx()))
}

fn open_sockets() -> usize {
    let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

/// A listener that never accepts is what a stopped plugin looks like.
fn hung_plugin() -> (tempfile::TempDir, std::path::PathBuf, UnixListener) {
    let dir = tempfile::tempdir().unwrap();
    let socket = dir.path().join("kms.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    (dir, socket, listener)
}

#[test]
fn calls_that_time_out_one_after_another_share_two_sockets() {
    alone(|| {
        let (_dir, socket, _listener) = hung_plugin();
        let chain = client(&socket, Version::V1, Duration::from_millis(200));
        try_write(&chain).unwrap_err();
        let (before, mut writes, mut peak) = (open_sockets(), Vec::new(), 0);
        for _ in 0..500 {
            writes.push(started_write(&chain));
            sleep(Duration::from_millis(2));
            peak = peak.max(open_sockets());
        }
        assert!(peak <= before + 3, "{before} sockets became {peak}");
    });
}

#[test]
fn callers_that_give_up_early_still_find_a_successor() {
    let (_dir, socket, hung) = hung_plugin();
    let chain = client(&socket, Version::V1, Duration::from_millis(500));
    let first = started_write(&chain);
    let (mut stuck, _) = hung.accept().unwrap();
    drop(first);
    fs::remove_file(&socket).unwrap();
    let successor = UnixListener::bind(&socket).unwrap();
    successor.set_nonblocking(true).unwrap();

    let deadline = Instant::now() + Duration::from_secs(10);
    while successor.accept().is_err() {
        assert!(Instant::now() < deadline, "the client never dialled again");
        let _write = started_write(&chain);
        sleep(Duration::from_millis(20));
    }
    stuck.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    stuck.read_to_end(&mut Vec::new()).expect("the stuck connection was not closed");
}

#[test]
fn callers_that_give_up_early_leave_no_memory_behind() {
    alone(|| {
        let (_dir, socket, _listener) = hung_plugin();
        let chain = client(&socket, Version::V1, Duration::from_secs(3600));
        let resident_kib_after = |rounds| {
            for _ in 0..rounds {
                let _writes = [(); 50].map(|()| started_write(&chain));
                sleep(Duration::from_millis(10));
            }
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
            line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
        };
        let (warm, later) = (resident_kib_after(100), resident_kib_after(300));
        assert!(later < warm + 8192, "{warm} KiB became {later}");
    });
}
