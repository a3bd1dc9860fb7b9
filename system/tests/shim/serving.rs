//! Who may connect, what is refused at the start, long replies, and stopping.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Mutex, mpsc};

use tonic::Code;

use super::{PLAIN, SECRET, can_put, contains, has_seen, put, secrets_only, under};
use insta::assert_snapshot;
use testkit::grpc::{Client, field};
use testkit::servers::*;
use testkit::shims::Shim;
use testkit::support::{assert_says, wording};

#[test]
fn only_a_client_with_a_certificate_from_the_ca_is_served() {
    let (mut etcd, files, address) =
        (Etcd::new(Backend::Etcd36), Certificates::new(), format!("127.0.0.1:{}", free_port()));
    let etcd_url = etcd.start_with_tls(&files.flags(SERVING));
    etcd.wait();
    let shim =
        Shim::start_at(&address, &etcd_url, &secrets_only(), &files.flags(&format!("{SERVING} {CALLING}")));
    let url = format!("https://{address}");
    assert!(!can_put(&shim.url, Vec::new()) && !can_put(&url, files.flags("--cacert=@ca")));
    assert!(!can_put(&url, files.flags("--cacert=@ca --cert=@stranger --key=@stranger.key")));
    assert!(!has_seen(&etcd, SECRET) && shim.log().contains("refused a client"));
    assert!(can_put(&url, files.flags(CALLING)) && has_seen(&etcd, SECRET) && !has_seen(&etcd, PLAIN));

    let distrustful = Shim::start_at(
        &format!("127.0.0.1:{}", free_port()),
        &etcd_url,
        &secrets_only(),
        &files.flags("--cacert=@stranger"),
    );
    assert!(!can_put(&distrustful.url, Vec::new()));
    assert_says(distrustful.log(), "UnknownIssuer");
}

#[test]
fn a_socket_is_its_owners_alone_and_is_taken_over_only_from_the_dead() {
    let (mut etcd, dir) = (Etcd::new(Backend::Etcd36), tempfile::tempdir().unwrap());
    etcd.start_with(",unix://localhost:1", &[]);
    etcd.wait();
    let (path, etcd_url) =
        (dir.path().join("shim"), format!("unix://{}/localhost:1", etcd.dir.path().display()));
    let url = format!("unix://{}", path.display());
    let mut shim = Shim::start_at(&url, &etcd_url, &secrets_only(), &[""; 0]);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    let mut second = k8s_enc("shim");
    second.current_dir(&shim.dir).args(["--listen", &url, "--etcd", &etcd_url, "--config=config"]);
    assert_eq!(output(&mut second, b"").status.code(), Some(1));
    shim.process.0.kill().and_then(|()| shim.process.0.wait()).unwrap();
    shim.restart();
    assert!(can_put(&url, Vec::new()) && has_seen(&etcd, SECRET) && !has_seen(&etcd, PLAIN));
    etcd.ctl(&["del", SECRET], b"");
    ApiServer::start_at(&url, None).create_secrets(1);
    shim.process.signal(libc::SIGTERM);
    assert!(shim.process.0.wait().unwrap().success() && !path.exists());
}

