//! The plugin server and the example `kms_plugin`, with the Go library and kube-apiserver as clients.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::config::{Config, KmsConfig, Loader, ProviderConfig};
use k8s_enc::grpc::Server;
use k8s_enc::kms::{Service, Version};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{Context, Header};
use serde_json::json;
use tempfile::TempDir;

use testkit::peer::Peer;
use testkit::servers::*;
use testkit::support::configs::{config, loader};
use testkit::support::*;

fn config_for(socket: &Path, version: Version) -> Config {
    let endpoint = format!("unix:///{}", socket.to_str().unwrap().trim_start_matches('/'));
    let mut entry = KmsConfig::new(version, "k", endpoint);
    entry.timeout = Duration::from_secs(30);
    config("secrets", [ProviderConfig::Kms(entry)])
}

/// The v1 client sends the socket's path as its authority. So many calls also turn its header table over.
#[test]
fn the_go_library_wraps_and_unwraps_through_the_server() {
    for (prefix, version) in [("", Version::V1), ("@", Version::V1), ("", Version::V2), ("@", Version::V2)] {
        let (dir, fake) = (TempDir::new().unwrap(), FakeKms::new());
        let socket = format!("{prefix}{}/kms.sock", dir.path().display());
        let _server = Server::start(&socket, [Service::v1(fake.clone()), Service::v2(fake.clone())]).unwrap();
        let (mut go, config) = (Peer::start(&tool("peer")), config_for(socket.as_ref(), version));
        go.load(config.file(), false).unwrap();
        let mut ask = |op: &str, data: &[u8]| {
            let reply = go.ask(json!({"op": op, "resource": "secrets", "key": ETCD_KEY}), data)?;
            Ok::<_, String>(BASE64.decode(reply["data"].as_str().unwrap()).unwrap())
        };
        let in_process = || loader(&fake).build(config.clone()).unwrap().chain("secrets");
        for _ in 0..200 {
            assert_eq!(is_stale(&in_process(), &ask("write", OBJECT).unwrap()), Ok(false));
            assert_eq!(ask("read", &write(&in_process(), OBJECT)).unwrap(), OBJECT);
        }
        let stored = write(&in_process(), OBJECT);
        fake.set_fault(Some(Fault::DecryptDenied));
        assert_says(
            ask("read", &stored).unwrap_err(),
            "code = FailedPrecondition desc = the fake KMS refuses",
        );
    }
}

fn kms_plugin(dir: &Path) -> Command {
    let mut command = example("kms_plugin");
    command.current_dir(dir).args(["--socket", "kms.sock", "--key-file", "kek"]);
    command
}

fn start_example(dir: &Path) -> Process {
    let (mut process, mut line) =
        (Process(kms_plugin(dir).stdout(Stdio::piped()).spawn().unwrap()), String::new());
    BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "listening on kms.sock\n");
    process
}

#[test]
fn kube_apiserver_keeps_its_secrets_with_the_example_through_a_crash() {
    let (etcd, dir) = (Etcd::started(), TempDir::new().unwrap());
    let socket = dir.path().join("kms.sock");
    fs::write(dir.path().join("kek"), BASE64.encode([7; 32]) + "\n").unwrap();
    let (config, crashing) = (config_for(&socket, Version::V2), start_example(dir.path()));
    let secrets = |server: &ApiServer| server.get_json("/api/v1/namespaces/default/secrets")["items"].take();
    let first = ApiServer::start(&etcd, &config);
    first.create_secrets(3);
    let before = secrets(&first);
    assert_eq!(before.as_array().unwrap().len(), 3);
    drop((first, crashing));
    assert!(socket.exists());

    // A new server has no seed, so it needs Decrypt.
    let mut plugin = start_example(dir.path());
    assert_eq!(secrets(&ApiServer::start(&etcd, &config)), before);
    let chain = Loader::new().connector(k8s_enc::grpc::connect).build(config).unwrap().chain("secrets");
    let records = all_records(&etcd.store());
    let stored = records.iter().find(|record| record.key.ends_with(b"/secrets/default/s0")).unwrap();
    assert_eq!(Header::parse(&stored.value).unwrap().kms_key_id().map(str::len), Some(16));
    let opened = chain.transform_from_storage(&stored.value[..], &Context::new(&stored.key)).wait().unwrap();
    assert!(opened.data.starts_with(b"k8s\0") && !opened.stale);

    let second = output(&mut kms_plugin(dir.path()), b"");
    assert_says(String::from_utf8_lossy(&second.stderr), "another server is listening");
    plugin.signal(libc::SIGTERM);
    assert!(plugin.0.wait().unwrap().success() && !socket.exists());
}

#[test]
fn kube_apiserver_keeps_its_secrets_with_a_v1_service() {
    let (etcd, dir, fake) = (Etcd::started(), TempDir::new().unwrap(), FakeKms::new());
    let socket = dir.path().join("kms.sock");
    let _plugin = Server::start(&socket, [Service::v1(fake.clone())]).unwrap();
    let server = ApiServer::start(&etcd, &config_for(&socket, Version::V1));
    let before = fake.calls().encrypt;
    server.create_secrets(50);
    assert!(fake.calls().encrypt >= before + 50);
    assert_eq!(server.get_json("/api/v1/namespaces/default/secrets")["items"].as_array().unwrap().len(), 50);
}

#[test]
fn the_example_refuses_a_bad_key_file_without_quoting_it() {
    let dir = TempDir::new().unwrap();
    let refusal = || {
        let output = output(&mut kms_plugin(dir.path()), b"");
        assert_eq!((output.status.code(), dir.path().join("kms.sock").exists()), (Some(1), false));
        String::from_utf8(output.stderr).unwrap()
    };
    assert_says(refusal(), "No such file");
    for text in [String::new(), BASE64.encode([7; 16]), BASE64.encode([7; 32]) + "!"] {
        fs::write(dir.path().join("kek"), text).unwrap();
        assert_eq!(refusal(), "kms_plugin: key file \"kek\": it does not hold 32 bytes in base64\n");
    }
}
