//! Frames, frames with slips, and compression configs.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use k8s_enc::ErrorKind;
use k8s_enc::config::CompressionConfig;
use k8s_enc::metrics::{Metrics, buckets};
use k8s_enc::testing::Generator;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
use serde_json::json;

use super::configs::{RESOURCES, edit, encode, is_refused_on_purpose, mostly};
use super::{call, pick, start};
use testkit::support::configs::{gcm, registry};
use testkit::support::frames::{file, forged, frame};
use testkit::support::{OBJECT, cx};

#[test]
fn frames_and_their_near_misses_are_read_as_by_go_whoever_wrote_them() {
    let (mut go, mut rng, cases) = start();
    let registry = registry("configmaps", [gcm("key1", 1)]);
    let rules = file(
        "{resources: [configmaps], algorithm: Deflate, minSize: 200}, {resources: [pods], algorithm: Deflate, minSize: 64}",
    );
    go.load(registry.config().file(), true).unwrap();
    go.load_compression(rules.as_bytes()).unwrap();
    let (rules, mut outcomes) = (CompressionConfig::parse(rules).unwrap(), BTreeMap::<_, u64>::new());
    for _ in 0..cases {
        let (seed, resource) = (rng.u64(..), pick(&mut rng, &["configmaps", "pods", "pods", "nodes"]));
        let (mut generator, chain) = (Generator::new(&[], seed), registry.chain(resource));
        let (layer, (plain, generated)) = (rules.wrap(&chain, resource), generator.frame());
        let read = |stored: &[u8]| {
            let opened = layer.transform_from_storage(stored, &cx()).now().map_err(|error| error.kind())?;
            Ok((opened.data.into_vec(), opened.stale))
        };

        let ours = layer.transform_to_storage(&plain, &cx()).now().unwrap();
        let theirs = call(&mut go, "write", resource, &plain).unwrap().0;
        assert_eq!(call(&mut go, "read", resource, &ours), Ok((plain.clone(), false)), "seed {seed}");
        assert_eq!(read(&theirs), Ok((plain, false)), "seed {seed}");

        let theirs = chain.transform_from_storage(theirs, &cx()).now().unwrap().data.into_vec();
        let frame = if rng.bool() && theirs[0] == 0 { theirs } else { generated };
        let missed =
            (0..pick(&mut rng, &[1, 1, 1, 2, 3])).fold(frame, |frame, _| generator.frame_near_miss(&frame));
        let stored = chain.transform_to_storage(&missed, &cx()).now().unwrap();
        let verdict = call(&mut go, "read", resource, &stored).map_err(|message| kind_of(&message));
        assert_eq!(read(&stored), verdict, "{}", hex::encode(missed));
        *outcomes.entry(format!("{:?}", verdict.map(drop))).or_default() += 1;
    }
    println!("{outcomes:?}");
    assert!(outcomes.len() == 4 && outcomes.values().all(|&count| count > cases / 50));
}

#[test]
fn the_same_calls_give_the_same_series_and_counts() {
    let (mut go, ..) = start();
    let rules = file("{resources: [pods], algorithm: Deflate}");
    go.load_compression(rules.as_bytes()).unwrap();
    let with_buckets = |builder: PrometheusBuilder, (name, bounds): (&str, Vec<f64>)| {
        builder.set_buckets_for_metric(Matcher::Full(name.into()), &bounds).unwrap()
    };
    let recorder = buckets().fold(PrometheusBuilder::new(), with_buckets).build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);

    let (rules, long) = (CompressionConfig::parse(rules).unwrap(), OBJECT.repeat(50));
    let frames = [frame(&long), frame(b"\0"), forged(frame(&long), 1, 0), forged(frame(&long), 4, 9)];
    for data in [OBJECT.into(), long, vec![b'a'; 1 << 21], vec![0]].into_iter().chain(frames) {
        for resource in ["pods", "deployments.apps"] {
            let layer = rules.wrap(k8s_enc::Chain::identity(), resource).observer(Arc::new(Metrics::new("")));
            _ = (
                layer.transform_to_storage(&data, &cx()).now(),
                layer.transform_from_storage(&data, &cx()).now(),
            );
            _ = ["write", "read"].map(|op| call(&mut go, op, resource, &data));
        }
    }
    let theirs = go.ask(json!({"op": "metrics"}), b"").unwrap();
    let (ours, theirs) = (series(&recorder.handle().render()), series(theirs["page"].as_str().unwrap()));
    assert_eq!(ours, theirs);
    assert!(ours.len() > 50);
}

/// Each series of compression, as its name and its sorted labels, with its value unless that depends on a time.
fn series(page: &str) -> BTreeMap<Vec<String>, Option<String>> {
    let parse = |line: &str| {
        let (series, value) = line.strip_prefix("apiserver_storage_compression_")?.split_once(' ')?;
        let spelled = |part: &str| match part.strip_prefix("le=") {
            Some(bound) => format!("le={:.6}", bound.trim_matches('"').parse::<f64>().unwrap()),
            None => part.into(),
        };
        let mut parts = Vec::from_iter(series.split_terminator(['{', ',', '}']).map(spelled));
        parts[1..].sort();
        let is_count = parts[0].ends_with("_total") || parts[0].ends_with("_count");
        Some((parts, is_count.then(|| value.into())))
    };
    page.lines().filter_map(parse).collect()
}

