//! kube-apiserver's rules for a config that is well formed.

use std::collections::HashSet;

use super::endpoint::Endpoint;
use super::finding::{Finding, MAX_FAULTS};
use super::model::{self, KmsConfig, ProviderConfig, Rule, resource_path};
use crate::cipher::Algorithm;
use crate::kms::{self, Version};
use crate::resource::Resource;
use crate::secret::Key;

pub(super) const EMPTY_LIST: &str = "needs at least one item";
pub(super) const MISSING: &str = "is required";

pub(super) fn faults(rules: &[Rule]) -> Vec<Finding> {
    let mut faults = Faults(Vec::new());
    faults.unless(!rules.is_empty(), || "resources".into(), EMPTY_LIST);
    let mut earlier = HashSet::new();
    for (i, rule) in rules.iter().enumerate() {
        faults.unless(!rule.resources.is_empty(), || format!("resources[{i}].resources"), EMPTY_LIST);
        faults.unless(!rule.providers.is_empty(), || format!("resources[{i}].providers"), EMPTY_LIST);
        for (j, verdict) in verdicts_on_names(&rule.resources, &earlier, None).enumerate() {
            faults.check(verdict, || resource_path(i, j));
        }
        earlier.extend(rule.resources.iter().map(|text| Resource::parse(text)));
    }
    for (path, provider) in model::providers(rules) {
        if let Some((algorithm, keys)) = provider.local() {
            faults.keys(&path, algorithm, keys);
        } else if let ProviderConfig::Kms(kms) = provider {
            faults.kms(&path, kms);
        }
    }
    faults.0.extend(repeated_kms_names(rules, false));
    faults.0
}

/// A v2 name must be new. When the file is reloaded, every name must be.
pub(super) fn repeated_kms_names(rules: &[Rule], reloading: bool) -> Vec<Finding> {
    let mut names = HashSet::new();
    let why = if reloading { "with reloading on" } else { "in v2" };
    let message = format!("repeats an earlier KMS provider's name, which is not allowed {why}");
    let mut faults = Vec::new();
    for (path, provider) in model::providers(rules) {
        let ProviderConfig::Kms(kms) = provider else { continue };
        let is_new = names.insert(&kms.name);
        if !is_new && (reloading || kms.version != Version::V1) {
            faults.push(Finding::at_path(path + ".name", &message));
        }
    }
    faults
}

/// A verdict on each name of one list, given the names of the `earlier` lists. No wildcard takes `apart` in.
pub(super) fn verdicts_on_names<'a>(
    names: &'a [String],
    earlier: &'a HashSet<Resource<'_>>,
    apart: Option<Resource<'a>>,
) -> impl Iterator<Item = Result<(), &'static str>> {
    let listed: HashSet<_> = names.iter().map(|text| Resource::parse(text)).collect();
    let mut seen = HashSet::new();
    names.iter().map(move |text| {
        let resource = Resource::parse(text);
        let (wildcards, is_new) = (resource.wildcards(), seen.insert(resource));
        resource_name(text)?;
        if !is_new {
            Err("is listed twice")
        } else if apart == Some(resource) {
            Ok(())
        } else if wildcards.iter().any(|wildcard| *wildcard != resource && listed.contains(wildcard)) {
            Err("overlaps a wildcard in the same list")
        } else if wildcards.iter().any(|wildcard| earlier.contains(wildcard)) {
            Err("is hidden by a wildcard in an earlier item; move it above that one")
        } else {
            Ok(())
        }
    })
}

pub(super) struct Faults(pub(super) Vec<Finding>);

impl Faults {
    pub(super) fn unless(&mut self, is_fine: bool, path: impl FnOnce() -> String, message: &str) {
        if !is_fine && self.0.len() < MAX_FAULTS {
            self.0.push(Finding::at_path(path(), message));
        }
    }

    pub(super) fn check<T>(&mut self, result: Result<T, impl AsRef<str>>, path: impl FnOnce() -> String) {
        if let Err(message) = result {
            self.unless(false, path, message.as_ref());
        }
    }

    fn keys(&mut self, path: &str, algorithm: Algorithm, keys: &[Key]) {
        self.unless(!keys.is_empty(), || format!("{path}.keys"), EMPTY_LIST);
        for (i, key) in keys.iter().enumerate() {
            self.unless(!key.name().is_empty(), || format!("{path}.keys[{i}].name"), MISSING);
            let verdict = match key.secret().expose().len() {
                0 => Err(MISSING.into()),
                len => algorithm.check_key_len(len),
            };
            self.check(verdict, || format!("{path}.keys[{i}].secret"));
        }
    }

    fn kms(&mut self, path: &str, kms: &KmsConfig) {
        self.check(kms::check_name(&kms.name, kms.version), || format!("{path}.name"));
        let endpoint = if kms.endpoint.is_empty() { Err(MISSING) } else { Endpoint::parse(&kms.endpoint) };
        self.check(endpoint, || format!("{path}.endpoint"));
        self.unless(!kms.timeout.is_zero(), || format!("{path}.timeout"), "must be positive");
        let cache_size = match (kms.version, kms.cache_size) {
            (Version::V1, Some(0)) => Err("must be positive, or negative to turn the cache off"),
            (Version::V2, Some(_)) => Err("is not supported in v2"),
            _ => Ok(()),
        };
        self.check(cache_size, || format!("{path}.cachesize"));
    }
}

fn resource_name(text: &str) -> Result<(), &'static str> {
    let Resource { name, group } = Resource::parse(text);
    Err(match (text, group) {
        _ if text.chars().any(|c| c.to_lowercase().ne([c])) => "must be in lower case",
        ("*", _) => "write '*.' for the core group, or '*.*' for everything",
        ("apiserveripinfo" | "serviceipallocations" | "servicenodeportallocations", _) => {
            "is not a REST resource, so no rule applies to it"
        }
        (_, "events.k8s.io") => "events.k8s.io is stored with the core group; write events",
        (_, "extensions") => "the extensions group has been removed",
        (_, "*") if name != "*" => "one resource cannot be named across groups",
        _ => return Ok(()),
    })
}
