//! The plugin server, with this crate's client.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use insta::assert_snapshot;
use k8s_enc::ErrorKind::{self, *};
use k8s_enc::config::KmsConfig;
use k8s_enc::grpc::Server;
use k8s_enc::kms::{Kms, Service, Status, V1Service, V2Service, Version, Wrapped};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{Chain, Error, Provider, Result, Secret};
use tempfile::TempDir;

use crate::support::*;

fn socket() -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("kms.sock");
    (dir, path)
}

fn both(fake: &FakeKms) -> [Service; 2] {
    [Service::v1(fake.clone()), Service::v2(fake.clone())]
}

fn start(socket: &Path) -> Result<Server> {
    Server::start(socket, both(&FakeKms::new()))
}

fn client(socket: &Path, version: Version) -> Chain {
    let endpoint = format!("unix:///{}", socket.to_str().unwrap().trim_start_matches('/'));
    let mut entry = KmsConfig::new(version, "k", endpoint);
    entry.timeout = Duration::from_secs(30);
    chain([Kms::new("k", k8s_enc::grpc::connect(&entry).unwrap()).map(Provider::kms)])
}

#[track_caller]
fn assert_serves(socket: &Path) {
    for version in [Version::V1, Version::V2] {
        assert_eq!(is_stale(&client(socket, version), &write(&client(socket, version), OBJECT)), Ok(false));
    }
}

#[test]
fn both_apis_are_served_to_the_owner_alone_until_the_server_is_dropped() {
    let (_dir, path) = socket();
    let server = start(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_serves(&path);
    drop(server);
    assert!(!path.exists());
}

/// tokio lets a task finish only 128 things before it has to yield, which a caller that blocks never does.
#[test]
fn a_tokio_task_can_block_on_any_number_of_calls() {
    let (_dir, path) = socket();
    let (_server, chain) = (start(&path).unwrap(), client(&path, Version::V1));
    let (sender, finished) = std::sync::mpsc::channel();
    let work = async move { sender.send((0..200).filter(|_| try_write(&chain).is_ok()).count()) };
    thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(runtime.spawn(work))
    });
    assert_eq!(finished.recv_timeout(Duration::from_secs(60)), Ok(200));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_abstract_name_is_free_again_after_a_shutdown() {
    use std::os::linux::net::SocketAddrExt;

    let (_dir, path) = socket();
    let name = PathBuf::from(format!("@{}", path.display()));
    for _ in 0..2 {
        let server = start(&name).unwrap();
        assert_eq!(kind(start(&name)), Unavailable);
        assert_serves(&name);
        server.shutdown().await.unwrap();
        wait_until_closed(&SocketAddr::from_abstract_name(path.to_str().unwrap()).unwrap());
    }
}

/// A process that another test is starting has a copy of each listener for a moment.
fn wait_until_closed(address: &SocketAddr) {
    for _ in 0..100 {
        if UnixStream::connect_addr(address).is_err() {
            return;
        }
        thread::sleep(Duration::from_millis(100));
    }
    panic!("{address:?} stays open");
}

/// Leaves a socket's file as a crash does.
fn leave_dead_socket(path: &Path) {
    drop(UnixListener::bind(path).unwrap());
    wait_until_closed(&SocketAddr::from_pathname(path).unwrap());
}

#[test]
fn of_many_servers_that_find_a_dead_socket_one_replaces_it() {
    for _ in 0..20 {
        let ((_dir, path), barrier) = (socket(), Barrier::new(4));
        leave_dead_socket(&path);
        let race = || {
            barrier.wait();
            start(&path)
        };
        let servers =
            thread::scope(|scope| [(); 4].map(|()| scope.spawn(race)).map(|one| one.join().unwrap()));
        assert_eq!(servers.iter().flatten().count(), 1, "{servers:?}");
        assert_serves(&path);
    }
}

