//! Whom the shim lets in, and where it lets values go.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use k8s_enc::config::{Config, ProviderConfig, Rule};
use tonic::Code;

use super::{PLAIN, SECRET, assert_fails, can_put, has_seen, put, secrets_only};
use testkit::grpc::{Action, Client, Proxy, field, framed, head, integer};
use testkit::servers::*;
use testkit::shims::Shim;
use testkit::support::assert_says;
use testkit::support::configs::{config, gcm};

const SECRET_OBJECT: &str =
    r#"{"apiVersion":"v1","kind":"Secret","data":"a-plaintext-that-etcd-must-not-see"}"#;

/// What a shim says that refuses to start, or `None` if it listens.
fn refusal(files: &Certificates, flags: &str) -> Option<String> {
    let (mut shim, log) = (k8s_enc("shim"), files.path("log"));
    fs::write(files.path("config"), secrets_only().file()).unwrap();
    let mut shim =
        Process::logged(shim.args(files.flags(&format!("--config=@config {flags}"))), log.as_ref());
    let said = || fs::read_to_string(&log).unwrap();
    eventually("it listens or ends", || {
        said().contains("listening on") || shim.0.try_wait().unwrap().is_some()
    });
    shim.0
        .try_wait()
        .unwrap()
        .inspect(|status| assert_eq!(status.code(), Some(2), "{}", said()))
        .map(|_| said())
}

#[test]
fn it_lends_its_rights_to_nobody_unless_that_is_asked_for() {
    let (files, etcd) = (Certificates::new(), format!("127.0.0.1:{}", free_port()));
    let lending = format!("--etcd=https://{etcd} {CALLING}");
    for flags in [
        format!("--listen=127.0.0.1:0 {lending}"),
        format!("--listen=127.0.0.1:0 {lending} --cert-file=@server --key-file=@server.key"),
        "--listen=127.0.0.1:0 --etcd=unix://@etcd.sock".into(),
        // This address is for documentation, so no machine can listen on it.
        format!("--listen=192.0.2.1:0 --etcd=http://{etcd}"),
    ] {
        assert_says(refusal(&files, &flags).expect(&flags), "--allow-anonymous-clients");
    }
    for flags in [
        format!("--listen=localhost:0 --etcd=http://{etcd}"),
        format!("--listen=127.0.0.1:0 {lending} {SERVING}"),
        format!("--listen=unix://@shim.sock {lending}"),
        format!("--listen=127.0.0.1:0 {lending} --allow-anonymous-clients"),
    ] {
        assert_eq!(refusal(&files, &flags), None, "{flags}");
    }
}

