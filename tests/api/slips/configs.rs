//! Config files as people paste and generate them.

use std::fs;

use k8s_enc::config::{Config, Finding};
use k8s_enc::kms::Version;

use super::{assert_lists_all, file};
use crate::support::configs::{config, kms};
use crate::support::{assert_says, path};

const SECRET: &str = "tsYSY7pgZpdU4S967JzVePq6QdkXIGn2Fl0beThBywk=";
const UNFILLED: &str = "never filled in";

/// Each file, its first line that is wrong, and what is said of that.
const SLIPS: &[(&str, usize, &str)] = &[
    ("block-label", 1, "label of a page's code block"),
    ("bullets", 4, "starts with -, not with a bullet"),
    ("colon-missing", 8, "keys needs a : after it"),
    ("colon-without-space", 9, "the : after name needs a space"),
    ("colour-codes", 1, "colour codes"),
    ("command", 10, UNFILLED),
    ("conflict", 9, "merge conflict"),
    ("curly-quotes", 10, "curly quotes"),
    ("dash-before-keys", 8, "keys is not a list item; remove its -"),
    ("dash-before-providers", 6, "providers belongs in one item with resources on line 4"),
    ("dash-extra", 10, "secret belongs in one item with name on line 9"),
    ("dash-missing-provider", 11, "identity starts an item of the list providers, so it needs a -"),
    ("dash-missing", 9, "name starts an item of the list keys, so it needs a -"),
    ("dash-resource", 5, "the - that starts a list item needs a space"),
    ("dash-without-space", 7, "the - that starts a list item needs a space"),
    ("diff", 1, "from a diff"),
    ("en-dash", 4, "typographic dash"),
    ("escaped-newlines", 1, "\\n in place of line breaks"),
    ("fence-last", 12, "Markdown fence"),
    ("fenced", 1, "Markdown fence"),
    ("first-line-trimmed", 2, "kind is indented too far"),
    ("flat", 5, "the - is not indented enough: it starts an item of resources on line 4"),
    ("helm-block", 1, UNFILLED),
    ("helm-value", 10, UNFILLED),
    ("heredoc-end", 12, "here-document"),
    ("heredoc", 1, "shell command"),
    ("html-breaks", 1, "HTML markup"),
    ("html-entities", 4, "HTML entity"),
    ("html", 1, "HTML markup"),
    ("identity-among-keys", 11, "must line up with the - on line 7, in column 7"),
    ("identity-drifted", 11, "the - is not indented enough: it starts in column 6"),
    ("in-a-configmap", 6, "data.encryption-config.yaml: the file is another object"),
    (
        "in-a-secret",
        6,
        "data.config.yaml: the file is another object, and the config is inside this field in base64",
    ),
    ("in-base64", 1, "one string, with the config in it in base64"),
    ("in-cloud-init", 3, "write_files[0].content: the file is another object"),
    ("in-second-document", 5, "only a file's first document is read"),
    ("in-settings", 3, "services.kube-api.custom_config: the file is another object"),
    ("jinja-block", 9, UNFILLED),
    ("json-comma", 8, "before a closing bracket"),
    ("json-comment", 4, "JSON has no comments"),
    ("json-curly-quotes", 14, "curly quotes"),
    ("json-cut", 24, "ends before a quote or a bracket is closed"),
    ("json-variable", 15, UNFILLED),
    ("key-as-text", 10, "converted to UTF-8 text"),
    ("key-byte-lost", 10, "have lost a NUL"),
    ("key-crlf", 10, "Windows line end"),
    ("key-echo-n", 10, "the -n of an echo"),
    ("key-hex-encoded", 10, "the base64 of hex digits"),
    ("key-hex", 10, "it is in hex"),
    ("key-not-encoded", 10, "may be the key itself"),
    ("key-python-bytes", 10, "quotes or punctuation around the key"),
    ("key-twice", 10, "base64 twice"),
    ("key-unpadded", 10, "wrong number of ="),
    ("key-url-safe", 10, "URL-safe alphabet"),
    ("key-utf16", 10, "UTF-16"),
    ("key-with-newline", 10, "one byte too long and ends in a newline, which echo without -n"),
    ("key-with-space", 10, "white space in it"),
    ("key-wrapped", 11, "a long value broken over two lines"),
    ("key-zsh-percent", 10, "the % that zsh shows"),
    ("keys-level", 8, "keys is not indented enough: it belongs inside aescbc on line 7"),
    ("line-numbers", 1, "line numbers"),
    ("mail-quote", 1, "quoted with >"),
    ("no-break-space-after-colon", 9, "non-breaking"),
    ("no-break-spaces", 4, "non-breaking"),
    ("one-line", 1, "line breaks were lost"),
    ("placeholder-words", 10, UNFILLED),
    ("placeholder", 10, UNFILLED),
    ("prompt", 1, "shell command"),
    ("providers-at-root", 6, "providers is not indented enough"),
    ("providers-too-far", 6, "providers is indented too far"),
    ("providers-too-near", 6, "must line up with resources on line 4, in column 5"),
    ("quote-unclosed", 9, "a quote is not closed"),
    ("rich-text", 1, "rich text"),
    ("secret-too-far", 10, "secret is indented too far"),
    ("secret-too-near", 10, "secret is not indented enough"),
    ("slash-comment", 1, "YAML uses #"),
    ("staircase", 2, "kind is indented too far"),
    ("tabs", 4, "a tab cannot be used"),
    ("title", 1, "text comes before the config"),
    ("variable-encoded", 10, UNFILLED),
    ("variable-unset", 10, "the variable that it came from was not set"),
    ("variable", 10, UNFILLED),
    ("wildcard-bare", 5, "needs quotes"),
    ("windows-variable", 10, UNFILLED),
    ("zero-width-space", 10, "invisible character"),
];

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
fn each_file_gets_one_fault_on_its_first_wrong_line_and_shows_no_key() {
    assert_lists_all("configs", SLIPS.iter().map(|(name, ..)| *name));
    assert_eq!(warnings(&Config::parse(good()).unwrap()), "");
    for &(name, line, words) in SLIPS {
        let extension = if name.starts_with("json-") { "json" } else { "yaml" };
        let text = String::from_utf8(file(&format!("configs/{name}.{extension}"))).unwrap();
        for text in [text.replace('\n', "\r\n"), text] {
            let fault = only_fault(&text);
            assert_eq!(fault.line(), Some(line), "{name}: {fault}");
            assert_says(format!("{name}: {fault}"), words);
            assert!(
                !fault.to_string().contains(&SECRET[..6]) && !fault.to_string().contains("key1"),
                "{fault}"
            );
        }
    }
}

