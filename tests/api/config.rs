use std::error::Error;
use std::time::Duration;

use insta::assert_snapshot;
use k8s_enc::config::{Config, Finding, KmsConfig, MAX_FILE_LEN, ProviderConfig, Registry, Rule};
use k8s_enc::kms::Version;
use k8s_enc::{ErrorKind, Header};

use crate::support::configs::*;
use crate::support::*;

const HEAD: &str = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n";
const SECRET: &str = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";

fn lines(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(ToString::to_string).collect()
}

fn refusal(body: &str) -> String {
    Config::parse(format!("{HEAD}{body}")).unwrap_err().to_string()
}

#[test]
fn all_faults_are_reported_with_path_and_line() {
    let mut messages = Vec::new();
    let error = Config::parse(format!(
        "{HEAD}resources:
  - resources: [Secrets, '*.']
    providers:
      - aescbc:
          keys:
            - name: 1
              secret: c2hvcnQ=
            - {{name: b, secret: not base64, colour: red}}
      - kms: {{apiVersion: v2, name: 'a:b', timeout: 0s}}
      - identity:
  - resources: [pods]"
    ));
    let error = error.unwrap_err();
    let places = Vec::from_iter(error.faults().iter().map(|fault| fault.line().unwrap()));
    assert_eq!(places, [4, 8, 9, 10, 10, 11, 11, 11, 12, 13, 13]);
    assert_eq!(error.faults()[2].path(), "resources[0].providers[0].aescbc.keys[0].secret");
    for fault in error.faults() {
        messages.push(wording(fault));
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn json_faults_have_lines_too() {
    let json = String::from_utf8(config("secrets", [gcm("a", 1)]).to_json().into_vec()).unwrap();
    let error = Config::parse(json.replace(r#""a""#, "7")).unwrap_err();
    assert_eq!(error.faults()[0].line(), json.lines().position(|line| line.contains("name")).map(|i| i + 1));
}

#[test]
fn a_key_in_any_wrong_place_stays_out_of_the_error() {
    let good =
        String::from_utf8(config("secrets", [gcm("a", 2), kms(Version::V2, "k")]).file().into()).unwrap();
    let mut refused = 0;
    for word in good.split([' ', '\n', ':']).filter(|word| word.len() > 1) {
        for form in ["{}", "*{}", "&{}", "!!int {}", "{}: {}", "[{}", "\"{}", "%{}"] {
            if let Err(error) = Config::parse(good.replacen(word, &form.replace("{}", SECRET), 1)) {
                assert!(!format!("{error} {error:?}").contains(&SECRET[..8]), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 100);
}

#[test]
fn look_up_is_exact_then_group_then_all_and_repeats_are_joined() {
    let rules = [("secrets", "s1"), ("secrets.", "s2"), ("*.", "core"), ("*.apps", "apps"), ("*.*", "all")];
    let registry = Registry::new(
        Config::new(rules.map(|(resource, name)| Rule::new([resource], [gcm(name, 1)]))).unwrap(),
    )
    .unwrap();
    for (resource, name) in
        [("secrets", "s1"), ("pods", "core"), ("deployments.apps", "apps"), ("a.b.apps", "all")]
    {
        assert_eq!(Header::parse(&write(&registry.chain(resource), OBJECT)).unwrap().name(), Some(name));
    }
    let by = |name| write(&configs::registry("secrets", [gcm(name, 1)]).chain("secrets"), OBJECT);
    assert_eq!(is_stale(&registry.chain("secrets"), &by("s2")), Ok(true));
    assert_eq!(is_stale(&registry.chain("secrets"), &by("core")), Err(ErrorKind::UnknownKey));
    assert_eq!(write(&configs::registry("secrets", [gcm("a", 1)]).chain("pods"), OBJECT), OBJECT);
}

#[test]
fn sure_mistakes_are_warned_of() {
    let keys = format!("{{keys: [{{name: a, secret: {SECRET}}}]}}");
    let config = Config::parse(format!(
        "{HEAD}resources:
  - resources: [secret, 'secrets, configmaps', deployments, pods.core, '', pods, widgets.example.com]
    providers:
      - identity: {{}}
      - aescbc: {keys}
      - aesgcm: {keys}
      - aescbc: {keys}
      - kms: {{name: k, endpoint: 'unix://kms.sock'}}
  - {{resources: [events], providers: [identity: {{}}]}}
---
resources: []"
    ));
    assert_eq!(
        lines(config.unwrap().warnings()),
        [
            "line 4: resources[0].resources[0]: matches nothing; did you mean secrets?",
            "line 4: resources[0].resources[1]: matches nothing; give each resource its own list item",
            "line 4: resources[0].resources[2]: matches nothing; did you mean deployments.apps?",
            "line 4: resources[0].resources[3]: matches nothing; the core group has no name, as in secrets or '*.'",
            "line 4: resources[0].resources[4]: is not a resource's name, so it matches nothing",
            "line 6: resources[0].providers[0].identity: comes first, so new values are written unencrypted",
            "line 9: resources[0].providers[3].aescbc.keys[0].name: repeats an earlier key's name, so their values cannot be told apart",
            "line 10: resources[0].providers[4].kms.endpoint: names no socket, so it can never connect; write unix:///path or unix:///@name",
            "line 13: the first document has ended, and the rest is ignored",
        ]
    );
}

#[test]
fn a_config_built_in_code_keeps_any_name_through_yaml_and_json() {
    let mut entry = KmsConfig::new(Version::V1, "k", "unix:///@a b");
    (entry.timeout, entry.cache_size) = (Duration::from_micros(1500), Some(-1));
    let names = [
        "1",
        "yes",
        "~",
        "1e3",
        "a: b",
        "a:",
        "# a",
        " a",
        "é😀",
        "\"'\\",
        "\n\t\0\x7f\u{85}\u{2028}\u{feff}",
        "<<",
        "---",
        &"[".repeat(40),
    ];
    let keys = names.map(|name| key(name, 0xd3)).into();
    let rules = [Rule::new(
        ["*.*"],
        [ProviderConfig::Secretbox(keys), ProviderConfig::Kms(entry), ProviderConfig::Identity],
    )];
    let config = Config::new(rules.clone()).unwrap();
    assert_eq!(config.rules(), rules);
    assert_eq!(Config::parse(config.to_json()).unwrap().rules(), rules);

    let error = Config::new([Rule::new(["secrets"], [ProviderConfig::AesGcm(Vec::new())])]).unwrap_err();
    assert_eq!(error.to_string(), "resources[0].providers[0].aesgcm.keys: needs at least one item");
}

#[test]
fn the_hash_is_of_the_files_bytes() {
    let config = Config::load(path("tests/corpus/configs/identity-only.yaml")).unwrap();
    assert_eq!(config.hash(), "sha256:54f5a06e489b36575aa906ac7151ea1ea103df7f57e26046ee9700b0485b649c");
}

#[test]
fn load_names_the_file_and_keeps_the_cause() {
    let mut messages = Vec::new();
    let missing = Config::load("no/such\nfile").unwrap_err();
    messages.push(message_of(&missing, ErrorKind::InvalidConfig));
    assert!(missing.kind() == ErrorKind::InvalidConfig && missing.source().unwrap().is::<std::io::Error>());
    let refused = Config::load(path("tests/corpus/verdicts/keys-empty.yaml")).unwrap_err();
    messages.push(message_of(&refused, ErrorKind::InvalidConfig));

    // A report that prints an error and its source says nothing twice.
    assert!(!missing.to_string().contains(&missing.source().unwrap().to_string()), "{missing}");
    assert!(refused.source().is_none());
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn without_a_connector_only_the_kms_fails_and_says_why() {
    let registry = registry("secrets", [gcm("a", 1), kms(Version::V2, "k")]);
    assert_eq!(is_stale(&registry.chain("secrets"), &write(&registry.chain("secrets"), OBJECT)), Ok(false));
    assert_snapshot!(message_of(registry.check_health().wait().unwrap_err(), ErrorKind::InvalidConfig));
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let mut messages = Vec::new();
    let mut file = config("secrets", [gcm("a", 1)]).file().to_vec();
    file.resize(MAX_FILE_LEN, b'#');
    Config::parse(&file).unwrap();
    file.push(b'#');
    assert_eq!(Config::parse(file).unwrap_err().to_string(), "the file is over the limit of 4 MiB");
    #[cfg(unix)]
    messages.push(message_of(Config::load("/dev/zero").unwrap_err(), ErrorKind::InvalidConfig));

    for opener in ["[", "{a: ", "\n- - ", "? "] {
        assert_says(
            refusal(&format!("resources:\n  {}{}", opener, opener.trim_start_matches('\n').repeat(100_000))),
            "32 levels",
        );
    }
    assert_says(
        Config::parse(format!("{{\"a\":{}1{}}}", "[".repeat(9999), "]".repeat(9999))).unwrap_err(),
        "32 levels",
    );
    let aliases = |first: &str, width: usize, levels: usize| {
        let level = |i: usize| format!("a{i}: &a{i} [{}]\n", format!("*a{}, ", i - 1).repeat(width));
        refusal(&format!("a0: &a0 {first}\n{}", (1..levels).map(level).collect::<String>()))
    };
    messages.push(wording(aliases("x", 9, 20)));
    messages.push(wording(aliases(&"x".repeat(1 << 20), 20, 2)));
    assert_says(aliases("x", 1, 10_000), "32 levels");
    messages.push(wording(refusal("resources: &a [*a]")));
    for item in ["- {}\n", "- 1\n"] {
        assert_says(refusal(&format!("resources:\n{}", item.repeat(20_000))), "10000 faults:");
    }
    assert_snapshot!(messages.join("\n"));
}
