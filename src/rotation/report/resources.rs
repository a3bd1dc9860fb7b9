//! The resources that a scan meets, and the mistakes that only a whole scan can show: a wrong root, and a
//! misspelt resource.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;

use super::summary::Summary;
use crate::config::Config;
use crate::config::live::plaintext::{rule_for_type, type_of};
use crate::format::type_meta::TypeMeta;
use crate::resource::builtin::{BUILT_IN, is_built_in, is_built_in_group};
use crate::resource::layout::{KubernetesLayout, Layout, Location};
use crate::resource::{Resource, Slip};
use crate::rotation::store::Record;
use crate::support::escape::quoted;

/// So that memory stays flat.
const MAX_RESOURCES: usize = 10_000;
const MAX_WARNINGS: usize = 20;
/// How many slips of a letter a name may be from the one that was meant.
const MAX_SLIPS: usize = 2;

#[derive(Clone, Default)]
pub(in crate::rotation) struct StoredResources {
    /// Each resource, with its first key.
    pub(in crate::rotation) first_keys: BTreeMap<String, Bytes>,
    pub(in crate::rotation) with_stale_values: BTreeSet<String>,
    /// Each type of object that lies in plaintext under a key which does not give that type, with the first such key.
    strays: BTreeMap<TypeMeta, Bytes>,
}

impl StoredResources {
    pub(in crate::rotation) fn note_stale(&mut self, resource: &str) {
        if self.first_keys.contains_key(resource) && !self.with_stale_values.contains(resource) {
            self.with_stale_values.insert(resource.into());
        }
    }

    pub(in crate::rotation) fn note(&mut self, location: &Location<'_>, key: &Bytes) {
        if let Location::Object(object) = location
            && self.first_keys.len() < MAX_RESOURCES
            && !self.first_keys.contains_key(&*object.resource)
        {
            self.first_keys.insert(object.resource.to_string(), key.clone());
        }
    }

    /// `record` is unencrypted, and no rule has been applied to it. `group` is the one that its key gives, if any.
    pub(in crate::rotation) fn note_plaintext(&mut self, record: &Record, group: Option<&str>) {
        if let Ok(Some(object)) = type_of(&record.value)
            && group != Some(object.group())
            && self.strays.len() < MAX_RESOURCES
        {
            self.strays.entry(object).or_insert_with(|| record.key.clone());
        }
    }

    /// Describes an object that no rewrite would encrypt, although `config` may be meant to.
    pub(in crate::rotation) fn find_stray(&self, config: &Config) -> Option<String> {
        let (rule, key) =
            self.strays.iter().find_map(|(object, key)| Some((rule_for_type(config, None, object)?, key)))?;
        Some(format!(
            "{} would stay in plaintext: the rule for {} may cover its kind, and its key is not known to be this server's; \
             check the etcd prefix, map its directory, or leave another server's keys out of the scan",
            quoted(key),
            quoted(rule)
        ))
    }

    /// Describes a name in `config` that encrypts nothing, and was probably meant for a resource that stays in plaintext.
    pub(in crate::rotation) fn find_slip(&self, config: &Config) -> Option<String> {
        let is_plain = |name: &str| !config.encrypts(Resource::parse(name));
        names(config).find_map(|(path, text)| {
            let listed = Resource::parse(text);
            let is_known = is_built_in(listed) || listed.is_wildcard() && is_built_in_group(listed.group);
            if is_known || is_plain(text) || self.has(listed) {
                return None;
            }
            let near = self.nearest(listed).filter(|&(distance, _)| distance <= MAX_SLIPS + 1);
            let meant = match (Slip::of(listed), near) {
                (Some(Slip::Near(meant)), _) | (_, Some((_, meant))) => meant,
                (slip, None) => {
                    return slip
                        .filter(|_| is_plain("*.*"))
                        .map(|slip| format!("the config's {path} {slip}"));
                }
            };
            is_plain(meant).then(|| {
                format!("the config's {path} matches nothing, and {} would stay in plaintext", quoted(meant))
            })
        })
    }

    /// Call it once a scan has met every key in the store.
    pub(in crate::rotation) fn advise(&self, config: &Config, summary: &mut Summary) {
        if self.first_keys.is_empty() {
            let problems = summary.problems.iter().map(|problem| &problem.key);
            summary.other_root = summary.unmapped_keys.iter().chain(problems).find_map(|key| root_of(key));
        } else if self.first_keys.len() < MAX_RESOURCES {
            summary.warnings.extend(
                names(config).filter_map(|(path, text)| self.warning(&path, text)).take(MAX_WARNINGS),
            );
        }
    }

    fn warning(&self, path: &str, text: &str) -> Option<String> {
        let listed = Resource::parse(text);
        if self.has(listed) {
            return None;
        }
        // A slip can put a key in any field of a config, so only a name that is known is shown.
        if BUILT_IN.iter().any(|(name, _)| *name == text) {
            return Some(format!("the config's {path}, {text}, matches nothing in the store"));
        }
        let suggestion =
            self.nearest(listed).map(|(_, stored)| format!("; did you mean {}?", quoted(stored)));
        Some(format!("the config's {path} matches nothing in the store{}", suggestion.unwrap_or_default()))
    }

    fn has(&self, listed: Resource<'_>) -> bool {
        self.first_keys.keys().any(|stored| listed.covers(Resource::parse(stored)))
    }

    fn nearest(&self, listed: Resource<'_>) -> Option<(usize, &str)> {
        self.first_keys
            .keys()
            .filter_map(|stored| Some((distance(listed, Resource::parse(stored))?, &**stored)))
            .min()
    }
}

/// An object's type is a part of its plaintext, so it is not shown.
impl fmt::Debug for StoredResources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.first_keys.keys()).finish()
    }
}

/// Each name that `config` lists, after its place there.
fn names(config: &Config) -> impl Iterator<Item = (String, &str)> {
    config.rules().iter().enumerate().flat_map(|(i, rule)| {
        rule.resources
            .iter()
            .enumerate()
            .map(move |(j, text)| (format!("resources[{i}].resources[{j}]"), &**text))
    })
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
