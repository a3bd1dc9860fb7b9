//! Which part of a store a job covers.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::resource::Resource;
use crate::resource::layout::{Layout, Location};
use crate::support::escape::quoted;

/// The whole store, or only some resources, namespaces or kcp clusters.
///
/// An object must pass every list that is set. An empty list lets nothing pass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Scope {
    pub(in crate::rotation) resources: Option<BTreeSet<String>>,
    pub(in crate::rotation) namespaces: Option<BTreeSet<String>>,
    pub(in crate::rotation) clusters: Option<BTreeSet<String>>,
}

impl Scope {
    /// Every key.
    pub fn whole() -> Self {
        Self::default()
    }

    /// Only these resources, named as in a config. Wildcards work.
    pub fn resources(self, resources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { resources: Some(set(resources)), ..self }
    }

    /// Only objects in these namespaces.
    pub fn namespaces(self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { namespaces: Some(set(namespaces)), ..self }
    }

    /// Only objects in these kcp logical clusters.
    pub fn clusters(self, clusters: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { clusters: Some(set(clusters)), ..self }
    }

    /// Whether nothing is left out.
    pub fn is_whole(&self) -> bool {
        *self == Self::whole()
    }

    pub(crate) fn contains(&self, location: &Location<'_>) -> bool {
        let Location::Object(object) = location else {
            return self.is_whole();
        };
        let resource = Resource::parse(&object.resource);
        let passes = |list: &Option<BTreeSet<String>>, name: Option<&str>| {
            list.as_ref().is_none_or(|list| name.is_some_and(|name| list.contains(name)))
        };
        self.resources
            .as_ref()
            .is_none_or(|list| list.iter().any(|text| Resource::parse(text).covers(resource)))
            && passes(&self.namespaces, object.namespace)
            && passes(&self.clusters, object.cluster)
    }

    /// The prefixes to read, in order, none within another.
    pub(in crate::rotation) fn prefixes(&self, layout: &dyn Layout) -> Result<Vec<String>> {
        let all = layout.prefixes();
        let prefix_of = |resource: &String| {
            layout.prefix_of(resource).filter(|own| all.iter().any(|one| own.starts_with(one)))
        };
        let narrowed =
            self.resources.as_ref().and_then(|resources| resources.iter().map(prefix_of).collect());
        let mut prefixes: Vec<String> = narrowed.unwrap_or(all);
        prefixes.sort();
        prefixes.dedup_by(|later, earlier| later.starts_with(&*earlier));
        match prefixes.iter().find(|prefix| !prefix.ends_with('/')) {
            Some(prefix) => Err(Error::invalid_input(format_args!(
                "the layout's prefix {} does not end in /",
                quoted(prefix)
            ))),
            None => Ok(prefixes),
        }
    }
}

fn set(names: impl IntoIterator<Item = impl Into<String>>) -> BTreeSet<String> {
    names.into_iter().map(Into::into).collect()
}
