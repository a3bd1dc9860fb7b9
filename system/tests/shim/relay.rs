//! What passes untouched, and what happens when a client or etcd stalls or leaves.

use std::convert::Infallible;
use std::process::Command;
use std::sync::mpsc;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_enc::Context;
use k8s_enc::config::Registry;
use tonic::Code;

use super::{PLAIN, SECRET, WATCHERS, assert_fails, contains, metric, put, secrets_only, under};
use testkit::grpc::{Client, RUNTIME, field, framed, head, integer};
use testkit::servers::{Backend, Etcd, Process, eventually, tool};
use testkit::shims::Shim;

/// Stands in for a future etcd. It answers one call with `reply`, and hands over the request.
fn mock(reply: Vec<u8>) -> (String, mpsc::Receiver<Request<Bytes>>) {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, (sender, requests)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    let answer = move |request: Request<Incoming>| {
        let (sender, reply) = (sender.clone(), Bytes::from(reply.clone()));
        async move {
            let (head, body) = request.into_parts();
            sender.send(Request::from_parts(head, body.collect().await.unwrap().to_bytes())).unwrap();
            let frames = [Frame::data(reply), Frame::trailers(trailers())].map(Ok::<_, Infallible>);
            Response::builder().header("x-header", "h").body(StreamBody::new(stream::iter(frames)))
        }
    };
    RUNTIME.spawn(async move {
        let socket = TokioIo::new(listener.accept().await.unwrap().0);
        Builder::new(TokioExecutor::new()).serve_connection(socket, service_fn(answer)).await
    });
    (url, requests)
}

