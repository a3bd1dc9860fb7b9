//! Which rules of a config apply to a resource.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::name::{RawResource, Resource};

/// Only the config's own names are ever put in, so a fixed hash is safe.
type Map<V> = HashMap<Vec<u8>, V, FixedState>;

/// For each group and name in a config, the positions of the rules that list it.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Each distinct list of positions. A slot is an index into this.
    lists: Vec<Vec<usize>>,
    core: Group,
    groups: Map<Group>,
    /// The slot of `*.*`.
    everything: Option<usize>,
}

#[derive(Debug, Default)]
struct Group {
    slots: Map<usize>,
    /// The slot of `*.group`.
    wildcard: Option<usize>,
}

impl Index {
    /// Each of `rules` is the names that one rule lists.
    pub(crate) fn new<'a>(rules: impl Iterator<Item = &'a [String]>) -> Self {
        let mut listed = HashMap::<_, Vec<_>>::new();
        for (position, names) in rules.enumerate() {
            for text in names {
                listed.entry(Resource::parse(text)).or_default().push(position);
            }
        }
        let (mut index, mut slots) = (Self::default(), HashMap::new());
        for (resource, positions) in listed {
            let slot = *slots.entry(positions).or_insert_with_key(|positions| {
                index.lists.push(positions.clone());
                index.lists.len() - 1
            });
            if resource == Resource::ALL {
                index.everything = Some(slot);
                continue;
            }
            let group = match resource.group {
                "" => &mut index.core,
                group => index.groups.entry(group.into()).or_default(),
            };
            if resource.is_wildcard() {
                group.wildcard = Some(slot);
            } else {
                group.slots.insert(resource.name.into(), slot);
            }
        }
        index
    }

    /// The slot of the exact name, or else of the nearest wildcard. `None` if nothing covers `resource`.
    #[inline(always)]
    pub(crate) fn slot(&self, resource: RawResource<'_>) -> Option<usize> {
        let in_group = |group: &Group| group.slots.get(resource.name).copied().or(group.wildcard);
        let group =
            if resource.group.is_empty() { Some(&self.core) } else { self.groups.get(resource.group) };
        group.and_then(in_group).or(self.everything)
    }

    /// The positions of the rules in each slot.
    pub(crate) fn lists(&self) -> &[Vec<usize>] {
        &self.lists
    }
}
