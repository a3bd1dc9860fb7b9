//! Two configs side by side: what each resource had, and what it will have.

use std::collections::{HashMap, HashSet};
use std::fmt;

use sha2::{Digest, Sha256};

use crate::config::file::{Config, ProviderConfig};
use crate::error::{Error, Result};
use crate::kms::Version;
use crate::resource::Resource;
use crate::secret::Key;
use crate::support::escape::quoted;

/// Joined rules can repeat one long key list for each resource.
const MAX_SLOTS: usize = 1 << 18;

/// Resources that share one chain before, and one after.
pub(crate) struct Transition<'a> {
    pub(crate) resources: Vec<&'a str>,
    pub(crate) before: Vec<Slot<'a>>,
    pub(crate) after: Vec<Slot<'a>>,
}

/// One entry of a chain: identity, one key, or a KMS.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(crate) provider: &'a ProviderConfig,
    pub(crate) key: Option<&'a Key>,
    /// Slots with one label write one prefix.
    pub(crate) label: Label<'a>,
    /// A hash of the secret, or of a KMS's endpoint.
    pub(crate) material: [u8; 32],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Label<'a> {
    pub(crate) kind: &'static str,
    version: Option<Version>,
    name: &'a str,
}

/// Covers every name and wildcard that either config lists.
pub(crate) fn transitions<'a>(before: &'a Config, after: &'a Config) -> Result<Vec<Transition<'a>>> {
    let (mut all, mut by_rules, mut seen, mut total) = (Vec::new(), HashMap::new(), HashSet::new(), 0);
    let listed = before.rules().iter().chain(after.rules()).flat_map(|rule| &rule.resources);
    for text in listed.filter(|&text| seen.insert(Resource::parse(text))) {
        let [old, new] = [before, after].map(|config| config.positions(Resource::parse(text)));
        let at = *by_rules.entry((old, new)).or_insert_with(|| {
            let (before, after) = (slots(before, old), slots(after, new));
            total += before.len() + after.len();
            all.push(Transition { resources: Vec::new(), before, after });
            all.len() - 1
        });
        all[at].resources.push(text);
        if total > MAX_SLOTS {
            let message =
                format!("the configs' distinct chains are over the limit of {MAX_SLOTS} keys in all");
            return Err(Error::invalid_input(message));
        }
    }
    Ok(all)
}

/// Whether `resource` is written with another key after than before.
#[cfg(feature = "rotation")]
pub(crate) fn changes_writer(before: &Config, after: &Config, resource: &str) -> bool {
    let writer = |config| slots(config, config.positions(Resource::parse(resource))).first().map(Slot::id);
    writer(before) != writer(after)
}

/// Never empty: what no rule covers has identity.
fn slots<'a>(config: &'a Config, rules: &[usize]) -> Vec<Slot<'a>> {
    let listed = rules.iter().flat_map(|&rule| &config.rules()[rule].providers);
    let mut slots = Vec::new();
    for provider in listed.chain(rules.is_empty().then_some(&ProviderConfig::Identity)) {
        let mut push = |key, version, name, material: &[u8]| {
            let label = Label { kind: provider.kind(), version, name };
            slots.push(Slot { provider, key, label, material: Sha256::digest(material).into() });
        };
        match (provider, provider.local()) {
            (_, Some((_, keys))) => {
                keys.iter().for_each(|key| push(Some(key), None, key.name(), key.secret().expose()))
            }
            (ProviderConfig::Kms(kms), _) => {
                push(None, Some(kms.version), &kms.name, kms.endpoint.as_bytes())
            }
            _ => push(None, None, "", b""),
        }
    }
    slots
}

impl<'a> Slot<'a> {
    /// Slots with one ID read each other's values.
    pub(crate) fn id(&self) -> (Label<'a>, [u8; 32]) {
        (self.label, self.material)
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            Some(version) => write!(f, "kms {version} provider {}", quoted(self.name)),
            None if self.name.is_empty() => f.write_str(self.kind),
            None => write!(f, "{} key {}", self.kind, quoted(self.name)),
        }
    }
}
