//! A cluster that comes back from a lost key.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use k8s_enc::Context;
use k8s_enc::config::Registry;
use k8s_enc::rotation::{Record, Store};
use pollster::block_on;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{backup_command, write_configs};
use crate::rotate::etcd_with_secrets;
use testkit::grpc::{Action, Proxy};
use testkit::servers::*;
use testkit::support::assert_says;
use testkit::support::configs::{cbc, config, gcm, old, registry};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const DIRECTORY: &str = "/registry/secrets/default/";

fn repair(etcd: &Etcd, folder: &Path, flags: &str) -> Command {
    let mut command = k8s_enc("rotate");
    command.current_dir(folder).args(["repair", "--etcd", &etcd.url, "--config=now"]).args(flags.split(' '));
    command
}

fn secrets(etcd: &Etcd) -> Vec<Record> {
    all_records(&etcd.store())
        .into_iter()
        .filter(|record| record.key.starts_with(DIRECTORY.as_bytes()))
        .collect()
}

fn contents(list: &Value) -> Vec<Value> {
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| json!([item["metadata"]["name"], item["data"]]))
        .collect()
}

/// What is in the quarantine, as keys and values.
fn quarantined(folder: &Path) -> Vec<[Vec<u8>; 2]> {
    let paths = fs::read_dir(folder.join("q")).into_iter().flatten().map(|entry| entry.unwrap().path());
    let keys = paths.filter(|path| path.extension().is_some_and(|suffix| suffix == "key"));
    keys.map(|path| ["key", "value"].map(|suffix| fs::read(path.with_extension(suffix)).unwrap())).collect()
}