#[test]
fn a_line_that_is_moved_sideways_is_named() {
    let with_kms =
        "      - kms:\n          apiVersion: v2\n          name: k\n          endpoint: unix:///k\n";
    let text = good() + with_kms + &good().split_once("resources:\n").unwrap().1.replace("secrets", "pods");
    Config::parse(&text).unwrap();
    let (lines, mut refused) = (text.lines().collect::<Vec<_>>(), 0);
    for (i, line) in lines.iter().enumerate() {
        for indent in 0..18 {
            let (mut moved, line) = (lines.clone(), " ".repeat(indent) + line.trim_start());
            moved[i] = &line;
            let Err(error) = Config::parse(moved.join("\n")) else { continue };
            // The first of several fields or items sets their column, so it may be named as the one to match.
            let (fault, number) = (&error.faults()[0], i + 1);
            let is_named =
                fault.line() == Some(number) || fault.message().contains(&format!("on line {number},"));
            assert!(is_named && fault.message().contains("indented"), "line {number} by {indent}: {error}");
            refused += 1;
        }
    }
    assert!(refused > 300, "{refused}");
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
fn an_innocent_line_is_not_blamed_for_a_fault_near_it() {
    let odd_name = good().replace("key1", "a$b").replace("  secret:", "    secret:");
    assert_says(only_fault(odd_name), "line 10: secret is indented too far");
    let wrapped = good().replace(SECRET, "tsYSY7pgZpdU4S967JzVePq6\n+dkXIGn2Fl0beThBywk=");
    assert_says(only_fault(wrapped), "broken over two lines");
    assert_says(only_fault("{apiVersion: v1, kind: EncryptionConfig}"), "must be strict JSON");
    let block = Config::parse(good().replace(SECRET, &format!("|\n                {SECRET}"))).unwrap();
    assert_eq!(warnings(&block), "");
}

#[test]
fn an_odd_value_that_the_server_accepts_is_warned_of() {
    for (from, to, words) in [
        ("key1", "${KEY_NAME}", UNFILLED),
        ("key1", "'{{ name }}'", UNFILLED),
        ("key1", "\u{201c}key1\u{201d}", "curly quotes"),
        ("key1", r#""key1\n""#, "a line break"),
        ("key1", "<b>key1</b>", "HTML markup"),
        ("secrets", "' secrets'", "matches nothing; it starts or ends with a space"),
        ("secrets", "secrets\u{a0}", "non-breaking"),
    ] {
        let config = Config::parse(good().replace(from, to)).unwrap();
        assert_eq!(config.warnings().len(), 1);
        assert_says(warnings(&config), words);
    }
}

#[test]
fn a_key_as_a_wrappers_field_name_is_not_shown() {
    let wrapped = String::from_utf8(file("configs/in-a-secret.yaml")).unwrap();
    for name in [SECRET, "abcdefghijklmnopqrstuv", "abcDefghijkLmnopqRstuv"] {
        assert_eq!(only_fault(wrapped.replace("config.yaml", name)).path(), "data.*");
    }
}

#[test]
fn kms_v1_is_warned_of_and_v2_is_not() {
    assert_says(warnings(&config("secrets", [kms(Version::V1, "k")])), "--feature-gates=KMSv1=true");
    assert_eq!(warnings(&config("secrets", [kms(Version::V2, "k")])), "");
    let by_default = Config::parse(good() + "      - kms: {name: k, endpoint: 'unix:///k'}").unwrap();
    assert_says(warnings(&by_default), "line 12: resources[0].providers[2].kms.apiVersion: is v1");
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

#[test]
fn a_lost_or_a_repeated_top_level_line_is_not_blamed_on_its_namesake() {
    let says = |text: String| Config::parse(text).unwrap_err().to_string();
    let with_kms = String::from_utf8(config("secrets", [kms(Version::V2, "k")]).file().into()).unwrap();
    let without_first_line = with_kms.split_once("apiVersion: apiserver.config.k8s.io/v1\n").unwrap().1;
    assert_says(says(without_first_line.into()), "must be apiserver.config.k8s.io/v1");
    assert_says(says(good().replacen("resources:\n", "", 1)), "a rule must be inside a top-level resources:");
    let rules = &good()[good().find("resources:").unwrap()..];
    assert_says(says(good() + rules), "twice");
}