fn trailers() -> HeaderMap {
    let pairs = [("grpc-status", "9"), ("grpc-message", "a%20b"), ("x-trailer-bin", "AAE")];
    pairs.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

/// Sends `request` through a shim to a mock that answers `reply`. Checks that the metadata passes both
/// ways, and gives the request that the mock got and the message that the client got.
fn exchange(path: &str, request: &[u8], reply: &[u8]) -> (Request<Bytes>, Bytes) {
    let (url, requests) = mock(framed(reply));
    let shim = Shim::start(&url, &secrets_only());
    let metadata = [("grpc-timeout", "99S"), ("token", "t"), ("hasleader", "true"), ("x-bin", "AAE")];
    let mut head = head(path).header("grpc-accept-encoding", "gzip");
    for (name, value) in metadata {
        head = head.header(name, value);
    }
    let mut reply = Client::new(&shim.url).send(head, [framed(request)]).finish();

    let request = requests.recv().unwrap();
    assert_eq!(request.uri().path(), path);
    assert!(metadata.iter().all(|(name, value)| request.headers()[*name] == value));
    assert!(reply.headers["x-header"] == "h" && reply.headers["k8s-enc-shim"] == "1");
    assert_eq!((&reply.trailers, reply.messages.len()), (&trailers(), 1));
    (request, reply.messages.remove(0))
}

#[test]
fn an_unknown_service_passes_whole() {
    let (request, reply) = exchange("/future.Service/Method", b"\xffnot protobuf", b"\xffnor this");
    assert!(*request.body() == framed(b"\xffnot protobuf") && reply == b"\xffnor this"[..]);
    assert_eq!(request.headers()["grpc-accept-encoding"], "gzip");
}

#[test]
fn unknown_fields_pass_at_every_level() {
    let chain = Registry::new(secrets_only()).unwrap().chain("secrets");
    let sealed = chain.transform_to_storage(PLAIN.as_bytes(), &Context::new(SECRET)).now().unwrap();
    // One field of each wire type, before and after the known ones.
    let unknown =
        [&integer(900, u64::MAX)[..], &field(901, "new"), b"\xf5\x011234", b"\xf9\x0112345678"].concat();
    let among = |known: Vec<u8>| [&unknown[..], &known, &unknown].concat();
    let record = |number, value: &[u8]| among([field(1, SECRET), field(number, value)].concat());
    let request = |value| among(field(2, among(field(2, record(2, value)))));
    let reply = |value| among(field(3, among(field(1, among(field(2, record(5, value)))))));

    let (got, answered) = exchange("/etcdserverpb.KV/Txn", &request(PLAIN.as_bytes()), &reply(&sealed));
    assert_eq!(answered, reply(PLAIN.as_bytes()));
    let stored = &got.body()[got.body().len() - 3 * unknown.len() - sealed.len()..][..sealed.len()];
    assert_eq!(*got.body(), framed(&request(stored)));
    assert_eq!(chain.transform_from_storage(stored, &Context::new(SECRET)).now().unwrap().data, PLAIN);
    assert!(!got.headers().contains_key("grpc-accept-encoding"));
}

#[test]
fn a_reply_that_cannot_be_searched_for_values_is_not_passed_on() {
    let whole = framed(&field(2, [field(1, SECRET), field(5, "k8s:enc:")].concat()));
    for (reply, code, words) in [
        ([&[1], &whole[1..]].concat(), Code::Unimplemented, "compressed"),
        (whole[..20].to_vec(), Code::Internal, "cut short"),
        (framed(&field(2, b"\x2a\x7f")), Code::InvalidArgument, "not valid protobuf"),
    ] {
        let (url, _requests) = mock(reply);
        let shim = Shim::start(&url, &secrets_only());
        assert_fails(&Client::new(&shim.url).kv("Range", &field(1, SECRET)), code, words);
    }
}

#[test]
fn stalled_watches_hold_up_nobody_and_cancelled_ones_end_in_etcd() {
    const VALUES: usize = 24;
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let shim = Shim::start(&etcd.url, &secrets_only());
    let client = Client::new(&shim.url);
    let mut stalled: Vec<_> = (0..4).map(|_| client.watch(&field(1, SECRET))).collect();
    // More than HTTP/2 servers commonly allow on a connection.
    let idle: Vec<_> = (0..300).map(|_| client.watch(&field(1, "/idle"))).collect();
    let mut lively = client.watch(&field(1, SECRET));
    assert_eq!(metric(&etcd, WATCHERS), 305.0);

    let value = |i| format!("<{i}>{}", "x".repeat(1 << 20));
    for i in 0..VALUES {
        client.kv("Put", &put(SECRET, &value(i))).message();
        assert!(contains(&lively.next_message().unwrap(), &format!("<{i}>")));
    }
    // Most of what the stalled watches have not read is still in etcd, and not in the shim.
    let sent_mib = metric(&etcd, "etcd_network_client_grpc_sent_bytes_total") as usize >> 20;
    assert!(sent_mib < VALUES + stalled.len() * VALUES / 2, "{sent_mib} MiB");
    let mut caught_up = Vec::new();
    while caught_up.len() < VALUES << 20 {
        caught_up.extend_from_slice(&stalled[0].next_message().unwrap());
    }
    assert!(contains(&caught_up, "<0>") && contains(&caught_up, &format!("<{}>", VALUES - 1)));

    drop((stalled, idle));
    eventually("the cancelled watches have ended", || metric(&etcd, WATCHERS) == 1.0);
    client.kv("Put", &put(SECRET, PLAIN)).message();
    assert!(contains(&lively.next_message().unwrap(), PLAIN));
}

#[test]
fn a_client_that_dies_leaves_nothing_open_and_one_that_stays_outlives_etcd() {
    let mut etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let shim = Shim::start(&etcd.url, &secrets_only());
    let log = etcd.dir.path().join("events");
    let mut etcdctl = Command::new(tool("etcdctl"));
    let watcher = Process::logged(etcdctl.args(["--endpoints", &shim.url, "watch", SECRET]), &log);
    let client = Client::new(&shim.url);
    let watch = client.watch(&under("/registry"));
    eventually("both watch", || metric(&etcd, WATCHERS) == 2.0);

    etcd.process = None;
    assert_fails(&watch.finish(), Code::Unavailable, "broken off");
    eventually("the shim has missed etcd", || shim.log().contains("no connection to etcd"));
    etcd.start();
    etcd.wait();
    shim.ctl(&["put", SECRET, PLAIN]);
    eventually("etcdctl has resumed its watch", || contains(&std::fs::read(&log).unwrap(), PLAIN));

    drop(watcher);
    eventually("its watch has ended", || metric(&etcd, WATCHERS) == 0.0);
}

#[test]
fn a_watch_that_the_shim_ends_also_ends_in_etcd_while_its_client_holds_on() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    let shim = Shim::start(&etcd.url, &secrets_only());
    let client = Client::new(&shim.url);
    let mut watch = client.watch(&field(1, SECRET));
    assert_eq!(metric(&etcd, WATCHERS), 1.0);
    etcd.ctl(&["put", SECRET, "k8s:enc:damaged"], b"");
    assert_eq!(watch.next_message(), None);
    eventually("the watch has ended in etcd", || metric(&etcd, WATCHERS) == 0.0);
}
