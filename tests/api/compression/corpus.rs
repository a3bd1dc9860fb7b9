//! Frames and configs, with the verdicts that upstream's code gave.

use std::fs;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::compression::{Compressed, Policy};
use k8s_enc::config::CompressionConfig;
use k8s_enc::{Chain, ErrorKind, Provider};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

fn rows(name: &str, count: usize) -> Vec<Value> {
    let text = fs::read_to_string(path("tests/corpus").join(name)).unwrap();
    let rows: Vec<_> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows.len(), count);
    rows
}

#[test]
fn every_frame_has_upstreams_verdict_encrypted_or_not() {
    for row in rows("frames.jsonl", 41) {
        let frame = BASE64.decode(row["stored"].as_str().unwrap()).unwrap();
        for chain in [Chain::identity(), chain([Provider::aesgcm([key("key1", 1)])])] {
            let stored = write(&chain, &frame);
            let [on, off] = [Policy::deflate(1024).unwrap(), Policy::NONE].map(|rule| {
                Compressed::new(&chain, "pods", rule).transform_from_storage(&stored, &cx()).now()
            });
            let found = match (on, off) {
                (Ok(on), Ok(off)) if on.data == off.data => json!({
                    "len": on.data.len(),
                    "sha256": hex::encode(Sha256::digest(&on.data)),
                    "stale_if_on": on.stale,
                    "stale_if_off": off.stale,
                }),
                (Err(on), Err(off)) if on.kind() == off.kind() => json!({"error": match on.kind() {
                    ErrorKind::DamagedFrame => "checksum",
                    ErrorKind::MalformedFrame => "format",
                    ErrorKind::UnknownCompression => "unsupported",
                    _ => panic!("{on}"),
                }}),
                other => panic!("{other:?}"),
            };
            assert_eq!(found, row["expect"], "{}", row["name"]);
            // Compression is opt-in.
            assert_eq!(chain.transform_from_storage(&stored, &cx()).now().unwrap().data, frame);
        }
    }
}

#[test]
fn every_config_has_upstreams_verdict() {
    for row in rows("compression-configs.jsonl", 29) {
        let parsed = CompressionConfig::parse(row["text"].as_str().unwrap());
        assert_eq!(parsed.is_ok(), row["accepted"], "{}: {parsed:?}", row["name"]);
        let Ok(config) = parsed else { continue };
        let resources = ["pods", "configmaps", "secrets", "deployments.apps", "widgets.example.com"];
        let sizes = resources.into_iter().filter_map(|name| Some((name, config.policy(name).min_size()?)));
        assert_eq!(sizes.collect::<Value>(), row["min_sizes"], "{}", row["name"]);
    }
}
