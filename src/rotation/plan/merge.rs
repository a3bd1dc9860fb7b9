//! The two configs between the current one and the target. Both read everything.

use std::collections::{HashMap, HashSet};

use crate::config::change::transition::{Slot, Transition, transitions};
use crate::config::{Config, ConfigError, ProviderConfig, Rule};
use crate::error::{Error, Result};
use crate::resource::Resource;

const UNMERGEABLE: &str =
    "no valid file can hold both configs, so change the resources in one plan and the KMS in another";

/// Whose first key writes.
#[derive(Clone, Copy)]
pub(super) enum Writer {
    Current,
    Target,
}

pub(super) fn merge(current: &Config, target: &Config, writer: Writer) -> Result<Config> {
    let transitions = transitions(current, target)?;
    let mut chains: Vec<_> = transitions.iter().map(|transition| Merged::new(transition, writer)).collect();
    drop_covered(&mut chains);
    let reloadable = current.check_reloadable().is_ok() && target.check_reloadable().is_ok();
    let attempt = |arrange: fn(&[Merged<'_>]) -> Vec<Rule>| -> Result<Config, ConfigError> {
        let config = Config::new(arrange(&chains))?;
        if reloadable { config.check_reloadable().map(|()| config) } else { Ok(config) }
    };
    // A wildcard must follow what it covers, and a KMS provider may be written only once. Any
    // arrangement that passes validation gives each resource the same chain.
    attempt(together)
        .or_else(|_| attempt(by_breadth))
        .or_else(|_| attempt(joined))
        .map_err(|error| Error::from(error).context(UNMERGEABLE))
}

/// The config that `added` was probably merged from: itself, without the key that `target` writes with.
///
/// It has the hash of the real one only if that was made in code. Either way, a server that has it can
/// safely be given `added`.
pub(super) fn guess_current(added: &Config, target: &Config) -> Option<Config> {
    let transitions = transitions(added, target).ok()?;
    let mut chains = Vec::new();
    for Transition { resources, before, after } in &transitions {
        let ((writer, readers), new_writer) = (before.split_first()?, after.first()?);
        let readers = readers.iter().filter(|slot| slot.id() != new_writer.id()).copied().collect();
        chains.push(Merged { resources: resources.clone(), parts: [vec![*writer], readers] });
    }
    Config::new(together(&chains)).ok()
}

struct Merged<'a> {
    resources: Vec<&'a str>,
    /// The writer's chain, and what only the other one has.
    parts: [Vec<Slot<'a>>; 2],
}

impl<'a> Merged<'a> {
    fn new(Transition { resources, before, after }: &'a Transition<'a>, writer: Writer) -> Self {
        let chains = match writer {
            Writer::Current => [before, after],
            Writer::Target => [after, before],
        };
        let mut seen = HashSet::new();
        let parts = chains.map(|chain| chain.iter().filter(|slot| seen.insert(slot.id())).copied().collect());
        Self { resources: resources.clone(), parts }
    }
}

/// Leaves out each resource that would get the same chain from a wildcard.
fn drop_covered(chains: &mut [Merged<'_>]) {
    let ids: Vec<Vec<_>> =
        chains.iter().map(|chain| chain.parts.iter().flatten().map(Slot::id).collect()).collect();
    let mut listed = HashMap::new();
    for (chain, ids) in chains.iter().zip(&ids) {
        listed.extend(chain.resources.iter().map(|text| (Resource::parse(text), ids)));
    }
    for (chain, ids) in chains.iter_mut().zip(&ids) {
        chain.resources.retain(|text| {
            let resource = Resource::parse(text);
            let mut wider = resource.wildcards().into_iter().filter(|wildcard| *wildcard != resource);
            wider.find_map(|wildcard| listed.get(&wildcard)) != Some(&ids)
        });
    }
}

/// One rule for each distinct chain.
fn together(chains: &[Merged<'_>]) -> Vec<Rule> {
    let mut rules = group(chains, |_| true, |chain| chain.parts.concat());
    rules.sort_by_key(|rule| rule.resources.iter().map(|text| breadth(text)).max());
    rules
}

/// Names first, then group wildcards, then `*.*`.
fn by_breadth(chains: &[Merged<'_>]) -> Vec<Rule> {
    (0..3)
        .flat_map(|level| group(chains, |text| breadth(text) == level, |chain| chain.parts.concat()))
        .collect()
}

/// Each name in two rules, which the server joins.
fn joined(chains: &[Merged<'_>]) -> Vec<Rule> {
    let names =
        (0..2).flat_map(|part| group(chains, |text| breadth(text) == 0, |chain| chain.parts[part].clone()));
    let wildcards =
        by_breadth(chains).into_iter().filter(|rule| rule.resources.iter().all(|text| breadth(text) > 0));
    names.chain(wildcards).collect()
}

fn group<'a>(
    chains: &[Merged<'a>],
    include: impl Fn(&str) -> bool,
    slots: impl Fn(&Merged<'a>) -> Vec<Slot<'a>>,
) -> Vec<Rule> {
    let (mut rules, mut by_ids) = (Vec::new(), HashMap::new());
    for (chain, slots) in
        chains.iter().map(|chain| (chain, slots(chain))).filter(|(_, slots)| !slots.is_empty())
    {
        let at = *by_ids.entry(Vec::from_iter(slots.iter().map(Slot::id))).or_insert_with(|| {
            rules.push(Rule { resources: Vec::new(), providers: providers(&slots) });
            rules.len() - 1
        });
        rules[at]
            .resources
            .extend(chain.resources.iter().filter(|text| include(text)).map(|&text| text.into()));
    }
    rules.retain(|rule| !rule.resources.is_empty());
    rules
}

fn providers(slots: &[Slot<'_>]) -> Vec<ProviderConfig> {
    let runs = slots.chunk_by(|a, b| a.key.is_some() && a.label.kind == b.label.kind);
    let provider = |run: &[Slot<'_>]| match run[0].provider.local() {
        Some((algorithm, _)) => {
            ProviderConfig::with_keys(algorithm, run.iter().filter_map(|slot| slot.key).cloned().collect())
        }
        None => run[0].provider.clone(),
    };
    runs.map(provider).collect()
}

fn breadth(text: &str) -> u8 {
    let resource = Resource::parse(text);
    u8::from(resource.is_wildcard()) + u8::from(resource == Resource::ALL)
}
