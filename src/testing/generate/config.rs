//! Config files, valid and with one slip.

use std::time::Duration;

use super::choices::Choices;
use super::spec::{Spec, Specs};
use crate::config::{Config, KmsConfig, ProviderConfig, Rule};
use crate::error::Result;
use crate::kms::Version;
use crate::resource::Resource;
use crate::testing::seeded::Seeded;

/// Each wildcard comes after all that it covers.
const RESOURCES: [&str; 12] = [
    "secrets",
    "configmaps",
    "nodes",
    "services",
    "events",
    "deployments.apps",
    "ingresses.networking.k8s.io",
    "widgets.example.com",
    "*.example.com",
    "*.apps",
    "*.",
    "*.*",
];

/// Lists of resources that are refused. JSON's syntax serves in YAML too.
const BAD_RESOURCES: [&str; 8] = [
    r#""#,
    r#""Secrets""#,
    r#""*""#,
    r#""secrets.*""#,
    r#""secrets", "secrets""#,
    r#""secrets", "*.""#,
    r#""ingresses.extensions""#,
    r#""events.events.k8s.io""#,
];

const BAD_PROVIDERS: [&str; 16] = [
    r#""#,
    r#"{}"#,
    r#"{"identity": null}"#,
    r#"{"Identity": {}}"#,
    r#"{"identity": {}, "identity": {}}"#,
    r#"{"identity": {}, "aescbc": {"keys": [{"name": "k", "secret": "MDEyMzQ1Njc4OWFiY2RlZg=="}]}}"#,
    r#"{"aescbc": {"keys": []}}"#,
    r#"{"aescbc": {"keys": [{"name": "k", "secret": "MDEyMzQ1Njc4OWFiY2Rl"}]}}"#,
    r#"{"aesgcm": {"keys": [{"name": "k", "secret": "MDEyMzQ1Njc4OWFiY2RlZg"}]}}"#,
    r#"{"aesgcm": {"keys": [{"secret": "MDEyMzQ1Njc4OWFiY2RlZg=="}]}}"#,
    r#"{"secretbox": {"keys": [{"name": "k", "secret": "MDEyMzQ1Njc4OWFiY2RlZg=="}]}}"#,
    r#"{"kms": {"apiVersion": "v3", "name": "k", "endpoint": "unix:///k"}}"#,
    r#"{"kms": {"apiVersion": "v2", "name": "k:1", "endpoint": "unix:///k"}}"#,
    r#"{"kms": {"apiVersion": "v2", "name": "k", "endpoint": "/k"}}"#,
    r#"{"kms": {"apiVersion": "v2", "name": "k", "endpoint": "unix:///k", "cachesize": 1}}"#,
    r#"{"kms": {"name": "k", "endpoint": "unix:///k", "timeout": "3"}}"#,
];

pub(super) fn valid(choices: &mut Choices<'_>, keys: &[Seeded; 2]) -> Result<Config> {
    let (mut specs, mut rules) = (Specs::new(keys), Vec::new());
    let mut allowed = &RESOURCES[..];
    for _ in 0..=choices.up_to(3) {
        if allowed.is_empty() {
            break;
        }
        let (first, second) = (choices.up_to(allowed.len() - 1), choices.pick(allowed));
        let mut resources = vec![allowed[first]];
        if Resource::parse(allowed[first]).is_wildcard() {
            allowed = &allowed[first + 1..];
        } else if second != allowed[first] && !Resource::parse(second).is_wildcard() {
            resources.push(second);
        }
        let mut providers = providers(&specs.several(choices));
        providers.iter_mut().for_each(|provider| vary_settings(choices, provider));
        rules.push(Rule::new(resources, providers));
    }
    let config = Config::new(rules)?;
    Ok(if choices.flip() { Config::parse(config.to_json())? } else { config })
}

/// A valid file, with a faulty rule in front of the others or a slip in its first two fields.
pub(super) fn invalid(choices: &mut Choices<'_>, keys: &[Seeded; 2]) -> Result<Vec<u8>> {
    let file = String::from_utf8_lossy(valid(choices, keys)?.file()).into_owned();
    let (resources, providers) = match choices.up_to(4) {
        0 => {
            let slips =
                [("k8s.io/v1", "k8s.io/v2"), ("apiVersion", "apiversion"), ("Configuration", "Config")];
            let (right, wrong) = choices.pick(&slips);
            return Ok(file.replacen(right, wrong, 1).into());
        }
        1 => (choices.pick(&BAD_RESOURCES), r#"{"identity": {}}"#),
        _ => (r#""secrets""#, choices.pick(&BAD_PROVIDERS)),
    };
    let rule = format!(r#"{{"resources": [{resources}], "providers": [{providers}]}}"#);
    let (start, with_rule) =
        if file.starts_with('{') { ("[", format!("[{rule},")) } else { ("- ", format!("- {rule}\n  - ")) };
    Ok(file.replacen(start, &with_rule, 1).into())
}

/// Neighbouring keys of one cipher become one provider.
pub(super) fn providers(specs: &[Spec]) -> Vec<ProviderConfig> {
    let runs = specs.chunk_by(|a, b| matches!((a, b), (Spec::Local(a, _), Spec::Local(b, _)) if a == b));
    let key = |spec: &Spec| if let Spec::Local(_, key) = spec { Some(key.clone()) } else { None };
    let provider = |run: &[Spec]| match &run[0] {
        Spec::Identity => ProviderConfig::Identity,
        Spec::Local(algorithm, _) => {
            ProviderConfig::with_keys(*algorithm, run.iter().filter_map(key).collect())
        }
        Spec::Kms(version, name) => {
            ProviderConfig::Kms(KmsConfig::new(*version, name, "unix:///nonexistent/kms.sock"))
        }
    };
    runs.map(provider).collect()
}

fn vary_settings(choices: &mut Choices<'_>, provider: &mut ProviderConfig) {
    if let ProviderConfig::Kms(kms) = provider {
        kms.timeout = Duration::from_millis(choices.pick(&[3000, 1, 1500, 90_000]));
        if kms.version == Version::V1 {
            kms.cache_size = choices.pick(&[None, Some(-1), Some(1), Some(1000)]);
        }
    }
}
