//! What real API servers wrote, and what they made of config files.
//!
//! `tests/corpus/values.jsonl` holds raw etcd values from real API servers, each with its config, its etcd key and
//! the expected result. `edited` values were altered afterwards, and `differs_from_upstream` marks a deliberate
//! difference. `verdicts.jsonl` says whether 1.34.3 accepts each config file, with a value that it wrote under it.
//! `keys.tsv` has each resource's etcd prefix. `frames.jsonl` and `compression-configs.jsonl` have inputs that were
//! made for this project, with the verdicts of upstream's compression code. Every key in there is a public test
//! key.

use std::fs;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::config::{Config, Loader};
use k8s_enc::{Context, ErrorKind, Opened};
use serde_json::Value;

use crate::support::path;

fn rows(file: &str) -> Vec<Value> {
    let text = fs::read_to_string(path("tests/corpus").join(file)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn file(row: &Value) -> Vec<u8> {
    fs::read(path("tests/corpus").join(row["config"].as_str().unwrap())).unwrap()
}

fn bytes(base64: &Value) -> Vec<u8> {
    BASE64.decode(base64.as_str().unwrap()).unwrap()
}

/// Reads the value in `row`, and checks that it survives being written again.
fn read(loader: &Loader, config: Config, row: &Value) -> k8s_enc::Result<Opened> {
    let chain = loader.build(config)?.chain(row["resource"].as_str().unwrap());
    let cx = Context::new(row["key"].as_str().unwrap());
    let opened = chain.transform_from_storage(bytes(&row["stored"]), &cx).wait()?;
    let rewritten = chain.transform_to_storage(&opened.data, &cx).wait().unwrap();
    let again = chain.transform_from_storage(rewritten, &cx).wait().unwrap();
    assert_eq!((&*again.data, again.stale), (&*opened.data, false));
    Ok(opened)
}

/// The server's errors have no kind, so this follows from what was done to the value.
fn expected_kind(row: &Value) -> ErrorKind {
    match &row["id"].as_str().unwrap()[..4] {
        // Only the KMS can notice that a wrapped key has changed.
        "x015" => ErrorKind::Rejected,
        // Another version is another prefix.
        "x005" => ErrorKind::UnknownKey,
        // The value was moved to another etcd key, or the key's name has another secret.
        "024-" | "084-" | "095-" | "139-" | "140-" | "052-" | "053-" | "054-" => ErrorKind::Undecryptable,
        // The configured name "a" is the start of the writer's name "a:b".
        "070-" => ErrorKind::Undecryptable,
        _ if row["edited"] == true => ErrorKind::Undecryptable,
        _ => ErrorKind::UnknownKey,
    }
}

/// Gives how many values and probes were checked.
fn check(uses_kms: bool, loader: impl Fn(&Value) -> Loader) -> (usize, usize) {
    let [mut values, mut probes] = ["values.jsonl", "verdicts.jsonl"].map(rows);
    values.retain(|row| row["uses_kms"] == uses_kms);
    for row in &values {
        let opened = read(&loader(row), Config::parse(file(row)).unwrap(), row);
        let opened = opened.map(|opened| (opened.data.to_vec(), opened.stale)).map_err(|error| error.kind());
        let expected = match row["expect"].get("data") {
            Some(data) => Ok((bytes(data), row["expect"]["stale"] == true)),
            None => Err(expected_kind(row)),
        };
        assert!(opened == expected, "{}: {:?}", row["id"], opened.err());
    }
    probes.retain(|row| row["uses_kms"] == uses_kms && row["ready"] == true);
    for row in &probes {
        let opened = read(&loader(row), Config::parse(file(row)).unwrap(), &row["probe"]).unwrap();
        assert!(*opened.data == bytes(&row["probe"]["data"]), "{}", row["config"]);
    }
    (values.len(), probes.len())
}

#[test]
fn local_values_read_as_the_server_read_them() {
    assert_eq!(check(false, |_| Loader::new().allow_unmatched_names()), (107, 53));
}

#[test]
fn kms_values_read_as_the_server_read_them() {
    let loader = |row: &Value| {
        let fake = k8s_enc::testing::FakeKms::new();
        if let Some(key_id) = row["kms_key_id"].as_str() {
            fake.set_key_id(key_id);
        }
        crate::support::configs::loader(&fake)
    };
    assert_eq!(check(true, loader), (54, 15));
}

#[test]
fn config_files_get_the_servers_verdict_and_no_key_is_shown() {
    let rows = rows("verdicts.jsonl");
    assert_eq!(rows.len(), 145);
    for row in rows {
        let (file, result) = (file(&row), Config::parse(file(&row)));
        assert_eq!(result.is_ok(), row["accepted"] == true, "{}: {result:?}", row["config"]);
        let (text, shown) = (String::from_utf8_lossy(&file), format!("{result:?}"));
        let keys = text
            .split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c))
            .filter(|word| word.len() > 23);
        assert!(keys.into_iter().all(|key| !shown.contains(key)), "{shown}");
        if let Ok(config) = result {
            assert!(row["ready"] == true || !config.warnings().is_empty(), "{}", row["config"]);
            for written in [config.to_yaml(), config.to_json()] {
                assert_eq!(Config::parse(written).unwrap().rules(), config.rules());
            }
        }
    }
}