fn lists_again(backend: Backend) {
    let (then, now) =
        (config("secrets", [cbc("then", 1)]), config("secrets", [gcm("now", 2), cbc("then", 1)]));
    let (etcd, temporary) = (Etcd::started_as(backend, &[]), TempDir::new().unwrap());
    let folder = temporary.path();
    write_configs(folder, [("then", &then), ("now", &now)]);
    let server = ApiServer::start(&etcd, &then);
    server.create_secrets(120);
    let expected = contents(&server.get_json(SECRETS));
    etcd.save(&folder.join("backup"));
    server.create(SECRETS, [json!({"metadata": {"name": "unsaved"}})]);
    drop(server);

    let (store, lost, right) =
        (etcd.store(), registry("secrets", [gcm("lost", 9)]), Registry::new(now.clone()).unwrap());
    for (i, record) in secrets(&etcd).iter().enumerate().skip(10) {
        let cx = Context::new(&record.key);
        let plain = right.chain("secrets").transform_from_storage(&record.value, &cx).now().unwrap().data;
        let (registry, plain) = if i < 20 { (&right, &record.value[..]) } else { (&lost, &plain[..]) };
        let stored = registry.chain("secrets").transform_to_storage(plain, &cx).now().unwrap();
        block_on(async {
            if i == 20 {
                store.delete_if_unchanged(record).await
            } else {
                store.swap(record, stored.into()).await
            }
        })
        .unwrap();
    }
    let server = ApiServer::start_unready(&etcd.url, Some(&now), &[]);
    assert!(
        server.request("GET", SECRETS, "").is_none()
            && server.request("GET", &format!("{SECRETS}/s0"), "").is_some()
    );
    drop(server);

    let (broken, all) = (
        secrets(&etcd),
        format!("--from=backup --from-config=then --missing={DIRECTORY} --lost-key=lost --delete"),
    );
    let dry_run = output(&mut repair(&etcd, folder, &format!("--dry-run {all}")), b"");
    assert!(dry_run.status.code() == Some(1) && secrets(&etcd) == broken);
    assert_says(String::from_utf8(dry_run.stdout).unwrap(), "The backup is at revision");

    // It is killed again and again, each time soon after it has saved one more value. It need not watch the dead server's Lease.
    let (mut random, flags) =
        (fastrand::Rng::with_seed(1), format!("--quarantine=q {all} --json --allow-unnamed-servers"));
    for _ in 0..12 {
        let (saved, mut process) = (
            quarantined(folder).len(),
            Process(repair(&etcd, folder, &flags).stdout(Stdio::null()).spawn().unwrap()),
        );
        while quarantined(folder).len() == saved && process.0.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        drop(process);
        let (present, saved) = (secrets(&etcd), quarantined(folder));
        for old in broken.iter().filter(|old| !present.contains(old)) {
            assert!(saved.contains(&[old.key.to_vec(), old.value.to_vec()]));
        }
    }
    let report: Value = serde_json::from_str(&run(&mut repair(&etcd, folder, &flags), b"")).unwrap();
    assert!(report["verdict"] == "stale" && report["scan"]["stale"] == 10, "{report}");
    assert!(report["backup"]["modified"].is_string(), "{report}");
    assert!(secrets(&etcd)[..10] == broken[..10] && quarantined(folder).len() == 110);
    assert_eq!(contents(&ApiServer::start(&etcd, &now).get_json(SECRETS)), expected);

    // The guide's way to put values back.
    let put_back = r#"for file in q/*.key; do "$0" --endpoints "$1" put -- "$(cat "$file")" <"${file%.key}.value"; done"#;
    run(
        Command::new("sh").current_dir(folder).args(["-ec", put_back]).arg(tool("etcdctl")).arg(&etcd.url),
        b"",
    );
    let present = Vec::from_iter(secrets(&etcd).into_iter().map(|record| (record.key, record.value)));
    assert!(broken.into_iter().all(|record| present.contains(&(record.key, record.value))));

    let rotate = |args: &str| {
        let mut command = k8s_enc("rotate");
        let result = output(
            command.current_dir(folder).args(args.split(' ')).args(["--json", "--etcd", &etcd.url]),
            b"",
        );
        (result.status.success(), serde_json::from_slice::<Value>(&result.stdout).unwrap())
    };
    assert!(
        rotate("census --deny-plaintext --deny-key=other").0
            && !rotate("census --deny-plaintext --etcd-prefix=/other").0
    );
    assert_eq!(rotate("census --deny-key=lost").1["verdict"], "denied");
    assert_eq!(rotate("verify --config=now --all-failures").1["failures"].as_array().unwrap().len(), 110);
    // The server's own objects parse to their ends.
    let verified: Value =
        serde_json::from_str(&run(&mut backup_command(folder, "verify backup --config=then --json"), b""))
            .unwrap();
    assert_eq!((&verified["unauthenticated"], &verified["malformed"]), (&120.into(), &0.into()));
}

#[test]
fn a_server_on_etcd_lists_its_secrets_again() {
    lists_again(Backend::Etcd36);
}

#[test]
fn a_server_on_kine_lists_its_secrets_again() {
    lists_again(Backend::KineSqlite);
}

#[test]
fn only_a_config_that_opens_nothing_brings_up_the_flag_that_trusts_it() {
    let etcd = etcd_with_secrets();
    let (folder, backup) = (etcd.dir.path(), etcd.dir.path().join("backup"));
    write_configs(folder, [("right", old().config()), ("wrong", &config("secrets", [gcm("other", 9)]))]);
    etcd.save(&backup);
    let changing_the_backup = Proxy::start(&etcd.url, move |_, _| {
        fs::OpenOptions::new().append(true).open(&backup).unwrap().write_all(b"x").unwrap();
        Action::Forward
    });
    let said = |flags: &[&str]| {
        let mut command = k8s_enc("rotate");
        let result = output(command.current_dir(folder).args(["repair", "--dry-run"]).args(flags), b"");
        assert_eq!(result.status.code(), Some(1));
        String::from_utf8(result.stderr).unwrap()
    };
    assert_says(said(&["--etcd", &etcd.url, "--config=wrong"]), "--trust-config");
    let said = said(&["--etcd", &changing_the_backup.url, "--config=right", "--from=backup"]);
    assert!(said.contains("changed") && !said.contains("--trust-config"), "{said}");
}
