//! What a repair may do.

use std::path::PathBuf;

use crate::backup::store::Backup;
use crate::config::Registry;

/// What [`Scan::repair`](crate::rotation::Scan::repair) may do. Without more, it only unwraps values that are encrypted twice.
#[derive(Clone, Debug)]
#[must_use]
pub struct RepairOptions<'a> {
    pub(super) quarantine: Option<PathBuf>,
    pub(super) backup: Option<(&'a Backup, &'a Registry)>,
    pub(super) missing: Vec<String>,
    pub(super) lost_keys: Vec<String>,
    damaged: Vec<String>,
    pub(super) delete: bool,
    pub(super) trust_config: bool,
}

impl<'a> RepairOptions<'a> {
    /// Each value is saved in this folder before it is replaced or deleted: its key in `NAME.key`, and its stored
    /// bytes in `NAME.value`. The folder is made if it is not there.
    pub fn with_quarantine(folder: impl Into<PathBuf>) -> Self {
        Self { quarantine: Some(folder.into()), ..Self::dry_run() }
    }

    /// Nothing is written, and the report says what would be.
    pub fn dry_run() -> Self {
        let [missing, lost_keys, damaged] = Default::default();
        Self {
            quarantine: None,
            backup: None,
            missing,
            lost_keys,
            damaged,
            delete: false,
            trust_config: false,
        }
    }

    /// Says that a key is gone for good, by its name, its KMS provider's name or its KMS key ID. A dry run
    /// [lists](super::RepairReport::unopened_keys) the candidates. A key under which some value opens is not lost, whatever this says,
    /// unless it is a KMS v1, or its name was given to another secret since, as three or more later values that fail show.
    pub fn lost_key(mut self, name: impl Into<String>) -> Self {
        self.lost_keys.push(name.into());
        self
    }

    /// Replaces a lost or damaged value with its earlier state in `backup`, which `registry` opens. A live value that
    /// `registry` opens is sealed again as it is.
    ///
    /// A value of another cluster, or of an object that has been created again since, needs
    /// [`Risk::UnrelatedBackup`](crate::rotation::Risk::UnrelatedBackup).
    pub fn backup(self, backup: &'a Backup, registry: &'a Registry) -> Self {
        Self { backup: Some((backup, registry)), ..self }
    }

    /// Also creates the backup's object at this etcd key if the store lacks it, or each one under it if it ends in `/`. An
    /// object's namespace and definition are created first if they are gone too.
    pub fn missing(mut self, key: impl Into<String>) -> Self {
        self.missing.push(key.into());
        self
    }

    /// Says that the value at this etcd key is lost, if it does not open. It is deleted unless the backup can replace it.
    pub fn delete_damaged(mut self, key: impl Into<String>) -> Self {
        self.damaged.push(key.into());
        self
    }

    /// Deletes each value under a [lost key](Self::lost_key) that nothing can replace.
    pub fn delete(self, delete: bool) -> Self {
        Self { delete, ..self }
    }

    /// Goes on even if the config opens none of a resource's encrypted values, as a wrong config would.
    pub fn trust_config(self, trust_config: bool) -> Self {
        Self { trust_config, ..self }
    }

    pub(super) fn names_as_damaged(&self, key: &[u8]) -> bool {
        self.damaged.iter().any(|name| name.as_bytes() == key)
    }

    pub(super) fn names_as_missing(&self, key: &[u8]) -> bool {
        self.missing.iter().any(|name| covers(name, key))
    }

    /// The keys of `backup` that are named as missing. One may come twice.
    pub(super) fn missing_in<'b>(&self, backup: &'b Backup) -> impl Iterator<Item = &'b [u8]> {
        self.missing.iter().flat_map(|name| covered_in(backup, name))
    }
}

/// The keys of `backup` that one name of what is missing stands for.
pub(super) fn covered_in<'b>(backup: &'b Backup, name: &str) -> impl Iterator<Item = &'b [u8]> {
    backup.keys(name.as_bytes()).filter(move |key| covers(name, key))
}

fn covers(name: &str, key: &[u8]) -> bool {
    if name.ends_with('/') { key.starts_with(name.as_bytes()) } else { key == name.as_bytes() }
}
