//! An etcd whose certificate is itself the one that the user trusts.

use std::fs;
use std::process::Command;

use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::Store;
use pollster::block_on;

use testkit::servers::*;
use testkit::support::assert_says;

/// Whether etcdctl reads from `url` when it trusts `certificate`, and what our client says.
fn verdicts(etcd: &Etcd, url: &str, certificate: &str) -> (bool, k8s_enc::Result<()>) {
    let mut etcdctl = Command::new(tool("etcdctl"));
    etcdctl.current_dir(&etcd.dir).args(["--endpoints", url, "--cacert", certificate, "get", "/"]);
    let options =
        Options::new().retries(0).ca_certificate(fs::read(etcd.dir.path().join(certificate)).unwrap());
    let ours = block_on(EtcdStore::new([url], &options).unwrap().range("/", None, 1));
    (output(&mut etcdctl, b"").status.success(), ours.map(drop))
}

#[test]
fn a_self_signed_certificate_is_judged_as_by_etcdctl() {
    let (mut etcd, files) = (Etcd::new(Backend::Etcd36), Certificates::new());
    files.openssl(
        "req -x509 -key ca.key -subj /CN=misnamed -addext subjectAltName=IP:127.0.0.2 -out misnamed",
    );
    for (served, key, trusted, refusal) in [
        ("stranger", "stranger", "stranger", None),
        ("server", "server", "server", None),
        ("stranger", "stranger", "ca", Some("invalid peer certificate")),
        ("server", "server", "client", Some("UnknownIssuer")),
        ("misnamed", "ca", "misnamed", Some("not valid for name")),
        ("expired", "expired", "expired", Some("expired")),
        ("early", "early", "early", Some("not valid yet")),
    ] {
        etcd.process = None;
        let url = etcd.start_with_tls(&files.flags(&format!("--cert-file=@{served} --key-file=@{key}.key")));
        etcd.wait();
        let (etcdctl, ours) = verdicts(&etcd, &url, &files.path(trusted));
        assert_eq!((etcdctl, ours.is_ok()), (refusal.is_none(), refusal.is_none()), "{served}: {ours:?}");
        refusal.into_iter().for_each(|words| assert_says(ours.clone().unwrap_err(), words));
    }
}

#[test]
fn the_certificate_that_etcd_makes_for_itself_is_accepted() {
    for backend in [Backend::Etcd34, Backend::Etcd36] {
        let mut etcd = Etcd::new(backend);
        let url = etcd.start_with_tls(&["--auto-tls".into()]);
        etcd.wait();
        let (etcdctl, ours) = verdicts(&etcd, &url, "data/fixtures/client/cert.pem");
        assert!(etcdctl && ours.is_ok(), "{backend:?}: {ours:?}");
    }
}
