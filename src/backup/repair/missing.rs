//! Creating the objects that only the backup has, each after its namespace and its definition.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::condition::Condition;
use super::fields::is_being_deleted;
use super::job::Repair;
use super::report::{Remedy, Repaired};
use super::source::BATCH;
use crate::error::{Error, Result};
use crate::resource::{Layout, Location};
use crate::rotation::Store;
use crate::support::escape::quoted;

const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// By the etcd key of a namespace or a definition, why no object can be created that needs it.
type Obstacles = BTreeMap<Vec<u8>, &'static str>;

impl<S: Store> Repair<'_, S> {
    /// `present` has the keys that were named as missing, and are not.
    pub(super) async fn create_missing(&mut self, present: &HashSet<Vec<u8>>) -> Result<()> {
        let (scan, options) = (self.live.walk.scan, self.policy.options);
        let Some((backup, _)) = options.backup else { return Ok(()) };
        let mut absent = BTreeSet::from_iter(options.missing_in(backup).map(Vec::from));
        absent.retain(|key| {
            let location = scan.layout.locate(key);
            scan.scope.contains(&location) && location != Location::Internal && !present.contains(key)
        });

        let mut needed = BTreeSet::from_iter(absent.iter().flat_map(|key| prerequisites(&*scan.layout, key)));
        let mut obstacles = Obstacles::new();
        for folder in folders(needed.iter().map(Vec::as_slice)) {
            let (records, _) = scan.read_all(&folder, |record| needed.contains(&record.key[..])).await?;
            for (record, condition) in records.iter().zip(self.live.conditions(&records).await?) {
                needed.remove(&record.key[..]);
                if matches!(&condition, Condition::Opens { object, .. } if is_being_deleted(object)) {
                    obstacles.insert(record.key.to_vec(), "is being deleted");
                }
            }
        }
        let first = self.values.len();
        self.create(&needed, &obstacles).await?;
        let failed = self.values[first..]
            .iter()
            .filter(|value| matches!(value.remedy, Remedy::Left | Remedy::Skipped));
        obstacles.extend(failed.map(|value| (value.key.to_vec(), "is missing too")));
        self.create(&(&absent - &needed), &obstacles).await?;
        if self.quarantine.is_some() { self.read_back().await } else { Ok(()) }
    }

    /// A key that the backup lacks is passed over.
    async fn create(&mut self, keys: &BTreeSet<Vec<u8>>, obstacles: &Obstacles) -> Result<()> {
        let layout = &*self.live.walk.scan.layout;
        for keys in Vec::from_iter(keys).chunks(BATCH) {
            let Some(backup) = &mut self.backup else { break };
            let olds = backup.look_up(keys.iter().map(|key| &key[..])).await?;
            let decisions = olds.into_iter().flatten().map(|(old, condition)| {
                let obstacle = prerequisites(layout, &old.key).find_map(|key| {
                    Some(format!("it needs {}, which {}", quoted(&key), obstacles.get(&key)?))
                });
                let decision = self.policy.create(&old, condition, obstacle);
                (old, decision)
            });
            self.apply(decisions.collect()).await?;
        }
        Ok(())
    }

    /// The verification at the end would not miss a key that has gone again, nor see one outside the scan.
    async fn read_back(&mut self) -> Result<()> {
        let created = self.values.iter().filter(|value| matches!(value.remedy, Remedy::Created { .. }));
        let mut unseen = BTreeSet::from_iter(created.map(|value| value.key.clone()));
        let mut pager =
            self.live.walk.scan.pager(folders(unseen.iter().map(|key| &key[..])).into_iter().collect());
        while let Some(mut records) = pager.next_page().await? {
            records.retain(|record| unseen.contains(&record.key));
            for (record, condition) in records.iter().zip(self.live.conditions(&records).await?) {
                if matches!(condition, Condition::Opens { flaw: None, .. }) {
                    unseen.remove(&record.key);
                }
            }
        }
        for value in self.values.iter_mut().filter(|value| unseen.contains(&value.key)) {
            let why =
                "it was created and cannot be read back; the cluster deletes an object whose owner is gone";
            *value = Repaired::new(value.key.clone(), Remedy::Left, Some(Error::incomplete(why)));
        }
        Ok(())
    }
}

/// The keys of the namespace and of the definition that the object at `key` needs.
fn prerequisites(layout: &dyn Layout, key: &[u8]) -> impl Iterator<Item = Vec<u8>> + use<> {
    let Location::Object(object) = layout.locate(key) else { return [None, None].into_iter().flatten() };
    let cluster = object.cluster.map_or(String::new(), |cluster| format!("{cluster}/"));
    [("namespaces", object.namespace), (DEFINITIONS, object.custom_root.map(|_| &*object.resource))]
        .map(|(resource, name)| Some(format!("{}{cluster}{}", layout.home_of(resource)?, name?).into()))
        .into_iter()
        .flatten()
}

fn folders<'k>(keys: impl Iterator<Item = &'k [u8]>) -> BTreeSet<String> {
    let folder = |key| Some(format!("{}/", String::from_utf8_lossy(key).rsplit_once('/')?.0));
    keys.filter_map(folder).collect()
}
