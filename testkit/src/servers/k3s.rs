//! What k3s keeps in its store, made without k3s.

use std::process::Command;

use super::etcd::Etcd;
use super::process::{run, tool};

/// Puts what k3s keeps in its store, sealed under `password`.
pub fn seal_as_k3s(etcd: &Etcd, password: &str, config: &[u8]) {
    let script = r#"
import base64, hashlib, json, sys
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
config, password = sys.stdin.buffer.read(), sys.argv[1].encode()
files = json.dumps({"EncryptionConfig": {"Content": base64.b64encode(config).decode()}} if config else {})
body = b"n" * 12 + AESGCM(hashlib.pbkdf2_hmac("sha1", password, b"5a17", 4096, 32)).encrypt(b"n" * 12, files.encode(), None)
print("/bootstrap/" + hashlib.sha256(password).hexdigest()[:12], "5a17:" + base64.b64encode(body).decode(), end="")
"#;
    let pair = run(Command::new(tool("python")).args(["-c", script, password]), config);
    etcd.ctl(&["del", "--prefix", "/bootstrap/"], b"");
    etcd.ctl(&Vec::from_iter(["put"].into_iter().chain(pair.split(' '))), b"");
}
