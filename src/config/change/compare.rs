//! What could go wrong in going straight from one config to another.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use super::transition::{Slot, Transition, transitions};
use crate::config::file::{Config, ProviderConfig};
use crate::error::Result;
use crate::support::escape::Escaped;

/// A way in which a change of config can leave values unreadable or unencrypted. `Display` explains it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    kind: HazardKind,
    resources: Arc<[String]>,
    message: String,
}

/// What kind of [`Hazard`] it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HazardKind {
    /// A secret has a new name. Values carry the old one.
    RenamedKey,
    /// A name has a new secret.
    ReplacedSecret,
    /// A KMS provider's name has a new endpoint, which is safe only if the same KMS is behind it.
    MovedKms,
    /// A key, a KMS provider or identity is gone. That is safe only once a scan has opened every value without it.
    RemovedKey,
    /// A server that still has the old config cannot read what the new one writes.
    UnreadableWriteKey,
    /// What is encrypted now would be written in plaintext.
    EncryptionOff,
}

impl Hazard {
    /// What kind it is.
    pub fn kind(&self) -> HazardKind {
        self.kind
    }

    /// The resources and wildcards that it concerns.
    pub fn resources(&self) -> &[String] {
        &self.resources
    }

    /// What could go wrong, without the resources.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", Escaped(self.resources.join(", ").as_bytes()), self.message)
    }
}

/// The hazards of replacing `before` with `after` in one step. With none, that is safe.
///
/// # Errors
///
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) if their distinct chains have over 2¹⁸ keys in all.
pub fn compare(before: &Config, after: &Config) -> Result<Vec<Hazard>> {
    Ok(transitions(before, after)?.iter().flat_map(hazards).collect())
}

fn hazards(Transition { resources, before, after }: &Transition<'_>) -> Vec<Hazard> {
    let resources: Arc<[String]> = resources.iter().map(|&text| text.into()).collect();
    let hazard = |kind, message| Hazard { kind, resources: resources.clone(), message };
    let old_ids: HashSet<_> = before.iter().map(|slot| slot.id()).collect();
    let new_ids: HashSet<_> = after.iter().map(|slot| slot.id()).collect();
    let added = || after.iter().filter(|slot| !old_ids.contains(&slot.id()));
    let added_labels: HashSet<_> = added().map(|slot| slot.label).collect();
    let added_secrets: HashMap<_, _> =
        added().map(|slot| ((slot.label.kind, slot.material), slot.label)).collect();

    let mut hazards = Vec::new();
    for old in before {
        let (label, is_gone) = (old.label, !new_ids.contains(&old.id()));
        hazards.push(match (added_labels.contains(&label), added_secrets.get(&(label.kind, old.material))) {
            (true, _) if old.key.is_some() => {
                hazard(HazardKind::ReplacedSecret, format!("{label} has a new secret under its old name"))
            }
            (true, _) => {
                hazard(HazardKind::MovedKms, format!("{label} has a new endpoint under its old name"))
            }
            (false, Some(new)) if is_gone => {
                hazard(HazardKind::RenamedKey, format!("{label} is renamed to {new}"))
            }
            (false, None) if is_gone => hazard(HazardKind::RemovedKey, format!("{label} is removed")),
            _ => continue,
        });
    }
    if let Some(writer) = after.first().filter(|writer| !old_ids.contains(&writer.id())) {
        let message = format!("{} writes, and the previous config cannot read it", writer.label);
        hazards.push(hazard(HazardKind::UnreadableWriteKey, message));
    }
    let is_plain =
        |slots: &[Slot<'_>]| slots.first().is_some_and(|writer| *writer.provider == ProviderConfig::Identity);
    if is_plain(after) && !is_plain(before) {
        hazards.push(hazard(HazardKind::EncryptionOff, "identity writes, which turns encryption off".into()));
    }
    hazards
}
