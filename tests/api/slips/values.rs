//! Stored values as tools print them.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::ErrorKind::{Undecryptable, UnknownKey};
use k8s_enc::config::{Config, ProviderConfig, Registry};
use k8s_enc::kms::Version;
use k8s_enc::testing::FakeKms;
use k8s_enc::{Chain, Context, Error, Header};

use super::{assert_lists_all, file};
use crate::support::configs::*;
use crate::support::*;

const NEWLINE: &str = "ends in a newline";
const TEXT: &str = "ends in text where random bytes belong";
const KEY_LINE: &str = "after a line with its etcd key";
const DUMP: &str = "in a hex dump";
const SQL_HEX: &str = "in hex, as SQL clients print it";
const SQL_TEXT: &str = "the other columns that an SQL client prints";

/// These do not start `k8s:enc:`.
const PRINTED: [(&str, &str); 34] = [
    ("base64", "in base64; decode it"),
    ("base64-wrapped", "in base64; decode it"),
    ("decimal-list", "a list of numbers"),
    ("etcdctl-fields", "-w fields"),
    ("etcdctl-hex", "--hex"),
    ("etcdctl-hex-value-only", "--hex"),
    ("etcdctl-hexdump", DUMP),
    ("etcdctl-json", "in JSON, as `etcdctl get -w json`"),
    ("etcdctl-json-pretty", "in JSON, as `etcdctl get -w json`"),
    ("etcdctl-protobuf", "-w protobuf"),
    ("hexdump", DUMP),
    ("hexdump-canonical", DUMP),
    ("jq-quoted", "without -r"),
    ("key-line-first", KEY_LINE),
    ("mysql-batch", SQL_TEXT),
    ("mysql-table", SQL_HEX),
    ("mysql-table-raw", SQL_TEXT),
    ("od", "as od prints it"),
    ("od-characters", "as od prints it"),
    ("od-hex", DUMP),
    ("psql-bare", SQL_HEX),
    ("psql-table", SQL_HEX),
    ("python-repr", "in quotes"),
    ("sqlite3-csv", "in quotes"),
    ("sqlite3-dump", SQL_HEX),
    ("sqlite3-hex", SQL_HEX),
    ("sqlite3-json", "in quotes"),
    ("sqlite3-line", SQL_TEXT),
    ("sqlite3-quote", SQL_HEX),
    ("sqlite3-row", SQL_TEXT),
    ("xxd", DUMP),
    ("xxd-plain", SQL_HEX),
    ("powershell-utf16", "saved as UTF-16"),
    ("powershell-utf8", "after a byte order mark"),
];

/// These keep their prefix.
const ALTERED: [(&str, &str); 4] = [
    ("print-value-only", NEWLINE),
    ("cat-v", TEXT),
    ("psql-escape", TEXT),
    ("editor-utf8", "replacement characters"),
];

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
    assert_lists_all("values", PRINTED.iter().chain(&ALTERED).map(|(name, _)| *name));
    assert!(without_identity().transform_from_storage(value("good"), &cx()).now().is_ok());
    for (name, words) in PRINTED {
        let (stored, error) = (value(name), failure(&without_identity(), &value(name)));
        assert_eq!(error.kind(), UnknownKey);
        assert_says(format!("{name}: {error}"), words);
        assert_says(error, Header::printed_form(&stored).unwrap());
        assert_eq!(*with_identity().transform_from_storage(&stored, &cx()).now().unwrap().data, stored);
    }
    for (name, words) in ALTERED {
        let error = failure(&with_identity(), &value(name));
        assert_eq!(error.kind(), Undecryptable);
        assert_says(format!("{name}: {error}"), words);
    }
}

