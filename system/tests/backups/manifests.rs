//! What `backup get` prints gives back the object that went in, whatever its text and however it was stored.

use serde_json::{Value, json};

use super::backup_command;
use testkit::servers::*;

const OBJECTS: usize = 30;

/// Pieces that mean something to YAML, to JSON or to a terminal.
const PIECES: [&str; 44] = [
    "a",
    " ",
    "  ",
    "\n",
    "\n\n",
    "\r",
    "\t",
    "\0",
    "\u{1b}",
    "\u{7f}",
    "\u{85}",
    "\u{9b}",
    "\u{a0}",
    "\u{2028}",
    "\u{2029}",
    "\u{202e}",
    "\u{2066}",
    "\u{feff}",
    "\u{fffd}",
    "é",
    "😀",
    "\"",
    "'",
    "\\",
    "\\u202e",
    ": ",
    " #",
    "- ",
    "|",
    "{",
    "~",
    "null",
    "no",
    "on",
    "0o17",
    "0x1F",
    "1_0",
    "1e3",
    "012",
    "2001-01-01",
    "<<",
    "=",
    "\nmetadata:\n  uid: x",
    "some words that are long enough to be folded, some words that are long enough to be folded",
];

fn round_trip(media_type: &str) {
    let etcd = Etcd::started();
    let server = ApiServer::start_with(&etcd.url, None, &[&format!("--storage-media-type={media_type}")]);
    let mut random = fastrand::Rng::with_seed(1);
    // A server that stores YAML refuses these itself.
    let is_taken = |piece: &&str| !media_type.ends_with("yaml") || !["\u{7f}", "\u{9b}"].contains(piece);
    let pieces = Vec::from_iter(PIECES.into_iter().filter(is_taken));
    let mut texts = || {
        let mut text = || String::from_iter((0..random.usize(..5)).map(|_| *random.choice(&pieces).unwrap()));
        Value::from_iter((0..20).map(|i| (i.to_string(), text())))
    };
    for i in 0..OBJECTS {
        let map = json!({"metadata": {"name": format!("m{i}"), "annotations": texts()}, "data": texts()});
        server.create("/api/v1/namespaces/default/configmaps", [map]);
    }
    let served = || {
        let list = server.get_json("/api/v1/namespaces/default/configmaps");
        let fields =
            |map: &Value| json!([map["metadata"]["name"], map["metadata"]["annotations"], map["data"]]);
        Vec::from_iter(list["items"].as_array().unwrap().iter().map(fields))
    };
    let expected = served();
    etcd.save(&etcd.dir.path().join("db"));
    run(server.kubectl().args(["delete", "configmaps", "--all", "--wait=false"]), b"");

    let mut create = server.kubectl();
    for map in &expected {
        let name = map[0].as_str().unwrap();
        let get = format!("get db /registry/configmaps/default/{name}");
        let manifest = run(&mut backup_command(etcd.dir.path(), &get), b"");
        assert!(!manifest.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{2066}']), "{manifest:?}");
        std::fs::write(server.dir().join(name), manifest).unwrap();
        create.args(["-f", name]);
    }
    run(create.args(["create", "--validate=false"]), b"");
    assert_eq!([served().len(), expected.len()], [OBJECTS; 2]);
    served().iter().zip(&expected).for_each(|(back, went_in)| assert_eq!(back, went_in));
}

#[test]
fn from_protobuf() {
    round_trip("application/vnd.kubernetes.protobuf");
}

#[test]
fn from_json() {
    round_trip("application/json");
}

#[test]
fn from_yaml() {
    round_trip("application/yaml");
}
