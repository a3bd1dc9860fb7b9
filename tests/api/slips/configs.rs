//! Config files as people paste and generate them.

use std::collections::BTreeSet;
use std::fs;

use insta::assert_snapshot;
use k8s_enc::config::{Config, ConfigError, Finding};
use k8s_enc::kms::Version;

use super::file;
use crate::support::configs::{config, kms};
use crate::support::{path, wording};

const SECRET: &str = "tsYSY7pgZpdU4S967JzVePq6QdkXIGn2Fl0beThBywk=";

fn good() -> String {
    String::from_utf8(file("configs/good.yaml")).unwrap()
}

#[track_caller]
fn only_fault(file: impl AsRef<[u8]>) -> Finding {
    let error = Config::parse(file).unwrap_err();
    assert_eq!(error.faults().len(), 1, "{error}");
    error.faults()[0].clone()
}

fn warnings(config: &Config) -> String {
    config.warnings().iter().map(|warning| format!("{warning}\n")).collect()
}

#[test]
fn each_file_is_refused_at_a_line_and_shows_no_key() {
    let mut messages = Vec::new();
    assert_eq!(warnings(&Config::parse(good()).unwrap()), "");
    let files = fs::read_dir(path("tests/slips/configs")).unwrap();
    let names = BTreeSet::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    for name in names.iter().filter(|name| *name != "good.yaml") {
        let text = String::from_utf8(file(&format!("configs/{name}"))).unwrap();
        let [error, with_crlf] =
            [&text, &text.replace('\n', "\r\n")].map(|text| Config::parse(text).unwrap_err());
        let lines = |error: &ConfigError| Vec::from_iter(error.faults().iter().map(Finding::line));
        assert!(lines(&error) == lines(&with_crlf) && !lines(&error).contains(&None), "{name}: {error}");
        assert!(!error.to_string().contains(&SECRET[..6]) && !error.to_string().contains("key1"), "{error}");
        messages.push(wording(format_args!("{name}: {}", error.faults()[0])));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn the_true_fault_is_given_whatever_comes_before_it() {
    let fault = only_fault(format!("%YAML 1.1\n---\n{}", good().replace(SECRET, "c2hvcnQ=")));
    assert_eq!((fault.line(), fault.path()), (Some(12), "resources[0].providers[0].aescbc.keys[0].secret"));
    assert_snapshot!(wording(fault));
}

#[test]
fn no_slip_is_found_in_a_sound_layout() {
    let mut checked = 0;
    for entry in fs::read_dir(path("tests/corpus/verdicts")).unwrap() {
        let Ok(text) = fs::read_to_string(entry.unwrap().path()) else { continue };
        if Config::parse(&text).is_ok() && text.contains("EncryptionConfiguration") {
            let fault = only_fault(text.replacen("EncryptionConfiguration", "Other", 1));
            assert_eq!(fault.path(), "kind", "{fault}");
            checked += 1;
        }
    }
    assert!(checked > 50, "{checked}");
}

#[test]
fn an_odd_value_that_the_server_accepts_is_warned_of() {
    let mut messages = Vec::new();
    let names = ["${KEY_NAME}", "'{{ name }}'", "\u{201c}key1\u{201d}", r#""key1\n""#, "<b>key1</b>"];
    let resources = ["' secrets'", "secrets\u{a0}"];
    for (from, to, line) in
        names.map(|to| ("key1", to, 9)).into_iter().chain(resources.map(|to| ("secrets", to, 5)))
    {
        let config = Config::parse(good().replace(from, to)).unwrap();
        assert_eq!(Vec::from_iter(config.warnings().iter().map(Finding::line)), [Some(line)]);
        messages.push(wording(&config.warnings()[0]));
    }
    let block = Config::parse(good().replace(SECRET, &format!("|\n                {SECRET}"))).unwrap();
    assert_eq!(warnings(&block), "");
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_key_as_a_wrappers_field_name_is_not_shown() {
    let wrapped = String::from_utf8(file("configs/in-a-secret.yaml")).unwrap();
    for name in [SECRET, "abcdefghijklmnopqrstuv", "abcDefghijkLmnopqRstuv"] {
        assert!(!Config::parse(wrapped.replace("config.yaml", name)).unwrap_err().to_string().contains(name));
    }
}

#[test]
fn kms_v1_is_warned_of_and_v2_is_not() {
    assert_snapshot!(wording(warnings(&config("secrets", [kms(Version::V1, "k")]))));
    assert_eq!(warnings(&config("secrets", [kms(Version::V2, "k")])), "");
    let by_default = Config::parse(good() + "      - kms: {name: k, endpoint: 'unix:///k'}").unwrap();
    assert_eq!(by_default.warnings()[0].path(), "resources[0].providers[2].kms.apiVersion");
}

#[test]
fn no_cut_or_splice_of_a_slip_panics() {
    let files = fs::read_dir(path("tests/slips/configs")).unwrap();
    let mut files: Vec<_> = files.map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
    files.sort();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let (first, second) = (rng.choice(&files).unwrap(), rng.choice(&files).unwrap());
        let spliced = [&first[..rng.usize(..first.len())], &second[rng.usize(..second.len())..]].concat();
        if let Err(error) = Config::parse(spliced) {
            assert!(!error.to_string().contains(&SECRET[..8]), "{error}");
        }
    }
}
