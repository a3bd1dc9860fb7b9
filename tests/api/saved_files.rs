//! Files as editors, shells and hands save them. Each verdict is also the Go library's.

use insta::assert_snapshot;
use k8s_enc::config::{Config, ProviderConfig, Rule};

use crate::support::{key, wording};

const YAML: &str = "apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - aesgcm:
          keys:
            - name: clé
              secret: AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=
";

#[track_caller]
fn assert_name(file: impl AsRef<[u8]>, name: &str) {
    let expected = [Rule::new(["secrets"], [ProviderConfig::AesGcm(vec![key(name, 1)])])];
    assert_eq!(Config::parse(file).unwrap().rules(), expected);
}

fn json() -> String {
    String::from_utf8(Config::parse(YAML).unwrap().to_json().into_vec()).unwrap()
}

fn latin_1(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

#[test]
fn line_ends_marks_and_encodings_change_nothing() {
    for text in [YAML.into(), json(), json().replace("  ", "\t")] {
        for line_end in ["\n", "\r\n", "\r", "\r\r\n", " \n", "\t\n"] {
            let text = text.replace('\n', line_end);
            let marked = format!("\u{feff}{text}");
            assert_name(&text, "clé");
            assert_name(text.trim_end(), "clé");
            assert_name(&marked, "clé");
            assert_name(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "clé");
            assert_name(marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), "clé");
        }
    }
}

#[test]
fn what_only_yaml_1_1_allows_is_read() {
    assert_name(YAML.replace("clé", "'a'#comment"), "a");
    assert_name(YAML.replace("[secrets]", "[\n\tsecrets,#comment\n\t]#comment"), "clé");
    assert_name(YAML.replace("clé", r#""it\'s""#), "it's");
    assert_name(YAML.replace('\n', "\u{85}"), "clé");
    assert_name(YAML.replace("clé\n", "clé\u{2028}"), "clé");
    assert_name(format!("%YAML 1.1\n---\n{YAML}...\n\"unclosed"), "clé");
    assert_name([YAML.as_bytes(), b"---\n", &[b'#'; 600], b"\xff"].concat(), "clé");
}

#[test]
fn what_only_yaml_1_2_allows_is_refused() {
    let mut messages = Vec::new();
    for (from, to) in [
        ("- aesgcm", "-\taesgcm"),
        ("- aesgcm", "- \taesgcm"),
        ("aesgcm:\n", "aesgcm:\n          \t\n"),
        ("clé\n", "clé\n\t# comment\n"),
        ("apiVersion", "%YAML 1.2\n---\napiVersion"),
        ("apiVersion", "# comment\n\u{feff}\napiVersion"),
        ("clé\n", "|\n                a\n \n\t               b\n"),
        ("clé", "!!str# a"),
        ("clé", "&a.b c"),
        ("clé", r#""\ud83d\ude00""#),
        ("clé", r#""a\/b""#),
        ("- aesgcm:", "- {aescbc:, identity: {}}\n      - aesgcm:"),
        ("- aesgcm:", "- {identity: {}, aescbc :}\n      - aesgcm:"),
        ("[secrets]", "[what?]"),
        ("[secrets]", "{a\n        : b}"),
        ("[secrets]", "{&x\n        a: b}"),
        ("clé\n", "|\n                a\n\n\t"),
    ] {
        messages.push(wording(Config::parse(YAML.replace(from, to)).unwrap_err()));
    }
    messages.push(wording(Config::parse(format!("# comment\n{}\"", json())).unwrap_err()));
    messages.push(wording(Config::parse(format!("# comment\n{}\t", json())).unwrap_err()));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn other_encodings_are_refused_in_yaml_and_read_as_go_reads_them_in_json() {
    let mut messages = Vec::new();
    messages.push(wording(Config::parse(latin_1(YAML)).unwrap_err()));
    let unmarked: Vec<_> = YAML.encode_utf16().flat_map(u16::to_le_bytes).collect();
    messages.push(wording(Config::parse(unmarked).unwrap_err()));
    assert_name(latin_1(&json()), "cl\u{fffd}");
    assert_name(json().replace("clé", r"\ud83d\ude00\ud83d\/"), "😀\u{fffd}/");
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_name_that_is_not_plainly_text_needs_quotes() {
    let mut messages = Vec::new();
    for name in ["y", "Off", "0x1f", "0o17", "089", "1_0", "1e3", ".5", "-.inf", "+1"] {
        messages.push(wording(Config::parse(YAML.replace("clé", name)).unwrap_err()));
        assert_name(YAML.replace("clé", &format!("'{name}'")), name);
    }
    for name in ["oFF", "12:30", "2024-01-15", "1e", "1e999", "0x", "._5", "inf", "1.2.3", "a#b"] {
        assert_name(YAML.replace("clé", name), name);
    }
    assert_snapshot!(messages.join("\n"));
}
