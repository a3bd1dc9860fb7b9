//! A refusal names its cause, and its advice works when it is followed.

use std::fs;
use std::process::Command;

use k8s_enc::Context;
use k8s_enc::config::ProviderConfig::{Identity, Kms};
use k8s_enc::config::{Config, Loader};
use k8s_enc::kms::Version::{V1, V2};

use super::{Ended, command, k8s_enc};
use testkit::plugins::Plugin;
use testkit::servers::*;
use testkit::shims::Shim;
use testkit::support::configs::{config, gcm};
use testkit::support::{ETCD_KEY, assert_says, object, path};

const IN_STAGES: &str = "rotate run --target";

#[test]
fn each_change_that_compare_refuses_can_be_made_as_it_says() {
    let (etcd, [plugin, moved]) = (Etcd::started(), [(); 2].map(|()| Plugin::started()));
    let (folder, loader) = (etcd.dir.path(), Loader::new().connector(k8s_enc::grpc::connect));
    let of = |providers: &[_]| config("secrets", providers.to_vec());
    let (key, kms) = (gcm("a", 1), |plugin: &Plugin, version, name| of(&[Kms(plugin.entry(version, name))]));
    let left_out = config("configmaps", [gcm("a", 1)]);
    let named = [left_out.rules(), of(&[Identity]).rules()].concat();
    let changes = [
        (of(&[key.clone(), Identity]), of(&[Identity, key.clone()]), "turns encryption off", None),
        (of(&[gcm("a", 1)]), of(&[gcm("b", 1)]), "is renamed", None),
        (of(&[gcm("a", 1)]), of(&[gcm("b", 2)]), "is removed", None),
        (of(&[gcm("a", 1)]), of(&[gcm("a", 2)]), "a new name", Some(of(&[gcm("b", 2)]))),
        (kms(&plugin, V1, "a"), kms(&plugin, V2, "a"), "a new name", Some(kms(&plugin, V2, "b"))),
        (kms(&plugin, V2, "a"), kms(&plugin, V1, "a"), "a new name", Some(kms(&plugin, V1, "b"))),
        (kms(&plugin, V2, "a"), kms(&moved, V2, "a"), "a new name", Some(kms(&moved, V2, "b"))),
        (of(&[key]), left_out, "first provider is identity", Some(Config::new(named).unwrap())),
    ];
    for (number, (old, new, words, mended)) in changes.into_iter().enumerate() {
        let chain = |config: &Config| loader.build(config.clone()).unwrap().chain("secrets");
        let stored =
            chain(&old).transform_to_storage(&object("text"), &Context::new(ETCD_KEY)).wait().unwrap();
        etcd.ctl(&["put", ETCD_KEY], &stored);
        fs::write(folder.join("live"), old.file()).unwrap();
        let compare = |new: &Config| {
            fs::write(folder.join("new"), new.file()).unwrap();
            k8s_enc(folder, "rotate compare live new")
        };
        let said = compare(&new).expect(1, words).said;
        assert_eq!(said.contains("rotate run"), mended.is_none(), "{said}");
        let new = mended.unwrap_or(new);
        compare(&new).expect(1, IN_STAGES);

        let flags =
            format!("new --config live --state {number} --etcd {} --drain 0 --allow-file-sums", etcd.url);
        let mut run = command(folder, &format!("{IN_STAGES} {flags} --snapshot-cmd true"));
        Ended::of(run.args(["--metrics-cmd", "sha256sum live"]), b"").expect(0, "is done");
        let stored = all_records(&etcd.store()).remove(0).value;
        let opened = chain(&new).transform_from_storage(stored, &Context::new(ETCD_KEY)).wait().unwrap();
        assert!(opened.data == object("text") && !opened.stale);
    }
}

#[test]
fn a_census_names_a_prefix_that_starts_as_another_does() {
    let census = k8s_enc(&path("tests/corpus/inputs"), "backup census two-tenants.db.gz");
    census.expect(0, "\"/tenant-1\"").expect(0, "\"/tenant-10\"");
}

#[test]
fn tls_on_one_side_only_is_named_as_the_cause() {
    let (files, folder) = (Certificates::new(), &path(""));
    for backend in [Backend::Etcd34, Backend::Etcd37] {
        let mut etcd = Etcd::new(backend);
        let secure = etcd.start_with_tls(&files.flags("--cert-file=@server --key-file=@server.key"));
        etcd.wait();
        let census = |flags: String| k8s_enc(folder, &format!("rotate census --endpoints {flags}"));
        let (plain, ca) = (&etcd.url, files.path("ca"));
        census(format!("{} --cacert {ca}", plain.replace("http", "https"))).expect(1, "has no TLS");
        census(format!("{plain} --cacert {ca}")).expect(1, "has no TLS");
        census(secure.replace("https", "http")).expect(1, "wants TLS");
        let nobody = census(format!("http://127.0.0.1:{}", free_port())).expect(1, "refused");
        assert!(!nobody.said.contains("TLS"), "{}", nobody.said);
    }
}

#[test]
fn the_shim_names_tls_as_the_cause_too() {
    let (files, mut etcd) = (Certificates::new(), Etcd::new(Backend::Etcd36));
    let secure = etcd.start_with_tls(&files.flags(SERVING));
    etcd.wait();
    let log_of = |url: &str, flags: &str| {
        let address = format!("127.0.0.1:{}", free_port());
        let shim = Shim::start_at(&address, url, &config("secrets", [gcm("a", 1)]), &files.flags(flags));
        let get = ["--endpoints", &shim.url, "--command-timeout=2s", "get", ETCD_KEY];
        assert!(!output(Command::new(tool("etcdctl")).args(get), b"").status.success());
        eventually("the shim has missed etcd", || shim.log().contains("no connection to"));
        shim.log()
    };
    assert_says(log_of(&etcd.url.replace("http", "https"), "--cacert=@ca"), "has no TLS");
    assert_says(log_of(&secure.replace("https", "http"), ""), "wants TLS");
    assert_says(log_of(&secure, "--cacert=@ca"), "wants a client certificate");
    let nobody = log_of(&format!("http://127.0.0.1:{}", free_port()), "");
    assert!(!nobody.contains("likely cause"), "{nobody}");
}
