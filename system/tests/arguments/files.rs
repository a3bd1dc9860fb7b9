//! Arguments that the store and the files can bear out, and checks that must be able to fail.

use k8s_enc::config::Rule;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::resource::{KcpLayout, Layout, Location};
use testkit::support::configs::gcm;

use super::*;

fn second() -> Config {
    config("secrets", [cbc("key2", 2), cbc("key1", 1)])
}

#[test]
fn within_may_not_leave_out_what_the_config_encrypts() {
    let both = Config::new([Rule::new(["secrets", "configmaps"], [cbc("key1", 1)])]).unwrap();
    let (etcd, desk) = started(Backend::Etcd36, &both);
    put(&etcd, &both, "/registry/configmaps/a/b", b"{}");
    etcd.save(&desk.path("db"));
    for job in [
        &format!("{RUN} --new-key=key2"),
        "rotate verify --config=live",
        "rotate rewrite --config=live",
        "backup reencrypt db --config=live --out=copy",
    ] {
        desk.refuses(
            &etcd,
            &format!("{job} --within=/registry/configmaps"),
            &["/registry/secrets/", "--allow-unread"],
        );
    }
    desk.write("all", config("*.*", [cbc("key1", 1)]).file());
    let verify = "rotate verify --within=/registry/secrets --within=/registry/configmaps";
    desk.refuses(&etcd, &format!("{verify} --config=all"), &["--allow-unread"]);
    desk.refuses(&etcd, &format!("{verify} --config=live --kcp"), &["/registry/core/"]);
    desk.expect(0, &format!("{verify} --config=live"));
    desk.expect(0, &format!("{RUN} --new-key=key2 --within=/registry"));
}

#[test]
fn every_server_is_asked_and_every_command_is_looked_for_before_the_first_file() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    let run = format!("{RUN} --new-key=key2 --timeout=1");
    for typo in ["--metrics-cmd=kubectll", "--ready-cmd=false"] {
        desk.refuses(&etcd, &format!("{run} {typo}"), &["nothing was changed", "--allow-silent-servers"]);
    }
    for (command, fault) in
        [("sh~missing", "script"), ("./live", "program"), ("etcdctll~defrag", "program"), ("echo~'", "shell")]
    {
        for flag in ["--snapshot-cmd", "--roll-out-cmd", "--rewrite-cmd"] {
            let others = Vec::from_iter(run.split(' ').filter(|word| !word.starts_with(flag))).join(" ");
            desk.refuses(&etcd, &format!("{others} {flag}={command} --dry-run"), &[fault]);
        }
    }
    assert!(!desk.path("state").exists());
    for command in [
        "sh~live",
        "sh~-c~missing",
        "cd~/~&&~./missing",
        "A=b~true",
        "if~true;~then~:;~fi",
        "'/bin/sh'~$script",
    ] {
        desk.expect(0, &format!("{run} --rewrite-cmd={command} --dry-run"));
    }
}

/// The sum changes with the file, before the command that restarts the server.
#[test]
fn a_run_that_died_before_its_roll_out_command_runs_that_again() {
    let (_etcd, desk) = started(Backend::Etcd36, &first());
    desk.write("restart", "test -e mended && sha256sum live >>restarts");
    let run = "rotate run --config=live --state=state --drain=0 --snapshot-cmd=true --new-key=key2 --metrics-cmd=sha256sum~live --roll-out-cmd=sh~restart";
    desk.expect(1, run);
    desk.write("mended", "");
    desk.expect(0, run);
    assert_eq!(String::from_utf8(desk.read("restarts")).unwrap().lines().count(), 3);
}

#[test]
fn a_config_that_k3s_manages_is_left_to_it() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    desk.write("token", "K10abc::server:word\n");
    desk.write("second", second().file());
    let (run, reencrypt) =
        (format!("{RUN} --new-key=key2"), "backup reencrypt db --config=second --out=copy");
    seal_as_k3s(&etcd, "word", first().file());
    etcd.save(&desk.path("db"));
    for job in [&run, reencrypt] {
        desk.refuses(&etcd, job, &["k3s", "--allow-managed-config"]);
        desk.refuses(&etcd, &format!("{job} --k3s-token-file=token"), &["--allow-managed-config"]);
    }
    desk.expect(0, &format!("{run} --dry-run --allow-managed-config"));

    seal_as_k3s(&etcd, "word", second().file());
    etcd.save(&desk.path("db"));
    desk.expect(0, &format!("{reencrypt} --k3s-token-file=token"));
    seal_as_k3s(&etcd, "word", b"");
    desk.expect(0, &format!("{run} --k3s-token-file=token"));
}

