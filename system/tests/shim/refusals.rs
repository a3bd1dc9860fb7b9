//! What the shim refuses, and what it does with a value that it cannot open.

use std::time::Duration;

use k8s_enc::config::ProviderConfig::Kms;
use k8s_enc::config::Registry;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::kms::Version;
use k8s_enc::rotation::Scan;
use pollster::block_on;
use tonic::Code;

use super::{PLAIN, SECRET, assert_fails, contains, has_seen, put, secrets_only, under};
use testkit::grpc::{Client, field, framed, head, integer};
use testkit::plugins::Plugin;
use testkit::servers::{Backend, Etcd, eventually, k8s_enc, output};
use testkit::shims::Shim;
use testkit::support::assert_says;
use testkit::support::configs::{config, gcm};

#[test]
fn a_request_that_cannot_be_encrypted_never_reaches_etcd() {
    let etcd = Etcd::started_as(Backend::Etcd37, &[]);
    let shim = Shim::start(&etcd.url, &secrets_only());
    let (client, secret) = (Client::new(&shim.url), put(SECRET, PLAIN));
    let nested = |txn: Vec<u8>| field(3, field(4, txn));
    let sorted = [under("/registry"), integer(6, 4)].concat();
    let comparison = |target| field(1, [integer(2, target), field(3, SECRET), field(7, PLAIN)].concat());
    let elsewhere = put("/another-root/secrets/default/db", PLAIN);

    for (method, request, words) in [
        ("Range", sorted.clone(), "cannot sort by value"),
        ("RangeStream", sorted.clone(), "cannot sort by value"),
        ("Range", [under("/registry"), integer(6, 4 + (1 << 32))].concat(), "cannot sort by value"),
        ("Txn", nested(field(2, field(1, sorted))), "cannot sort by value"),
        ("Txn", field(1, [integer(2, 3), field(3, SECRET)].concat()), "cannot compare values"),
        ("Txn", nested(comparison(3)), "cannot compare values"),
        ("Txn", comparison(0), "cannot compare values"),
        ("Txn", field(2, [field(2, put("/x", PLAIN)), field(2, field(1, SECRET))].concat()), "more than one"),
        ("Txn", (0..5000).fold(Vec::new(), |txn, _| nested(txn)), "nested too deeply"),
        (
            "Txn",
            [field(2, field(2, &secret)), field(3, field(2, &elsewhere))].concat(),
            "nothing was written",
        ),
        ("Put", elsewhere.clone(), "the layout does not know this key"),
        ("Put", secret[..secret.len() - 1].to_vec(), "not valid protobuf"),
        ("Put", [secret.clone(), integer(1, 1)].concat(), "not valid protobuf"),
    ] {
        assert_fails(&client.kv(method, &request), Code::InvalidArgument, words);
    }

    let (path, whole) = ("/etcdserverpb.KV/Put", framed(&secret));
    let mut json = head(path);
    json.headers_mut().unwrap().insert("content-type", "application/json".parse().unwrap());
    let gzip = head(path).header("grpc-encoding", "gzip");
    for (head, body, code, words) in [
        (gzip, [&[1], &whole[1..]].concat(), Code::Unimplemented, "turn compression off"),
        (json, whole.clone(), Code::Unimplemented, "only gRPC"),
        (head("/v3/kv/put"), whole.clone(), Code::Unimplemented, "not that of a gRPC method"),
        (head("/etcdserverpb.KV/PutMany"), whole.clone(), Code::Unimplemented, "may carry values"),
        (head("/v3electionpb.Election/Campaign"), whole.clone(), Code::Unimplemented, "may carry values"),
        (head(path), whole.repeat(2), Code::InvalidArgument, "exactly one message"),
        (head(path), Vec::new(), Code::InvalidArgument, "exactly one message"),
        (head(path), whole[..20].to_vec(), Code::Internal, "cut short"),
        (head(path), vec![0, 0xff, 0, 0, 0], Code::ResourceExhausted, "the limit is 10485760"),
    ] {
        assert_fails(&client.send(head, [body]).finish(), code, words);
    }
    assert!(!has_seen(&etcd, "secrets/default") && !shim.log().contains(PLAIN));

    // The same connection still serves, also a request that comes a byte at a time.
    client.send(head(path), whole.chunks(1).map(Vec::from)).finish().message();
    assert!(has_seen(&etcd, "secrets/default") && !has_seen(&etcd, PLAIN));

    let moved = Shim::start_with(&etcd.url, &secrets_only(), &["--etcd-prefix=/another-root"]);
    Client::new(&moved.url).kv("Put", &elsewhere).message();
    assert!(has_seen(&etcd, "another-root") && !has_seen(&etcd, PLAIN));
}

