//! Files as editors, shells and hands save them. Each verdict is also the Go library's.

use k8s_enc::config::{Config, ProviderConfig, Rule};

use crate::support::{assert_says, key};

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
    for (from, to, why) in [
        ("- aesgcm", "-\taesgcm", "tab"),
        ("- aesgcm", "- \taesgcm", "tab"),
        ("aesgcm:\n", "aesgcm:\n          \t\n", "tab"),
        ("clé\n", "clé\n\t# comment\n", "tab"),
        ("apiVersion", "%YAML 1.2\n---\napiVersion", "%YAML 1.1"),
        ("apiVersion", "# comment\n\u{feff}\napiVersion", "byte order mark"),
        ("clé\n", "|\n                a\n \n\t               b\n", "tab"),
        ("clé", "!!str# a", "comment"),
        ("clé", "&a.b c", "anchor"),
        ("clé", r#""\ud83d\ude00""#, "surrogates"),
        ("[secrets]", "[what?]", "needs quotes"),
        ("[secrets]", "{a\n        : b}", "same line"),
        ("[secrets]", "{&x\n        a: b}", "same line"),
        ("clé\n", "|\n                a\n\n\t", "tab"),
    ] {
        assert_says(Config::parse(YAML.replace(from, to)).unwrap_err(), why);
    }
    assert_says(Config::parse(format!("# comment\n{}\"", json())).unwrap_err(), "follows the document");
    assert_says(Config::parse(format!("# comment\n{}\t", json())).unwrap_err(), "tab");
}

#[test]
fn other_encodings_are_refused_in_yaml_and_read_as_go_reads_them_in_json() {
    assert_says(Config::parse(latin_1(YAML)).unwrap_err(), "line 8: the text is not UTF-8");
    let unmarked: Vec<_> = YAML.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_says(Config::parse(unmarked).unwrap_err(), "a UTF-16 file needs a byte order mark");
    assert_name(latin_1(&json()), "cl\u{fffd}");
    assert_name(json().replace("clé", r"\ud83d\ude00\ud83d\/"), "😀\u{fffd}/");
}

#[test]
fn a_name_that_is_not_plainly_text_needs_quotes() {
    for name in ["y", "Off", "0x1f", "0o17", "089", "1_0", "1e3", ".5", "-.inf", "+1"] {
        assert_says(Config::parse(YAML.replace("clé", name)).unwrap_err(), "expected a string in quotes");
        assert_name(YAML.replace("clé", &format!("'{name}'")), name);
    }
    for name in ["oFF", "12:30", "2024-01-15", "1e", "1e999", "0x", "._5", "inf", "1.2.3", "a#b"] {
        assert_name(YAML.replace("clé", name), name);
    }
}
