//! What a scan notes on its way, apart from whether the values open.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::resource::layout::{Layout, Location};
use crate::rotation::store::Record;

/// So that memory stays flat.
pub(super) const MAX_RESOURCES: usize = 10_000;
const MAX_LEASE_DIRECTORIES: usize = 16;

pub(in crate::rotation) const LEASES: &str = "leases.coordination.k8s.io";

#[derive(Clone, Debug, Default)]
pub(in crate::rotation) struct Survey {
    /// Each resource, with its first key.
    pub(in crate::rotation) resources: BTreeMap<String, Bytes>,
    pub(in crate::rotation) with_stale_values: BTreeSet<String>,
    /// The directories in which API servers keep their leases.
    pub(in crate::rotation) lease_directories: BTreeSet<String>,
}

impl Survey {
    pub(super) fn note_stale(&mut self, layout: &dyn Layout, key: &[u8]) {
        if let Location::Object(object) = layout.locate(key)
            && self.resources.contains_key(&*object.resource)
            && !self.with_stale_values.contains(&*object.resource)
        {
            self.with_stale_values.insert(object.resource.into());
        }
    }

    pub(super) fn note_page(&mut self, layout: &dyn Layout, records: &[Record]) {
        for Record { key, .. } in records {
            let directory = || Some(str::from_utf8(key).ok()?.rsplit_once('/')?.0);
            let leases = match layout.locate(key) {
                Location::Object(object) => {
                    if self.resources.len() < MAX_RESOURCES && !self.resources.contains_key(&*object.resource)
                    {
                        self.resources.insert(object.resource.to_string(), key.clone());
                    }
                    (object.resource == LEASES && object.namespace == Some("kube-system"))
                        .then(directory)
                        .flatten()
                }
                Location::Internal => directory().filter(|directory| directory.ends_with("/masterleases")),
                Location::Unmapped => None,
            };
            if self.lease_directories.len() < MAX_LEASE_DIRECTORIES {
                self.lease_directories.extend(leases.map(|directory| format!("{directory}/")));
            }
        }
    }
}
