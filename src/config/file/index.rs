//! Which rules of a config apply to a resource.

use std::collections::HashMap;

use super::model::Rule;
use crate::resource::Resource;

/// For each group and name in a config, the positions of the rules that list it.
#[derive(Default)]
pub(super) struct Index(HashMap<String, HashMap<String, Vec<usize>>>);

impl Index {
    pub(super) fn new(rules: &[Rule]) -> Self {
        let mut index = Self::default();
        for (position, rule) in rules.iter().enumerate() {
            for Resource { name, group } in rule.resources.iter().map(|text| Resource::parse(text)) {
                index.0.entry(group.into()).or_default().entry(name.into()).or_default().push(position);
            }
        }
        index
    }

    /// The exact name, or else the nearest wildcard. Empty if nothing covers `resource`.
    pub(super) fn find(&self, resource: Resource<'_>) -> &[usize] {
        let listed = |Resource { name, group }| self.0.get(group)?.get(name);
        [resource].into_iter().chain(resource.wildcards()).find_map(listed).map_or(&[], Vec::as_slice)
    }

    /// Every result that [`find`](Self::find) can give, but the empty one.
    pub(super) fn all(&self) -> impl Iterator<Item = &[usize]> {
        self.0.values().flat_map(HashMap::values).map(Vec::as_slice)
    }
}
