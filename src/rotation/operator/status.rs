//! Where a run stands, as its files tell.

use std::path::{Path, PathBuf};

use super::disk;
use crate::error::{Error, Result};
use crate::rotation::plan::Plan;
use crate::support::escape::quoted_path;

/// What a [`FileOperator`](super::FileOperator) has saved. It says nothing of the servers or the store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedRun {
    /// The plan, as it was last saved.
    pub plan: Plan,
    /// The file with the old keys and the new, if it is there.
    pub archive: Option<PathBuf>,
    /// Whether an operator on this machine is using the state now.
    pub is_running: bool,
}

impl SavedRun {
    /// Reads a state file, whether or not a run is using it.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if it is missing, damaged or from a newer release.
    pub fn read(state: impl AsRef<Path>) -> Result<Self> {
        let state = state.as_ref();
        let Some(plan) = disk::read_plan(state)? else {
            let why = format!("there is no file {}, so no run has saved a state there", quoted_path(state));
            return Err(Error::invalid_input(why));
        };
        let archive = disk::archive_path(state, &plan).filter(|path| path.exists());
        Ok(Self { plan, archive, is_running: disk::is_locked(state) })
    }
}
