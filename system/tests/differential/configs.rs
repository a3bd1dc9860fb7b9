//! Configs made of random parts, and corpus files edited as a hand might edit them.

use std::fs;

use fastrand::Rng;
use k8s_enc::config::{Config, ConfigError};
use k8s_enc::{ErrorKind, Header};

use super::{call, pick, start};
use testkit::peer::Peer;
use testkit::support::{OBJECT, is_stale, path, try_write};

/// The forms that docs/formats.md lists as refused here and accepted by Go.
const REFUSED_ON_PURPOSE: [&str; 8] = [
    "only the start of the file can have a byte",
    "a Unicode line separator",
    "follows the document",
    "misplaced bracket",
    "control characters",
    "not UTF-8",
    "starts a YAML tag",
    "a : needs a space after it",
];

pub(super) fn is_refused_on_purpose(text: &str, error: &ConfigError) -> bool {
    let says = |words| error.to_string().contains(words);
    // A stray opening bracket after the document is one of those forms too.
    let has_stray =
        text.ends_with(['[', '{']) || after_root(text).is_some_and(|rest| rest.starts_with(['[', '{']));
    REFUSED_ON_PURPOSE.into_iter().any(says) || has_stray && says("is not closed")
}

/// What follows a document that is wholly in braces.
fn after_root(text: &str) -> Option<&str> {
    let mut depth = 1;
    let (_, rest) = text.trim_start().strip_prefix('{')?.split_once(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some(rest.trim_start())
}

#[test]
fn configs_are_accepted_and_understood_as_by_go() {
    let (mut go, mut rng, cases) = start();
    let mut paths: Vec<_> =
        fs::read_dir(path("tests/corpus/verdicts")).unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let corpus: Vec<_> = paths
        .iter()
        .filter_map(|path| fs::read_to_string(path).ok())
        .filter(|text| Config::parse(text).is_ok())
        .collect();
    let (mut accepted, mut excused, mut differing) = (0, 0, Vec::new());
    for _ in 0..cases {
        let text = match rng.u8(..3) {
            0 => generate(&mut rng),
            _ => {
                let text = rng.choice(&corpus).unwrap().clone();
                (0..rng.usize(1..=2)).fold(text, |text, _| edit(&mut rng, text))
            }
        };
        let file = encode(&mut rng, &text);
        match (Config::parse(&file), go.load(&file, true)) {
            (Err(_), Err(_)) => {}
            (Ok(config), Ok(())) if means_the_same(&mut go, &config) => accepted += 1,
            (Err(error), Ok(())) if is_refused_on_purpose(&text, &error) => excused += 1,
            (ours, theirs) => {
                differing.push(format!("{text:?}\n  ours {:?}\n  Go's {theirs:.200?}", ours.map(drop)))
            }
        }
    }
    println!("{accepted} of {cases} accepted by both, {excused} refused on purpose");
    assert!(differing.is_empty(), "{} differ:\n{}", differing.len(), differing.join("\n"));
    assert!(accepted > cases / 12 && excused < cases / 200);
}

/// Go decodes a file in blocks of 512 bytes, and only as far as it needs.
#[test]
fn a_control_character_after_the_document_passes_only_where_go_does_not_see_it() {
    let (mut go, ..) = start();
    let block = fs::read_to_string(path("tests/corpus/configs/aescbc.yaml")).unwrap();
    let flow = "#\n{kind: EncryptionConfiguration, apiVersion: apiserver.config.k8s.io/v1,\n\
                resources: [{resources: [secrets], providers: [{identity: {}}]}]}\n";
    let mut accepted = 0;
    for (start, root) in [("", &*block), ("", flow), ("\u{feff}", &block), ("#é\n", &block)] {
        for next in ["---\n#", "...\n#", "#", "]\n#"] {
            for (at, gap) in (1016..1028).flat_map(|at| [0, 4, 12, 505, 512, 600].map(|gap| (at, gap))) {
                let padding = "x".repeat(at - start.len() - root.len() - 2);
                let file = format!("{start}{root}#{padding}\n{next}{}\u{1}", "x".repeat(gap));
                let [ours, theirs] = [Config::parse(&file).is_ok(), go.load(file.as_bytes(), true).is_ok()];
                let is_listed = next.starts_with(']') || !start.is_empty() && gap < 512;
                assert!(ours == theirs || theirs && is_listed, "Go: {theirs}, for {file:?}");
                accepted += usize::from(ours);
            }
        }
    }
    assert!(accepted > 200, "{accepted}");
}

/// Each resource gets the same write key, and the same secret for it.
fn means_the_same(go: &mut Peer, config: &Config) -> bool {
    let registry = k8s_enc::config::Loader::new().allow_unmatched_names().build(config.clone()).unwrap();
    let listed = config.rules().iter().flat_map(|rule| &rule.resources).map(String::as_str);
    listed.chain(["secrets", "pods", "deployments.apps", "x.y.z"]).all(|resource| {
        let chain = registry.chain(resource);
        match (try_write(&chain), call(go, "write", resource, OBJECT).ok()) {
            (Ok(_), Some((stored, _))) => is_stale(&chain, &stored) == Ok(false),
            // Neither side has a plugin, but Go has a stand-in for v2.
            (Err(ErrorKind::InvalidConfig), Some((stored, _))) => {
                Header::parse(&stored).unwrap().provider() == "kms"
                    && is_stale(&chain, &stored) != Err(ErrorKind::UnknownKey)
            }
            (ours, theirs) => ours == Err(ErrorKind::InvalidConfig) && theirs.is_none(),
        }
    })
}

/// The first choice is sound, and is taken most of the time.
pub(super) fn mostly(rng: &mut Rng, choices: &'static str) -> &'static str {
    let choices: Vec<_> = choices.split('|').collect();
    if rng.u8(..8) > 0 { choices[0] } else { pick(rng, &choices) }
}

const NAMES: &str = "key1|1|'1'|0x1f|0o8|089|1_0|1e3|1e|.5|._5|-.inf|+1|0b-1|y|No|nO|~|''|2024-01-15|12:30|a b|a:b|a#b|é|\
    \"\\u00e9\\x41\\t\"|'it''s'|!!str 1|!!int x|!!binary YQ==|!x 1|! 1|[a]|{}|<<|=|1e999|18446744073709551616|0xffffffffffffffffff";
const SECRETS: &str = "XTyiGjgl19IxldF9bAlDFkP/JL3/BVoNq0/zwFU+cjk=|RoFK4g/SQmlyMFUB6lPXXA==|RoFK4g/SQmlyMFUB6lPXXB==|\
    RoFK4g/SQmlyMFUB6lPXXA=|\"RoFK4g/SQmly\\r\\nMFUB6lPXXA=\\n=\"|12345678901234567890123456789012|\
    wgGX6RR79E3OgaccGu5OMIVbAoofzS5e|wgGX6RR79E3OgaccGu5OMIVbAoofzS5e=|\"\\n\"|null";
pub(super) const RESOURCES: &str = "secrets|secrets.|pods|'*.'|'*.*'|'*.apps'|deployments.apps|'*'|a.*|'.*'|Pods|ǅ|ß|events.events.k8s.io|\
    '*.extensions'|apiserveripinfo|apiserveripinfo.|''|.|null|x.y.z|'*.y.z'";
const ENDPOINTS: &str = "unix:///nowhere/kms|unix:/nowhere|UNIX:///nowhere|unix:nowhere|'unix:'|unix:///nowhere%zz|\
    'unix:///nowhere?%zz'|'unix:///nowhere#%zz'|unix://a:1/nowhere|unix://a:b/nowhere|unix://a b/nowhere|unix://u:p@h/nowhere|\
    'unix://[::1]/nowhere'|unix://%41/nowhere|unix://é/nowhere|unix:///no where|' unix:///nowhere'|\"unix:///nowhere\\t\"|/nowhere|''";
const TIMEOUTS: &str = "3s|1h1m1s|.5s|1.s|1µs|1ns|0.1ns|+1s|-1s|0|'0'|1|1d|s|1e3s|9223372036854775807ns|9223372036854775808ns|''|~";
const CACHE_SIZES: &str =
    "~|1|0|-1|-0|1.0|1.5|1e3|0x10|010|1_0|2147483647|2147483648|-2147483648|'1'|!!float 1|!!int '1'|.inf|y";

fn generate(rng: &mut Rng) -> String {
    let list = |rng: &mut Rng, item: &dyn Fn(&mut Rng) -> String| {
        let len = pick(rng, &[1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 0]);
        format!("[{}]", (0..len).map(|_| item(rng)).collect::<Vec<_>>().join(", "))
    };
    let key = |rng: &mut Rng| format!("{{name: {}, secret: {}}}", mostly(rng, NAMES), mostly(rng, SECRETS));
    let provider = |rng: &mut Rng| match pick(
        rng,
        &["identity", "aescbc", "aesgcm", "secretbox", "kms", "kms"],
    ) {
        "identity" => format!("{{identity: {}}}", mostly(rng, "{}|~|[]|{a: b}|{}, kms: ~|!!map {}|{<<: {}}")),
        "kms" => {
            let [version, name, endpoint, timeout, size] =
                ["v2|v1|v1|v1|''|V2", NAMES, ENDPOINTS, TIMEOUTS, CACHE_SIZES]
                    .map(|choices| mostly(rng, choices));
            format!(
                "{{kms: {{apiVersion: {version}, name: {name}, endpoint: {endpoint}, timeout: {timeout}, cachesize: {size}}}}}"
            )
        }
        kind => format!("{{{kind}: {{keys: {}}}}}", list(rng, &key)),
    };
    let resource = |rng: &mut Rng| pick(rng, &RESOURCES.split('|').collect::<Vec<_>>()).to_owned();
    let rule = |rng: &mut Rng| {
        format!("\n  {{resources: {},\n  providers: {}}}", list(rng, &resource), list(rng, &provider))
    };
    let version = mostly(rng, "apiserver.config.k8s.io/v1|v1|/v1|apiserver.config.k8s.io/v1beta1");
    format!(
        "apiVersion: {version}\nkind: {}\nresources: {}\n",
        mostly(rng, "EncryptionConfiguration|EncryptionConfig"),
        list(rng, &rule)
    )
}

const INSERTS: [&str; 36] = [
    " ", "  ", "\t", "\n", "\r\n", "\r", "\n\n", "\n\t", "\n  ", "#", " # c", "\t# c", "\n# é\n", "'", "\"",
    "\\", ":", ": ", "-", "- ", ",", "[", "]", "{", "}", "&a ", "*a", "!!str ", "|\n", "---\n", "...\n",
    "\u{a0}", "\u{feff}", "\u{2028}", "\x1a", "é",
];

pub(super) fn edit(rng: &mut Rng, mut text: String) -> String {
    // Mostly at the edge of a word or a line, where it is likeliest to matter.
    let is_edge =
        |at: &usize| text[*at..].starts_with([' ', '\n', ':', ',']) || text[..*at].ends_with([' ', '\n']);
    let everywhere = rng.u8(..4) == 0;
    let places: Vec<_> =
        (0..=text.len()).filter(|at| text.is_char_boundary(*at) && (everywhere || is_edge(at))).collect();
    let at = rng.choice(places).unwrap_or(0);
    match rng.u8(..12) {
        0 if at < text.len() => _ = text.remove(at),
        1 => text.truncate(at),
        2 => {
            text = text
                .replace('\n', pick(rng, &["\r\n", "\r", " \n", "\t\n", "\n\n", "\n ", "\r\r\n", "\u{85}"]))
        }
        3 => text = text.replace("  ", pick(rng, &["\t", " ", "    "])),
        _ => text.insert_str(at, pick(rng, &INSERTS)),
    }
    text
}

pub(super) fn encode(rng: &mut Rng, text: &str) -> Vec<u8> {
    let with_bom = format!("\u{feff}{text}");
    match rng.u8(..12) {
        0 => with_bom.into(),
        1 => with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        2 => with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        3 => text.chars().map(|c| c.try_into().unwrap_or(b'?')).collect(),
        _ => text.into(),
    }
}

#[test]
fn a_tab_in_the_indentation_is_reported_on_its_own_line() {
    let (mut go, mut compared) = (Peer::start(&testkit::servers::tool("peer")), 0);
    let file = fs::read_to_string(path("tests/corpus/inputs/tab.yaml")).unwrap();
    assert_eq!(Config::parse(&file).unwrap_err().faults()[0].line(), Some(9));
    let clean = file.replace('\t', "        ").replace("      keys:", "\n      # a comment\n      keys:");
    for (number, indentation) in
        (1..=clean.lines().count()).flat_map(|number| ["\t", " \t", "\n\t"].map(|tab| (number, tab)))
    {
        let mut lines = Vec::from_iter(clean.lines().map(String::from));
        lines[number - 1] = format!("{indentation}{}", lines[number - 1].trim_start());
        let (file, number) = (lines.join("\n"), number + indentation.matches('\n').count());
        if go.load(file.as_bytes(), true).is_err_and(|error| error.contains(&format!("line {number}:"))) {
            assert_eq!(Config::parse(&file).unwrap_err().faults()[0].line(), Some(number), "{file}");
            compared += 1;
        }
    }
    assert!(compared > 20, "{compared}");
}