/// Go keeps its errors' types to itself.
fn kind_of(message: &str) -> ErrorKind {
    match message {
        _ if message.contains("checksum") => ErrorKind::DamagedFrame,
        _ if message.contains("malformed") => ErrorKind::MalformedFrame,
        _ if message.contains("unsupported") => ErrorKind::UnknownCompression,
        _ => panic!("{message}"),
    }
}

#[test]
fn compression_configs_are_accepted_and_understood_as_by_go() {
    let (mut go, mut rng, cases) = start();
    let (mut accepted, mut excused, mut differing) = (0, 0, Vec::new());
    for _ in 0..cases {
        let text = generate(&mut rng);
        let text = (0..pick(&mut rng, &[0, 0, 1, 2])).fold(text, |text, _| edit(&mut rng, text));
        let file = encode(&mut rng, &text);
        let parsed = CompressionConfig::parse(&file);
        let loaded = go.load_compression(&file);
        let mut agrees = |config: &CompressionConfig, resource: &str| {
            let reply = go.ask(json!({"op": "min-size", "resource": resource}), b"").unwrap();
            reply["size"] == json!(config.policy(resource).min_size())
        };
        match (parsed, loaded) {
            (Err(_), Err(_)) => {}
            (Ok(config), Ok(()))
                if ["secrets", "pods", "deployments.apps", "x.y.z"]
                    .iter()
                    .all(|name| agrees(&config, name)) =>
            {
                accepted += 1
            }
            (Err(error), Ok(())) if is_refused_on_purpose(&text, &error) => excused += 1,
            (ours, theirs) => differing.push(format!("{text:?}\n  ours {ours:?}\n  Go's {theirs:.200?}")),
        }
    }
    println!("{accepted} of {cases} accepted by both, {excused} refused on purpose");
    assert!(
        differing.is_empty(),
        "{} differ:\n{}",
        differing.len(),
        differing[..differing.len().min(30)].join("\n")
    );
    assert!(accepted > cases / 12 && excused < cases / 200);
}

const DIGITS: &str = "100|64|63|63.9999999991|63.999999999|64.5|1|1.5|.5|2.|0064|+70|-70|0|1507327|1507327.0000000001|\
    1507328|1471.999|1.4|100000|0.0000001|70000000000|0x100|1_000|1,000|.|";
const SUFFIXES: &str = "|||Ki|Mi|Gi|k|K|M|G|m|u|n|e2|E2|e+3|e-1|e|E|Ei|e1.5|ki|KiB| Ki|e99999999999";

fn generate(rng: &mut Rng) -> String {
    let any = |rng: &mut Rng, choices: &'static str| pick(rng, &Vec::from_iter(choices.split('|')));
    let is_json = rng.u8(..4) == 0;
    let mut items = Vec::new();
    for _ in 0..pick(rng, &[1, 1, 1, 2, 2, 3, 0]) {
        let choices = pick(rng, &[RESOURCES, "secrets|pods|'*.'|'*.*'|'*.apps'|deployments.apps|x.y.z"]);
        let names = Vec::from_iter((0..pick(rng, &[1, 1, 1, 1, 2, 2, 3, 0])).map(|_| any(rng, choices)));
        let algorithm = mostly(rng, "Deflate|None|None|deflate|Gzip|null|''|1");
        let size = format!("{}{}", any(rng, DIGITS), any(rng, SUFFIXES));
        let size = match rng.u8(..12) {
            0..4 => size,
            4..6 => format!("\"{size}\""),
            6 => format!("\"{}100{}\"", any(rng, " |\\t|\\u0031|\u{a0}|\\\""), any(rng, "| |\\n")),
            7 => any(rng, "[]|{}|true|.inf|1e2|!!str 100|!!float 100").into(),
            _ => "null".into(),
        };
        items.push(if is_json {
            let names = json!(Vec::from_iter(names.iter().map(|name| name.trim_matches('\''))));
            format!("\n  {{\"resources\": {names}, \"algorithm\": \"{algorithm}\", \"minSize\": {size}}}")
        } else {
            format!(
                "\n  - resources: [{}]\n    algorithm: {algorithm}\n    minSize: {size}",
                names.join(", ")
            )
        });
    }
    let version = mostly(
        rng,
        "apiserver.config.k8s.io/v1alpha1|apiserver.k8s.io/v1alpha1|apiserver.config.k8s.io/v1|v1",
    );
    let kind = mostly(
        rng,
        "StorageCompressionConfiguration|StorageCompressionConfiguration|EncryptionConfiguration",
    );
    if is_json {
        format!(
            r#"{{"apiVersion": "{version}", "kind": "{kind}", "compressionResources": [{}]}}"#,
            items.join(",")
        )
    } else {
        format!("apiVersion: {version}\nkind: {kind}\ncompressionResources:{}\n", items.concat())
    }
}