#[test]
fn nothing_else_is_replaced() {
    let mut messages = Vec::new();
    let (dir, live) = socket();
    let _first = start(&live).unwrap();
    messages.push(message_of(start(&live).unwrap_err(), ErrorKind::Unavailable));
    assert_serves(&live);

    let [file, dead, link, folder] = ["file", "dead", "link", "folder"].map(|name| dir.path().join(name));
    fs::write(&file, "precious").unwrap();
    leave_dead_socket(&dead);
    symlink(&dead, &link).unwrap();
    fs::create_dir(&folder).unwrap();
    for path in [&file, &link, &folder] {
        messages.push(message_of(start(path).unwrap_err(), ErrorKind::InvalidInput));
    }
    assert!(fs::read(&file).unwrap() == b"precious" && link.is_symlink() && dead.exists() && folder.is_dir());
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_server_that_stops_leaves_its_successors_socket() {
    let (_dir, path) = socket();
    let first = start(&path).unwrap();
    fs::remove_file(&path).unwrap();
    let _second = start(&path).unwrap();
    first.shutdown().wait().unwrap();
    assert_serves(&path);
}

#[test]
fn a_bad_address_or_list_of_services_is_refused() {
    let mut messages = Vec::new();
    let ((dir, path), fake) = (socket(), FakeKms::new());
    for bad in
        [dir.path().join("no/folder"), dir.path().join("x".repeat(200)), dir.path().join("a\0b"), "".into()]
    {
        assert_eq!(kind(start(&bad)), InvalidInput, "{bad:?}");
    }
    messages.push(message_of(Server::start(&path, []).unwrap_err(), ErrorKind::InvalidInput));
    messages.push(message_of(
        Server::start(&path, [both(&fake), both(&fake)].concat()).unwrap_err(),
        ErrorKind::InvalidInput,
    ));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    let _server = Server::start(&path, [Service::v2(fake)]).unwrap();
    messages.push(message_of(
        client(&path, Version::V1).transform_to_storage(OBJECT, &cx()).wait().unwrap_err(),
        ErrorKind::Rejected,
    ));
    assert_snapshot!(messages.join("\n"));
}

/// Fails with this kind and a very long message, or panics.
struct Failing(Option<ErrorKind>);

impl V1Service for Failing {
    async fn encrypt(&self, _: &Secret) -> Result<Vec<u8>> {
        // It is in a tokio runtime, though the test has none.
        tokio::time::sleep(Duration::from_millis(1)).await;
        Err(Error::new(self.0.expect("told to panic"), format!("sealed{}", "🔒".repeat(10_000))))
    }

    async fn decrypt(&self, _: &[u8]) -> Result<Secret> {
        unreachable!()
    }
}

#[test]
fn kinds_become_codes_and_only_an_outage_or_a_panic_is_retryable() {
    for (given, says, expected) in [
        (Some(Unavailable), "Unavailable: sealed", Unavailable),
        (Some(Undecryptable), "InvalidArgument: sealed", Rejected),
        (Some(InvalidInput), "InvalidArgument: sealed", Rejected),
        (Some(UnknownKey), "NotFound: sealed", Rejected),
        (Some(Rejected), "FailedPrecondition: sealed", Rejected),
        (Some(InvalidConfig), "FailedPrecondition: sealed", Rejected),
        (None, "Internal: the service panicked", Unavailable),
    ] {
        let (_dir, path) = socket();
        let _server = Server::start(&path, [Service::v1(Failing(given))]).unwrap();
        let error = client(&path, Version::V1).transform_to_storage(OBJECT, &cx()).wait().unwrap_err();
        assert_eq!(error.kind(), expected);
        assert_says(error, says);
    }
}

/// Keeps the seed in an annotation, and the ID of its Encrypt in another.
struct Annotating;

impl V2Service for Annotating {
    async fn status(&self) -> Result<Status> {
        Ok(Status::healthy("id"))
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        let mut wrapped = Wrapped::new("id", [1; 1024]);
        wrapped.annotations.insert("seed.example".into(), seed.expose().repeat(1000));
        wrapped.annotations.insert("uid.example".into(), uid.into());
        Ok(wrapped)
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        let first_uid = &wrapped.annotations["uid.example"];
        assert!(uid.len() == 36 && first_uid.len() == 36 && uid.as_bytes() != first_uid);
        assert_eq!((&wrapped.key_id[..], &wrapped.ciphertext[..]), ("id", &[1; 1024][..]));
        Ok(wrapped.annotations["seed.example"][..32].into())
    }
}

#[test]
fn every_field_of_v2_passes_both_ways() {
    let (_dir, path) = socket();
    let _server = Server::start(&path, [Service::v2(Annotating)]).unwrap();
    assert_eq!(is_stale(&client(&path, Version::V2), &write(&client(&path, Version::V2), OBJECT)), Ok(false));
}

#[test]
fn a_call_that_is_under_way_ends_before_the_shutdown_does() {
    let ((_dir, path), fake) = (socket(), FakeKms::new());
    let server = Server::start(&path, both(&fake)).unwrap();
    fake.set_fault(Some(Fault::Hang));
    let write = client(&path, Version::V1).transform_to_storage(OBJECT, &cx());
    let write = thread::spawn(|| write.wait());
    while fake.calls().encrypt == 0 && !write.is_finished() {
        thread::sleep(Duration::from_millis(1));
    }
    let stopped = server.shutdown();
    assert!(!path.exists());
    thread::sleep(Duration::from_millis(50));
    fake.set_fault(None);
    stopped.wait().unwrap();
    write.join().unwrap().unwrap();
}

#[test]
fn a_client_that_speaks_something_else_is_cut_off_alone() {
    let (_dir, path) = socket();
    let _server = start(&path).unwrap();
    let _silent = UnixStream::connect(&path).unwrap();
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    for nonsense in
        [b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(), [&preface[..], &[0xff; 9]].concat()]
    {
        let mut stream = UnixStream::connect(&path).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream.write_all(&nonsense).unwrap();
        stream.read_to_end(&mut Vec::new()).expect("the connection stayed open");
    }
    assert_serves(&path);
}

#[test]
fn tenants_of_one_socket_share_one_connection() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    let dir = tempfile::tempdir().unwrap();
    let (plugin, relay) = (dir.path().join("plugin"), dir.path().join("relay"));
    let _server = Server::start(&plugin, [Service::v2(FakeKms::new())]).unwrap();
    let (runtime, connections) =
        (tokio::runtime::Runtime::new().unwrap(), std::sync::Arc::new(AtomicUsize::new(0)));
    let (listener, counted) =
        (runtime.block_on(async { tokio::net::UnixListener::bind(&relay) }).unwrap(), connections.clone());
    runtime.spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            counted.fetch_add(1, SeqCst);
            let mut plugin = tokio::net::UnixStream::connect(&plugin).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut plugin).await });
        }
    });
    let tenant = |number: usize| {
        let mut entry =
            KmsConfig::new(Version::V2, format!("t{number}"), format!("unix://{}", relay.display()));
        entry.timeout = std::time::Duration::from_secs(60);
        let kms = Kms::new(&entry.name, k8s_enc::grpc::connect(&entry).unwrap()).unwrap();
        kms.poll().wait().unwrap();
        kms
    };
    let mut tenants = Vec::from_iter((0..300).map(tenant));
    tenants.drain(..299);
    tenants[0].poll().wait().unwrap();
    assert_eq!(connections.load(SeqCst), 1);
}

#[test]
fn a_socket_gets_the_group_and_the_mode_that_were_asked_for() {
    use std::os::unix::fs::MetadataExt;

    use k8s_enc::grpc::SocketOptions;

    let folder = tempfile::tempdir().unwrap();
    let (socket, own) = (folder.path().join("kms"), folder.path().metadata().unwrap());
    // Only root may give a file to a group that it is not in.
    let group = if own.uid() == 0 { 4242 } else { own.gid() };
    let start = |socket: &std::path::Path, options| {
        Server::start_with(socket, [Service::v2(FakeKms::new())], options)
    };
    let of_group = SocketOptions::new().group(group);
    for (options, expected) in [
        (SocketOptions::new(), (own.gid(), 0o600)),
        (of_group, (group, 0o660)),
        (of_group.mode(0o620), (group, 0o620)),
    ] {
        let _server = start(&socket, options).unwrap();
        assert_eq!(socket.metadata().map(|file| (file.gid(), file.mode() & 0o7777)).unwrap(), expected);
    }
    assert!(start(&socket, of_group.mode(660)).is_err() && !socket.exists());
    assert!(start(format!("@{}", socket.display()).as_ref(), of_group).is_err());
}