#[test]
fn a_value_that_cannot_be_opened_is_never_passed_on_and_can_be_removed() {
    let etcd = Etcd::started_as(Backend::Etcd37, &[]);
    let shim = Shim::start(&etcd.url, &secrets_only());
    let (client, direct) = (Client::new(&shim.url), Client::new(&etcd.url));
    let watch = || client.watch(&[under("/registry"), integer(6, 1)].concat());
    let damaged = format!("k8s:enc:aesgcm:v1:key1:{}", "x".repeat(40));

    for (key, value, code) in [
        (SECRET, &*damaged, Code::DataLoss),
        (SECRET, "k8s:enc:aesgcm:v1:lost:xxxx", Code::FailedPrecondition),
        (SECRET, "plaintext, where the config has no identity", Code::FailedPrecondition),
        ("/registry/pods/default/web", &damaged, Code::FailedPrecondition),
    ] {
        let spoil = || direct.kv("Put", &put(key, value)).message();
        let early = watch();
        spoil();
        assert_fails(&early.finish(), code, key);
        assert_fails(&client.kv("Range", &under("/registry")), code, key);
        assert_fails(&client.kv("RangeStream", &under("/registry")), code, key);
        assert!(contains(&client.kv("Range", &[under("/registry"), integer(8, 1)].concat()).message(), key));

        let replace = [put(key, "good"), integer(4, 1)].concat();
        let delete = [field(1, key), integer(3, 1)].concat();
        for (method, request) in
            [("Txn", field(2, field(2, &replace))), ("Put", replace), ("DeleteRange", delete)]
        {
            spoil();
            let mut later = watch();
            assert_fails(&client.kv(method, &request), Code::Unknown, "etcd carried out the request");
            let event = later.next_message().unwrap();
            assert!(contains(&event, key) && !contains(&event, value));
            assert_eq!(contains(&event, "good"), method != "DeleteRange");
            client.kv("Put", &put(SECRET, PLAIN)).message();
            assert!(contains(&later.next_message().unwrap(), PLAIN));
        }
        client.kv("DeleteRange", &under("/registry")).message();
    }
    assert_says(shim.log(), "left the previous value out of a watch event");
}

#[test]
fn nothing_is_written_while_the_kms_is_down() {
    let (etcd, mut plugin) = (Etcd::started(), Plugin::new(false));
    let mut entry = plugin.entry(Version::V1, "kms");
    entry.timeout = Duration::from_secs(2);
    let shim = Shim::start(&etcd.url, &config("secrets", [Kms(entry), gcm("second", 1)]));
    let client = Client::new(&shim.url);
    assert_fails(&client.kv("Put", &put(SECRET, PLAIN)), Code::Unavailable, "nothing was written");
    assert!(!has_seen(&etcd, SECRET));

    plugin.start();
    eventually("the KMS serves", || client.kv("Put", &put(SECRET, PLAIN)).status.code() == Code::Ok);
    assert!(has_seen(&etcd, "k8s:enc:kms:v1:kms:") && !has_seen(&etcd, PLAIN));
}

#[test]
fn a_scan_refuses_to_go_through_the_shim() {
    let etcd = Etcd::started();
    let shim = Shim::start(&etcd.url, &secrets_only());
    shim.ctl(&["put", SECRET, "{}"]);
    let registry = Registry::new(secrets_only()).unwrap();

    let through_shim = EtcdStore::new([&shim.url], &Options::new()).unwrap();
    assert_says(block_on(Scan::new(&through_shim).verify(&registry)).unwrap_err(), "shim");
    block_on(Scan::new(&etcd.store()).verify(&registry)).unwrap().proof().unwrap();
}

#[test]
fn the_exit_status_tells_a_refused_config_from_a_taken_port() {
    let (dir, taken) = (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    std::fs::write(dir.path().join("good"), secrets_only().file()).unwrap();
    std::fs::write(dir.path().join("bad"), "kind: Pod").unwrap();
    let address = taken.local_addr().unwrap().to_string();

    for (scheme, config, status, words) in [
        ("http", "bad", 2, "kind"),
        ("http", "absent", 2, "absent"),
        ("https", "good", 2, "https needs --cacert"),
        ("http", "good", 1, "cannot listen on"),
    ] {
        let flags = ["--listen", &address, "--etcd", &format!("{scheme}://{address}"), "--config", config];
        let ended = output(k8s_enc("shim").current_dir(dir.path()).args(flags), b"");
        assert_eq!(ended.status.code(), Some(status));
        assert_says(String::from_utf8_lossy(&ended.stderr), words);
    }
}