#[test]
fn a_user_and_a_password_in_an_address_are_refused() {
    let files = Certificates::new();
    for flags in [
        "--listen=127.0.0.1:0 --etcd=http://root:hunter2\\@127.0.0.1:1",
        "--listen=127.0.0.1:0 --etcd=root:hunter2\\@127.0.0.1:1",
        "--listen=127.0.0.1:0 --etcd=http://127.0.0.1:1 --advertise-client-url=http://root:hunter2\\@127.0.0.1:1",
    ] {
        let said = refusal(&files, flags).expect(flags);
        assert!(said.contains("password") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_client_that_syncs_its_endpoints_stays_with_the_shim() {
    for backend in [Backend::Etcd34, Backend::Etcd37, Backend::KineSqlite] {
        let etcd = Etcd::started_as(backend, &[]);
        let shim = Shim::start(&etcd.url, &secrets_only());
        let members = shim.ctl(&["member", "list"]);
        assert!(members.contains(&shim.url) && !members.contains(&etcd.url), "{members}");
        if !backend.is_kine() {
            let endpoints =
                run(Command::new(tool("etcd-files")).args(["sync", &shim.url, SECRET, PLAIN]), b"");
            assert!(endpoints.trim() == shim.url && has_seen(&etcd, SECRET) && !has_seen(&etcd, PLAIN));
            let flag = "--advertise-client-url=https://shim.example:1";
            let members = Shim::start_with(&etcd.url, &secrets_only(), &[flag]).ctl(&["member", "list"]);
            assert_says(members, "https://shim.example:1");
        }
    }
}

#[test]
fn endpoints_of_two_stores_are_refused_at_the_start() {
    let (files, first, second) = (Certificates::new(), Etcd::started(), Etcd::started());
    let (copy, kine) = (first.restored_copy(), Etcd::started_as(Backend::KineSqlite, &[]));
    first.ctl(&["put", "/later", "x"], b"");
    for (other, words) in [(&second, "another cluster"), (&kine, "another cluster"), (&copy, "copy")] {
        let flags = format!("--listen=127.0.0.1:0 --etcd={},{}", first.url, other.url);
        assert_says(refusal(&files, &flags).expect(words), words);
    }
    assert_eq!(refusal(&files, &format!("--listen=127.0.0.1:0 --etcd={0},{0}", first.url)), None);
}

#[test]
fn another_cluster_that_comes_up_later_gets_no_write_even_if_it_is_the_only_one() {
    let (mut ours, mut other) = (Etcd::started(), Etcd::new(Backend::Etcd34));
    let shim = Shim::start(&format!("{},{}", ours.url, other.url), &secrets_only());
    other.start();
    other.wait();
    assert!((0..4).all(|_| can_put(&shim.url, Vec::new())));
    ours.process = None;
    assert!(!can_put(&shim.url, vec!["--command-timeout=2s".into()]) && !has_seen(&other, SECRET));
    assert_says(shim.log(), "another cluster");
}

#[test]
fn a_reply_from_another_cluster_is_not_passed_on() {
    let (etcd, is_other) = (Etcd::started(), Arc::new(AtomicBool::new(false)));
    let balancer = Proxy::start(&etcd.url, {
        let is_other = is_other.clone();
        move |_, _| {
            if is_other.load(Relaxed) { Action::Append(field(1, integer(1, 7))) } else { Action::Forward }
        }
    });
    let shim = Shim::start(&balancer.url, &secrets_only());
    let client = Client::new(&shim.url);
    client.kv("Put", &put(SECRET, PLAIN)).message();
    is_other.store(true, Relaxed);
    let grant = client.send(head("/etcdserverpb.Lease/LeaseGrant"), [framed(&integer(1, 60))]).finish();
    for reply in [client.kv("Range", &field(1, SECRET)), client.kv("Put", &put(SECRET, PLAIN)), grant] {
        assert_fails(&reply, Code::FailedPrecondition, "another cluster");
    }
}

#[test]
fn a_trusted_certificate_that_is_no_ca_signs_nothing() {
    let (files, mut etcd) = (Certificates::new(), Etcd::new(Backend::Etcd36));
    let new_key = |name| {
        format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key")
    };
    files.openssl(&format!("req {} -out request", new_key("leaf")));
    files.openssl("x509 -req -in request -signkey leaf.key -extfile names -out leaf");
    files.openssl(&format!("req {} -out request", new_key("child")));
    files.openssl("x509 -req -in request -CA leaf -CAkey leaf.key -set_serial 1 -extfile names -out child");
    let url = etcd.start_with_tls(&files.flags("--cert-file=@child --key-file=@child.key"));
    etcd.wait();

    let address = format!("127.0.0.1:{}", free_port());
    fs::write(
        files.path("pinned"),
        ["leaf", "client"].map(|name| fs::read(files.path(name)).unwrap()).concat(),
    )
    .unwrap();
    let serving = files.flags("--cert-file=@server --key-file=@server.key --trusted-ca-file=@pinned");
    let _shim = Shim::start_at(&address, &etcd.url, &secrets_only(), &serving);
    let lets_in = |name| {
        let flags = format!("--cacert=@ca --cert=@{name} --key=@{name}.key --command-timeout=3s");
        can_put(&format!("https://{address}"), files.flags(&flags))
    };
    assert_eq!(["leaf", "client", "child", "server"].map(lets_in), [true, true, false, false]);

    let census =
        output(k8s_enc("rotate").args(["census", "--etcd", &url]).args(files.flags("--cacert=@leaf")), b"");
    assert_says(String::from_utf8(census.stderr).unwrap(), "UnknownIssuer");
}

#[test]
fn no_secret_is_stored_in_plaintext_under_a_prefix_with_a_dot_or_after_a_reload() {
    let etcd = Etcd::started();
    let shim = Shim::start_with(&etcd.url, &secrets_only(), &["--reload-interval=1"]);
    let client = Client::new(&shim.url);
    for key in ["/registry/example.com/secrets/default/db", "/kubernetes.io/secrets/default/db"] {
        assert_fails(
            &client.kv("Put", &put(key, SECRET_OBJECT)),
            Code::InvalidArgument,
            "nothing was written",
        );
    }
    let dotted = Shim::start_with(&etcd.url, &secrets_only(), &["--etcd-prefix=/kubernetes.io"]);
    Client::new(&dotted.url).kv("Put", &put("/kubernetes.io/secrets/default/db", SECRET_OBJECT)).message();

    shim.replace_config(config("configmaps", [gcm("key1", 1)]).file(), "kept the old config");
    client.kv("Put", &put(SECRET, SECRET_OBJECT)).message();
    assert!(!has_seen(&etcd, PLAIN) && !shim.log().contains("warning"));
    let off = Config::new([Rule::new(["secrets"], [ProviderConfig::Identity, gcm("key1", 1)])]).unwrap();
    shim.replace_config(off.file(), "new values are written unencrypted");
}

#[test]
fn a_resource_of_a_later_release_is_written_once_its_directory_is_named() {
    let (etcd, all) = (Etcd::started(), config("*.*", [gcm("key1", 1)]));
    let gadget = put("/registry/gadgets/default/a", PLAIN);
    let reply = Client::new(&Shim::start(&etcd.url, &all).url).kv("Put", &gadget);
    assert_fails(&reply, Code::InvalidArgument, "nothing was written");
    let shim = Shim::start_with(&etcd.url, &all, &["--directory=gadgets=gadgets.node.k8s.io"]);
    Client::new(&shim.url).kv("Put", &gadget).message();
    assert!(has_seen(&etcd, "gadgets") && !has_seen(&etcd, PLAIN));
}

#[test]
fn a_client_that_does_not_begin_is_dropped_and_costs_etcd_nothing() {
    let etcd = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    etcd.set_nonblocking(true).unwrap();
    let shim = Shim::start(&format!("http://{}", etcd.local_addr().unwrap()), &secrets_only());
    let clients = ["", "PRI * HTTP"].map(|start| {
        let mut client = TcpStream::connect(shim.url.trim_start_matches("http://")).unwrap();
        client.write_all(start.as_bytes()).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
        client
    });
    for mut client in clients {
        client.read_to_end(&mut Vec::new()).unwrap();
    }
    assert!(etcd.accept().is_err());
}
