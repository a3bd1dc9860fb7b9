//! Which custom resources a store defines.

use std::collections::{HashMap, HashSet};

use super::settings::Settings;
use crate::error::Result;
use crate::rotation::store::Store;

const DIRECTORY: &str = "apiextensions.k8s.io/customresourcedefinitions/";

/// The names of the CustomResourceDefinitions under each root that has been read.
#[derive(Default)]
pub(super) struct Definitions(HashMap<String, HashSet<Vec<u8>>>);

impl Definitions {
    /// Reads the definitions under `root`, the first time that it is asked to.
    pub(super) async fn read<S: Store>(&mut self, settings: &Settings<'_, S>, root: &str) -> Result<()> {
        if self.0.contains_key(root) {
            return Ok(());
        }
        let directory = format!("{root}{DIRECTORY}");
        let (mut pager, mut names) = (settings.pager(vec![directory.clone()]), HashSet::new());
        while let Some(records) = pager.next_page().await? {
            names.extend(records.iter().map(|record| record.key[directory.len()..].to_vec()));
        }
        self.0.insert(root.into(), names);
        Ok(())
    }

    pub(super) fn has(&self, root: &str, resource: &str) -> bool {
        self.0.get(root).is_some_and(|names| names.contains(resource.as_bytes()))
    }
}
