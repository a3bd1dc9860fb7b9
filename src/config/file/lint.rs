//! Warnings for a config that is valid but surely not what was meant.

use std::collections::HashSet;

use super::endpoint::Endpoint;
use super::finding::Finding;
use super::model::{ProviderConfig, Rule, provider_path, resource_path};
use crate::kms::Version;
use crate::resource::{Resource, Slip};

const KMS_V1: &str = "is v1, which is also the default; kube-apiserver 1.29 and later refuse KMS v1 unless they \
                      run with --feature-gates=KMSv1=true";

pub(super) fn warnings(rules: &[Rule]) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (i, rule) in rules.iter().enumerate() {
        for (j, text) in rule.resources.iter().enumerate() {
            warnings.extend(
                Slip::of(Resource::parse(text)).map(|why| Finding::at_path(resource_path(i, j), why)),
            );
        }
        let mut names = HashSet::new();
        for (j, provider) in rule.providers.iter().enumerate() {
            let mut warn = |field: &str, why: &str| {
                warnings.push(Finding::at_path(provider_path(i, j, provider) + field, why))
            };
            if let Some((algorithm, keys)) = provider.local() {
                for (k, key) in keys.iter().enumerate() {
                    let is_new = names.insert((algorithm, key.name()));
                    if !is_new {
                        warn(
                            &format!(".keys[{k}].name"),
                            "repeats an earlier key's name, so their values cannot be told apart",
                        );
                    }
                }
            } else if let ProviderConfig::Kms(kms) = provider {
                // A provider that can never connect has a more pressing problem than its version.
                if let Some(why) = Endpoint::parse(&kms.endpoint).ok().and_then(|endpoint| endpoint.flaw()) {
                    warn(".endpoint", why);
                } else if kms.version == Version::V1 {
                    warn(".apiVersion", KMS_V1);
                }
            } else if j == 0 && rule.providers.iter().any(|provider| *provider != ProviderConfig::Identity) {
                warn("", "comes first, so new values are written unencrypted");
            }
        }
    }
    warnings
}
