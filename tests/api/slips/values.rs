//! Stored values as tools print them.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use insta::assert_snapshot;
use k8s_enc::ErrorKind::{Undecryptable, UnknownKey};
use k8s_enc::config::{Config, ProviderConfig, Registry};
use k8s_enc::kms::Version;
use k8s_enc::testing::FakeKms;
use k8s_enc::{Chain, Context, Error, Header};

use super::file;
use crate::support::configs::*;
use crate::support::*;

/// These keep their prefix. The other files do not start `k8s:enc:`.
const ALTERED: [&str; 4] = ["cat-v", "editor-utf8", "print-value-only", "psql-escape"];

fn value(name: &str) -> Vec<u8> {
    file(&format!("values/{name}.value"))
}

fn with_identity() -> Chain {
    Registry::new(Config::parse(file("configs/good.yaml")).unwrap()).unwrap().chain("secrets")
}

fn without_identity() -> Chain {
    let provider = Config::parse(file("configs/good.yaml")).unwrap().rules()[0].providers[0].clone();
    registry("secrets", [provider]).chain("secrets")
}

/// Each call gives a chain with an empty cache, so a KMS read has to wait.
fn chain_of(provider: &ProviderConfig, fake: &FakeKms) -> Chain {
    let registry = loader(fake).build(config("secrets", [provider.clone()])).unwrap();
    registry.refresh().wait().unwrap();
    registry.chain("secrets")
}

fn providers() -> [ProviderConfig; 5] {
    [cbc("a", 1), gcm("a", 1), secretbox("a", 1), kms(Version::V1, "k"), kms(Version::V2, "k")]
}

/// A value that is decrypted in place must read as one that is not.
#[track_caller]
fn failure(chain: &Chain, stored: &[u8]) -> Error {
    let owned = chain.transform_from_storage(stored.to_vec(), &cx()).wait().unwrap_err();
    let borrowed = chain.transform_from_storage(stored, &cx()).wait().unwrap_err();
    assert_eq!(format!("{owned:#}"), format!("{borrowed:#}"));
    owned
}

#[test]
fn each_file_gets_its_message_and_keeps_its_verdict() {
    let mut messages = Vec::new();
    assert!(without_identity().transform_from_storage(value("good"), &cx()).now().is_ok());
    let files = std::fs::read_dir(path("tests/slips/values")).unwrap();
    let names = BTreeSet::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    for name in names.iter().map(|name| name.trim_end_matches(".value")).filter(|name| *name != "good") {
        let (stored, error) = (value(name), failure(&without_identity(), &value(name)));
        if ALTERED.contains(&name) {
            assert_eq!(error.kind(), Undecryptable);
            continue;
        }
        let form = Header::printed_form(&stored).unwrap();
        assert!(error.kind() == UnknownKey && error.to_string().ends_with(form), "{error}");
        assert_eq!(*with_identity().transform_from_storage(&stored, &cx()).now().unwrap().data, stored);
        messages.push(wording(format_args!("{name}: {form}")));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn printed_forms_are_recognised_in_combination() {
    let form = |stored: &[u8]| Header::printed_form(stored).unwrap();
    for key in ["/a\n", "/ab\n", "/abc\n"] {
        let printed = [key.as_bytes(), &value("good")].concat();
        assert_eq!(form(&printed), form(&value("key-line-first")));
        assert_eq!(form(BASE64.encode(&printed).as_bytes()), form(&value("base64")));
    }
    for name in ["good", "base64", "etcdctl-json", "psql-table"] {
        let wide: Vec<_> = value(name).into_iter().flat_map(|byte| [byte, 0]).collect();
        assert!(Header::printed_form(&wide).is_some(), "{name}");
    }
}

#[test]
fn the_etcd_key_is_mentioned_by_just_the_providers_that_check_it() {
    let fake = FakeKms::new();
    for (provider, checks) in providers().into_iter().zip([false, true, false, true, true]) {
        let stored = write(&chain_of(&provider, &fake), OBJECT);
        let reader = chain_of(&provider, &fake);
        let moved = reader.transform_from_storage(&stored, &Context::new("/secrets/default/db")).wait();
        assert_eq!(moved.is_err(), checks);
        let error = moved.err().unwrap_or_else(|| failure(&reader, &stored[..stored.len() - 1]));
        assert_eq!(error.hint().is_some(), checks);
    }
}

#[test]
fn failures_of_length_padding_and_tag_share_one_message() {
    let mut rng = fastrand::Rng::with_seed(1);
    for provider in [cbc("a", 1), gcm("a", 1), secretbox("a", 1)] {
        let prefix = format!("k8s:enc:{}:v1:a:", provider.kind());
        let chain = registry("secrets", [provider]).chain("secrets");
        let failures = (0..4096).filter_map(|len| {
            let stored: Vec<_> = prefix.bytes().chain((0..len % 64).map(|_| rng.u8(..))).collect();
            Some(format!("{:#}", chain.transform_from_storage(stored, &cx()).now().err()?))
        });
        assert_eq!(BTreeSet::from_iter(failures).len(), 1);
    }
}

#[test]
fn plaintext_is_not_taken_for_a_printed_value_even_if_it_holds_one() {
    let printed = String::from_utf8(value("base64")).unwrap() + " k8s:enc:aescbc:v1:key1:";
    for start in [&b"k8s\0"[..], b"\xd9\xd9\xf7", br#"{"apiVersion":"v1","value":""#, br#" { "kind": ""#] {
        assert_eq!(Header::printed_form(&[start, printed.as_bytes()].concat()), None);
    }
    for stored in [&b""[..], b"hello", b"\xff\xfe", b"/registry/a\n{}", &value("good")] {
        assert_eq!(Header::printed_form(stored), None);
    }
    assert_eq!(Header::printed_form((" ".repeat(4096) + &printed).as_bytes()), None);
}

#[test]
fn a_resource_that_no_rule_covers_is_named() {
    let mut messages = Vec::new();
    let registry = registry("secrets", [gcm("a", 1)]);
    let stored = write(&registry.chain("secrets"), OBJECT);
    for chain in [registry.chain("deployments.apps"), registry.chain_in("apps", "deployments")] {
        let error = failure(&chain, &stored);
        assert_eq!(error.kind(), UnknownKey);
        messages.push(wording(error));
    }
    assert_says(failure(&registry.chain("a\nb"), &stored), r#"the resource "a\nb""#);
    let elsewhere = failure(&configs::registry("secrets", [gcm("b", 1)]).chain("secrets"), &stored);
    messages.push(message_of(elsewhere, UnknownKey));
    assert_snapshot!(messages.join("\n"));
}