#[test]
fn a_k3s_backup_opens_with_each_form_that_k3s_tries() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    desk.write("token", "K10abc::server:word\n");
    for (password, status) in [("", 0), ("K10abc::server:word", 0), ("earlier", 1)] {
        seal_as_k3s(&etcd, password, first().file());
        etcd.save(&desk.path("db"));
        assert_says(
            desk.expect(status, "backup verify db --k3s-token-file=token"),
            if status == 0 { "opens" } else { "rotated since" },
        );
    }
}

/// A store connects only when it is used.
#[test]
fn a_password_does_not_leave_the_machine_without_tls() {
    let is_taken = |endpoint| {
        EtcdStore::new(["127.0.0.1:1", endpoint], &Options::new().user("root", b"word".to_vec())).is_ok()
    };
    assert_eq!(["http://192.0.2.1:2379", "etcd.invalid", "localhost.invalid"].map(is_taken), [false; 3]);
    assert_eq!(
        ["LOCALHOST:2379", "http://127.0.0.2", "[::1]", "unix:///run/etcd.sock"].map(is_taken),
        [true; 4]
    );
}

#[test]
fn a_verification_fails_for_a_stale_value_by_default() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    desk.write("second", second().file());
    desk.refuses(&etcd, "rotate verify --config=second", &["3 values are still stale", "--allow-stale"]);
    desk.expect(0, "rotate verify --config=second --allow-stale");
    desk.expect(0, "rotate verify --config=live");
}

#[test]
fn a_malformed_value_fails_and_is_not_sealed_as_if_it_were_sound() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    put(&etcd, &first(), "/registry/secrets/a/torn", br#"{"kind":"Secret",,}"#);
    desk.write("second", config("secrets", [gcm("key2", 2), cbc("key1", 1)]).file());
    etcd.save(&desk.path("db"));
    for job in [
        "rotate verify --config=live",
        "backup verify db --config=live",
        "backup reencrypt db --config=second --out=copy",
    ] {
        desk.refuses(&etcd, job, &["a/torn", "--allow-malformed"]);
    }
    assert_says(desk.expect(1, "rotate rewrite --config=second"), "a/torn");
    let is_resealed = |record: &Record| record.value.starts_with(b"k8s:enc:aesgcm:");
    assert_eq!(Vec::from_iter(secrets(&etcd).iter().map(is_resealed)), [true, true, true, false]);
    assert_says(desk.expect(0, "backup get db --config=live /registry/secrets/a/torn --raw"), ",,");
    desk.expect(0, "rotate rewrite --config=second --allow-malformed");
}

#[test]
fn an_audit_that_leaves_a_member_unread_fails() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    fs::create_dir(desk.path("backup")).unwrap();
    etcd.save(&desk.path("backup/db"));
    desk.expect(0, "backup census backup --history");
    std::os::unix::fs::symlink("../live", desk.path("backup/link")).unwrap();
    for job in ["backup census backup --history", "backup verify backup --history --config=live"] {
        desk.refuses(&etcd, job, &["link", "--allow-unread"]);
        desk.expect(0, &format!("{job} --allow-unread"));
    }
}

#[test]
fn a_target_that_is_live_already_still_has_the_store_brought_there() {
    let (etcd, _) = started(Backend::Etcd36, &first());
    let desk = Desk::new(&etcd.url, &second());
    desk.write("target", second().file());
    desk.expect(0, &format!("{RUN} --target=target"));
    assert!(are_all_under(&etcd, "key2"));
    put(&etcd, &first(), "/registry/secrets/a/restored", SECRET);
    desk.expect(0, &format!("{RUN} --target=target"));
    assert!(are_all_under(&etcd, "key2"));
}

#[test]
fn a_rotation_finishes_on_kcps_keys() {
    let (etcd, all) = (Etcd::started_as(Backend::Etcd36, &[]), config("*.*", [cbc("key1", 1)]));
    let keys = fs::read_to_string(testkit::support::path("tests/corpus/kcp-keys.txt")).unwrap();
    let is_object = |key: &&str| matches!(KcpLayout::new().locate(key.as_bytes()), Location::Object(_));
    keys.lines().filter(is_object).for_each(|key| put(&etcd, &all, key, b"{}"));
    let desk = Desk::new(&etcd.url, &all);
    desk.expect(0, &format!("{RUN} --kcp --new-key=key2"));
    let records = all_records(&etcd.store());
    assert!(
        records.len() > 20
            && records.iter().all(|record| record.value.starts_with(b"k8s:enc:aescbc:v1:key2:"))
    );
    desk.expect(0, &format!("{RUN} --kcp --new-key=key3 --within=/registry"));
}
