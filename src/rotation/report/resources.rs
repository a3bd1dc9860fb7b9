//! The resources that a scan meets, and the mistakes that only a whole scan can show: a wrong root, and a
//! misspelt resource.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::summary::Summary;
use crate::config::Config;
use crate::resource::Resource;
use crate::resource::builtin::BUILT_IN;
use crate::resource::layout::{KubernetesLayout, Layout, Location};
use crate::support::escape::quoted;

/// So that memory stays flat.
const MAX_RESOURCES: usize = 10_000;
const MAX_WARNINGS: usize = 20;
/// How many slips of a letter a name may be from the one that was meant.
const MAX_SLIPS: usize = 2;
const MAX_LEASE_DIRECTORIES: usize = 16;

pub(in crate::rotation) const LEASES: &str = "leases.coordination.k8s.io";

#[derive(Clone, Debug, Default)]
pub(in crate::rotation) struct StoredResources {
    /// Each resource, with its first key.
    pub(in crate::rotation) first_keys: BTreeMap<String, Bytes>,
    pub(in crate::rotation) with_stale_values: BTreeSet<String>,
    /// The directories in which API servers keep their leases.
    pub(in crate::rotation) lease_directories: BTreeSet<String>,
}

impl StoredResources {
    pub(in crate::rotation) fn note_stale(&mut self, resource: &str) {
        if self.first_keys.contains_key(resource) && !self.with_stale_values.contains(resource) {
            self.with_stale_values.insert(resource.into());
        }
    }

    pub(in crate::rotation) fn note(&mut self, location: &Location<'_>, key: &Bytes) {
        let directory = || Some(str::from_utf8(key).ok()?.rsplit_once('/')?.0);
        let is_lease = match location {
            Location::Object(object) => {
                if self.first_keys.len() < MAX_RESOURCES && !self.first_keys.contains_key(&*object.resource) {
                    self.first_keys.insert(object.resource.to_string(), key.clone());
                }
                object.resource == LEASES && object.namespace == Some("kube-system")
            }
            Location::Internal => directory().is_some_and(|directory| directory.ends_with("/masterleases")),
            Location::Unmapped => false,
        };
        if is_lease && self.lease_directories.len() < MAX_LEASE_DIRECTORIES {
            self.lease_directories.extend(directory().map(|directory| format!("{directory}/")));
        }
    }

    /// Call it once a scan has met every key in the store.
    pub(in crate::rotation) fn advise(&self, config: &Config, summary: &mut Summary) {
        if self.first_keys.is_empty() {
            let problems = summary.problems.iter().map(|problem| &problem.key);
            summary.other_root = summary.unmapped_keys.iter().chain(problems).find_map(|key| root_of(key));
        } else if self.first_keys.len() < MAX_RESOURCES {
            let listed = config.rules().iter().enumerate().flat_map(|(i, rule)| {
                rule.resources
                    .iter()
                    .enumerate()
                    .map(move |(j, text)| (format!("resources[{i}].resources[{j}]"), text))
            });
            summary
                .warnings
                .extend(listed.filter_map(|(path, text)| self.warning(&path, text)).take(MAX_WARNINGS));
        }
    }

    fn warning(&self, path: &str, text: &str) -> Option<String> {
        let listed = Resource::parse(text);
        if self.first_keys.keys().any(|stored| listed.covers(Resource::parse(stored))) {
            return None;
        }
        // A slip can put a key in any field of a config, so only a name that is known is shown.
        if BUILT_IN.iter().any(|(name, _)| *name == text) {
            return Some(format!("the config's {path}, {text}, matches nothing in the store"));
        }
        let near = self
            .first_keys
            .keys()
            .filter_map(|stored| Some((distance(listed, Resource::parse(stored))?, stored)));
        let suggestion = near.min().map(|(_, stored)| format!("; did you mean {}?", quoted(stored)));
        Some(format!("the config's {path} matches nothing in the store{}", suggestion.unwrap_or_default()))
    }
}

/// How far `stored` is from `listed`, if it is near enough to have been meant.
fn distance(listed: Resource<'_>, stored: Resource<'_>) -> Option<usize> {
    let slips = |a: &str, b: &str| {
        (a.len().abs_diff(b.len()) <= MAX_SLIPS)
            .then(|| strsim::osa_distance(a, b))
            .filter(|&slips| slips <= MAX_SLIPS)
    };
    // A group is often left out, cut short, or given with its version.
    let is_part = |a: &str, b: &str| !a.is_empty() && b.contains(a);
    let is_related = is_part(listed.group, stored.group) || is_part(stored.group, listed.group);
    let group = slips(listed.group, stored.group).or(is_related.then_some(MAX_SLIPS + 1));
    if listed.is_wildcard() {
        return group;
    }
    Some(slips(listed.name, stored.name)? + group.unwrap_or(MAX_SLIPS + 2))
}

/// The root under which `key` would be a built-in object.
pub(crate) fn root_of(key: &[u8]) -> Option<String> {
    let text = str::from_utf8(key).ok()?;
    // An object's key has at most four parts below its root.
    text.rmatch_indices('/').take(4).map(|(slash, _)| &text[..slash.max(1)]).find_map(|root| {
        match KubernetesLayout::new().root(root).locate(key) {
            Location::Object(object) if object.custom_root.is_none() => Some(root.to_owned()),
            _ => None,
        }
    })
}
