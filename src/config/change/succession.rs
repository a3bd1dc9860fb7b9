//! What a reload may change, and what a replaced config may still write.

use std::collections::HashSet;

use super::transition::{Transition, transitions};
use crate::config::file::{Config, ProviderConfig};
use crate::error::{Error, ErrorKind, Result};
use crate::resource::{RawResource, Resource, Slip};
use crate::support::escape::quoted;

/// Fails if `new` would turn encryption off by omission, or gives a key's name to another secret.
pub(in crate::config) fn check_reload(old: &Config, new: &Config) -> Result<()> {
    check_nothing_left_out(old, new)?;
    transitions(old, new)?.iter().try_for_each(check_secrets)
}

/// Fails if `new` would turn encryption off by omission. Only a rule that names `identity` may do that.
pub(crate) fn check_nothing_left_out(old: &Config, new: &Config) -> Result<()> {
    let is_left_out = |listed: &&str| {
        let resource = Resource::parse(listed);
        // A slip has encrypted nothing, so it can be mended.
        let is_real = matches!(Slip::of(resource), None | Some(Slip::NotInCoreGroup));
        let lists =
            |config: &Config, name: &Resource<'_>| config.listed().any(|text| Resource::parse(text) == *name);
        let nearest = [resource].into_iter().chain(resource.wildcards()).find(|name| lists(new, name));
        // A wildcard that had identity before was not written for this resource.
        let is_meant =
            nearest.is_some_and(|name| new.encrypts(name) || !lists(old, &name) || old.encrypts(name));
        is_real && old.encrypts(resource) && !is_meant
    };
    if let Some(listed) = old.listed().find(is_left_out) {
        return Err(refusal(format!(
            "{} is encrypted, and the new config has no rule for it; add it to a rule's resources or, to store it in \
             plaintext, give it a rule whose first provider is identity",
            quoted(listed)
        )));
    }
    Ok(())
}

fn check_secrets(Transition { resources, before, after }: &Transition<'_>) -> Result<()> {
    let [old, new] = [before, after].map(|slots| HashSet::<_>::from_iter(slots.iter().map(|slot| slot.id())));
    let added = HashSet::<_>::from_iter(new.difference(&old).map(|(label, _)| label));
    match before
        .iter()
        .find(|slot| slot.key.is_some() && !new.contains(&slot.id()) && added.contains(&slot.label))
    {
        Some(slot) => Err(refusal(format!(
            "{} of {} has a new secret under its old name, so its values would not open; give the new secret a \
             name of its own",
            slot.label,
            quoted(resources[0])
        ))),
        None => Ok(()),
    }
}

/// Fails unless the config `in_force` reads what `replaced` writes for `resource`, and lets that be plaintext if it is.
pub(in crate::config) fn check_write(
    replaced: &Config,
    in_force: &Config,
    resource: RawResource<'_>,
) -> Result<()> {
    let why = match replaced.providers(resource).next() {
        None | Some(ProviderConfig::Identity) if in_force.encrypts(resource) => "encrypts this resource",
        None | Some(ProviderConfig::Identity) => return Ok(()),
        Some(writer) if in_force.providers(resource).any(|reader| reads(reader, writer)) => return Ok(()),
        Some(_) => "cannot read its key",
    };
    Err(refusal(format!(
        "the chain is of a config that has been replaced, and the one in force {why}; a chain from \
         `Reloader::chain` follows the reloads"
    )))
}

/// Whether `reader` opens what `writer` seals. A KMS is known by its name, since its endpoint may move.
fn reads(reader: &ProviderConfig, writer: &ProviderConfig) -> bool {
    if let (ProviderConfig::Kms(reader), ProviderConfig::Kms(writer)) = (reader, writer) {
        return (reader.version, &reader.name) == (writer.version, &writer.name);
    }
    let same_cipher = reader.local().zip(writer.local()).filter(|((ours, _), (theirs, _))| ours == theirs);
    same_cipher.is_some_and(|((_, keys), (_, writing))| writing.first().is_some_and(|key| keys.contains(key)))
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
