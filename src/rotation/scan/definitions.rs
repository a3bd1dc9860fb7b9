//! Which custom objects are this server's.
//!
//! An aggregated API server stores its objects as if they were custom resources, and has a config of its own.
//! Encrypting one with our key would destroy it. So where only a wildcard covers a custom object, it needs a
//! CustomResourceDefinition in the store.

use std::collections::{HashMap, HashSet};

use super::setup::Scan;
use crate::config::Config;
use crate::error::Result;
use crate::resource::Resource;
use crate::resource::layout::{Location, Object};
use crate::rotation::store::Store;

const DIRECTORY: &str = "apiextensions.k8s.io/customresourcedefinitions/";

/// The names of the definitions under each root that has been read.
#[derive(Default)]
pub(super) struct Definitions(HashMap<String, HashSet<Vec<u8>>>);

impl Definitions {
    /// Reads those that the value at `location` needs, unless they have been read.
    pub(super) async fn load(
        &mut self,
        scan: &Scan<'_, impl Store>,
        config: &Config,
        location: &Location<'_>,
    ) -> Result<()> {
        if let Location::Object(object) = location
            && scan.scope.contains(location)
            && let Some(root) = needed_under(config, object).filter(|root| !self.0.contains_key(*root))
        {
            let (directory, mut names) = (format!("{root}{DIRECTORY}"), HashSet::new());
            let mut pager = scan.pager(vec![directory.clone()]);
            while let Some(records) = pager.next_page().await? {
                names.extend(records.iter().map(|record| record.key[directory.len()..].to_vec()));
            }
            self.0.insert(root.into(), names);
        }
        Ok(())
    }

    /// Whether `object` needs a definition, and has none.
    pub(super) fn lack(&self, config: &Config, object: &Object<'_>) -> bool {
        let is_defined =
            |root| self.0.get(root).is_some_and(|names| names.contains(object.resource.as_bytes()));
        needed_under(config, object).is_some_and(|root| !is_defined(root))
    }
}

/// The root under which `object` needs a definition.
fn needed_under<'k>(config: &Config, object: &Object<'k>) -> Option<&'k str> {
    let (root, resource) = (object.custom_root?, Resource::parse(&object.resource));
    let rule = &config.rules()[*config.positions(resource).first()?];
    let is_named = rule.resources.iter().any(|text| Resource::parse(text) == resource);
    (!is_named).then_some(root)
}
