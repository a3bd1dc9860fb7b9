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
        Self { quarantine: None, backup: None, missing: Vec::new(), delete: false, trust_config: false }
    }

    /// Replaces a lost value with the one in `backup`, which `registry` opens. That value may be older. A value
    /// that the backup has under a key that `registry` lacks is neither replaced nor deleted.
    pub fn backup(self, backup: &'a Backup, registry: &'a Registry) -> Self {
        Self { backup: Some((backup, registry)), ..self }
    }

    /// Also creates the backup's objects under this prefix that the store lacks, unless they had a lease.
    pub fn missing(mut self, prefix: impl Into<String>) -> Self {
        self.missing.push(prefix.into());
        self
    }

    /// Deletes each lost value that nothing can replace.
    pub fn delete(self, delete: bool) -> Self {
        Self { delete, ..self }
    }

    /// Goes on even if the config opens none of a resource's encrypted values, as a wrong config would.
    pub fn trust_config(self, trust_config: bool) -> Self {
        Self { trust_config, ..self }
    }
}