#[test]
fn a_bad_flag_or_certificate_is_refused_at_the_start_by_name() {
    let mut messages = Vec::new();
    let files = Certificates::new();
    fs::write(files.path("config"), secrets_only().file()).unwrap();
    fs::write(files.path("junk"), "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n").unwrap();
    let (http, https) = ("--etcd=http://127.0.0.1:1", "--etcd=https://127.0.0.1:1");
    for (etcd, flags, culprit) in [
        (http, "--cert-file=absent --key-file=server.key", "--cert-file"),
        (http, "--cert-file=server.key --key-file=server.key", "--cert-file"),
        (http, "--cert-file=junk --key-file=server.key", "--cert-file"),
        (http, "--cert-file=expired --key-file=expired.key", "--cert-file"),
        (http, "--cert-file=server --key-file=client.key", "--key-file"),
        (http, "--cert-file=server --key-file=/dev/zero", "--key-file"),
        (http, "--cert-file=server --key-file=server.key --trusted-ca-file=junk", "--trusted-ca-file"),
        (http, "--cert-file=server --key-file=server.key --client-cert-auth", "--trusted-ca-file"),
        (
            http,
            "--cert-file=server --key-file=server.key --client-cert-auth=true --trusted-ca-file=expired",
            "--trusted-ca-file",
        ),
        (http, "--trusted-ca-file=ca", "--cert-file"),
        (http, "--cacert=ca", "--endpoints"),
        (https, "--cacert=/dev/zero", "--cacert"),
        (https, "--cacert=ca --cert=early --key=early.key", "--cert"),
        (https, "--cacert=ca --cert=client --key=client", "--key"),
        ("--etcd=http://127.0.0.1:1,ftp://a:hunter2@127.0.0.1:1", "", "--endpoints"),
    ] {
        let mut shim = k8s_enc("shim");
        shim.current_dir(files.path("")).args(["--listen=127.0.0.1:0", "--config=config", etcd]);
        let ended = output(shim.args(flags.split_whitespace()), b"");
        let said = String::from_utf8(ended.stderr).unwrap();
        assert!(
            ended.status.code() == Some(2) && said.contains(culprit) && !said.contains("hunter2"),
            "{flags}: {said}"
        );
        messages.push(wording(said.lines().next().unwrap()));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_reply_of_many_batches_comes_whole_also_within_a_transaction() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let shim = Shim::start(&etcd.url, &secrets_only());
    let (client, mut random) = (Client::new(&shim.url), fastrand::Rng::with_seed(1));
    let mut value =
        |i| format!("<{i}{}>", "x".repeat(if i % 97 == 0 { 200_000 } else { random.usize(..3000) }));
    let values = Vec::from_iter((0..500).map(&mut value));
    for (i, value) in values.iter().enumerate() {
        client.kv("Put", &put(&format!("{SECRET}{i:03}"), value)).message();
    }

    // etcdctl parses the replies, so a wrong length would show.
    let found = shim.ctl(&["get", "--prefix", "--print-value-only", SECRET]);
    assert!(found.lines().eq(&values));
    let mut txn = Command::new(tool("etcdctl"));
    let found =
        run(txn.args(["--endpoints", &shim.url, "txn"]), format!("\nget --prefix {SECRET}\n\n\n").as_bytes());
    assert!(found.lines().filter(|line| line.starts_with('<')).eq(&values));

    etcd.ctl(&["put", &format!("{SECRET}499"), "k8s:enc:aesgcm:v1:key1:damaged"], b"");
    let reply = client.kv("Range", &under("/registry/secrets"));
    assert_eq!((reply.status.code(), reply.messages.len()), (Code::DataLoss, 0));
}

#[test]
fn after_sigterm_a_call_under_way_finishes_a_watch_ends_and_nobody_new_is_served() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let ((is_held, has_arrived), (release, is_released)) = (mpsc::channel(), mpsc::channel::<()>());
    let is_released = Mutex::new(is_released);
    let relay = Relay::start(&etcd.url, move |bytes| {
        if contains(bytes, SECRET) {
            is_held.send(()).unwrap();
            _ = is_released.lock().unwrap().recv();
        }
    });
    let mut shim = Shim::start(&relay.url, &secrets_only());
    let (watcher, writer) = (Client::new(&shim.url), Client::new(&shim.url));
    let _silent = TcpStream::connect(shim.url.trim_start_matches("http://")).unwrap();
    let watch = watcher.watch(&field(1, "/idle"));
    let writing = std::thread::spawn(move || writer.kv("Put", &put(SECRET, PLAIN)).message());
    has_arrived.recv().unwrap();

    shim.process.signal(libc::SIGTERM);
    assert_eq!(watch.finish().status.code(), Code::Unavailable);
    assert!(TcpStream::connect(shim.url.trim_start_matches("http://")).is_err());
    assert!(shim.process.0.try_wait().unwrap().is_none());
    drop(release);
    writing.join().unwrap();
    assert!(shim.process.0.wait().unwrap().success() && has_seen(&etcd, SECRET), "{}", shim.log());
}

#[test]
fn a_member_that_denies_the_probe_is_alive() {
    let (mut etcd, files, health) =
        (Etcd::new(Backend::Etcd36), Certificates::new(), format!("127.0.0.1:{}", free_port()));
    let url = etcd.start_with_tls(&files.flags(&format!("{SERVING} --client-cert-auth --bcrypt-cost=4")));
    etcd.wait();
    for step in
        ["user add root:root", "user grant-role root root", "user add client --no-password", "auth enable"]
    {
        etcd.ctl(&Vec::from_iter(step.split(' ')), b"");
    }
    let flags = files.flags(&format!("{SERVING} {CALLING} --health-listen={health}"));
    let _shim = Shim::start_at("127.0.0.1:0", &url, &secrets_only(), &flags);
    let readyz =
        || run(Command::new("curl").args(["-sS", "--noproxy", "*", &format!("http://{health}/readyz")]), b"");
    eventually("the probe has an answer", || !readyz().contains("not answered yet"));
    assert_eq!(readyz(), "ok\n");
}