#[test]
fn printed_forms_are_recognised_in_combination() {
    let form = |stored: &[u8]| Header::printed_form(stored).unwrap_or("nothing");
    for key in ["/a\n", "/ab\n", "/abc\n"] {
        let printed = [key.as_bytes(), &value("good")].concat();
        assert_says(form(&printed), KEY_LINE);
        assert_says(form(BASE64.encode(&printed).as_bytes()), "in base64");
    }
    assert_says(form(BASE64.encode(value("base64")).as_bytes()), "base64 twice");
    assert_says(form(&[b"\n  ", &value("good")[..]].concat()), "after white space");
    assert_says(form(b"k8s%3Aenc%3Aaescbc%3Av1%3A"), "% escapes");
    for name in ["good", "base64", "etcdctl-json", "psql-table"] {
        let wide: Vec<_> = value(name).into_iter().flat_map(|byte| [byte, 0]).collect();
        assert_says(form(&wide), "UTF-16");
    }
}

#[test]
fn an_added_line_end_or_a_conversion_to_text_is_named_for_every_provider() {
    let fake = FakeKms::new();
    for provider in providers() {
        let stored = write(&chain_of(&provider, &fake), OBJECT);
        let says = |stored: &[u8]| format!("{:#}", failure(&chain_of(&provider, &fake), stored));
        for line_end in ["\n", "\r\n", "\n\n"] {
            assert_says(says(&[&stored, line_end.as_bytes()].concat()), NEWLINE);
        }
        if provider.kind() != "kms" {
            let latin_1: String = stored.iter().map(|&byte| char::from(byte)).collect();
            assert_says(says(latin_1.as_bytes()), TEXT);
            assert_says(says(stored.escape_ascii().to_string().as_bytes()), TEXT);
        }
    }
}

#[test]
fn bytes_that_a_shell_drops_are_a_hint_and_leave_the_message_alone() {
    let (mut shorter, mut changed) = (value("good"), value("good"));
    shorter.remove(40);
    changed[54] ^= 0x80;
    let [length, padding] = [shorter, changed].map(|stored| failure(&with_identity(), &stored));
    assert_eq!(length.to_string(), padding.to_string());
    assert_says(length.hint().unwrap(), "$(...) drops NUL bytes");
    assert_eq!(padding.hint(), None);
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
        assert_eq!(format!("{error:#}").contains("the one that the value was written under"), checks);
    }
}

#[test]
fn intact_values_under_a_wrong_key_share_one_message() {
    let mut rng = fastrand::Rng::with_seed(1);
    for provider in [cbc("a", 1), gcm("a", 1), secretbox("a", 1)] {
        let (prefix, mut newlines) = (format!("k8s:enc:{}:v1:a:", provider.kind()), 0);
        let chain = registry("secrets", [provider.clone()]).chain("secrets");
        for _ in 0..4096 {
            let stored: Vec<_> = prefix.bytes().chain((0..48).map(|_| rng.u8(..))).collect();
            let Err(error) = chain.transform_from_storage(stored, &cx()).now() else { continue };
            assert!(error.to_string().ends_with("the value is damaged or the key is wrong"), "{error}");
            newlines += usize::from(error.hint().is_some_and(|hint| hint.contains("may be chance")));
        }
        let expected = if provider.kind() == "aescbc" { 0..1 } else { 4..40 };
        assert!(expected.contains(&newlines), "{newlines}");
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
    let registry = registry("secrets", [gcm("a", 1)]);
    let stored = write(&registry.chain("secrets"), OBJECT);
    for chain in [registry.chain("deployments.apps"), registry.chain_in("apps", "deployments")] {
        let error = failure(&chain, &stored);
        assert_eq!(error.kind(), UnknownKey);
        assert_says(
            error,
            r#"aesgcm v1 "a", but no rule of the config covers the resource "deployments.apps""#,
        );
    }
    assert_says(failure(&registry.chain("a\nb"), &stored), r#"the resource "a\nb""#);
    let elsewhere = failure(&configs::registry("secrets", [gcm("b", 1)]).chain("secrets"), &stored);
    assert_says(&elsewhere, "which is not configured");
    assert_says(elsewhere.hint().unwrap(), "in the rule that covers");
}
