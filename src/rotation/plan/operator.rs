//! What a plan needs done to the cluster.

use std::time::Duration;

use super::cluster::ClusterState;
use super::definition::Plan;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::rotation::report::Summary;
use crate::rotation::scan::Cancel;

/// How long a run waits for the servers to load a file, unless its operator says otherwise.
pub(in crate::rotation) const USUAL_TIMEOUT: Duration = Duration::from_secs(600);

/// What only you can do for [`Plan::run`]. Write the methods as `async fn`.
///
/// [`FileOperator`](crate::rotation::FileOperator) is a ready one.
///
/// An error stops the run. After a crash or a setback, any call may come again.
pub trait Operator: Send {
    /// Stores [`Plan::to_bytes`] durably and atomically, where only those who may hold keys can read it.
    fn save(&mut self, plan: &Plan) -> impl Future<Output = Result<()>> + Send;

    /// Starts giving every API server `config`'s [`file`](Config::file), byte for byte.
    fn roll_out(&mut self, config: &Config) -> impl Future<Output = Result<()>> + Send;

    /// All that can be seen of the servers and their file.
    ///
    /// [`ClusterState::of_hashes`] is the least that will do. With the [live file](ClusterState::live_file) and each server's
    /// [reloads](super::ServerState::reloads), a run also notices a file that was overwritten or refused. With
    /// [their metrics](super::ServerState::from_metrics), it also notices a store that is not theirs.
    fn look(&mut self) -> impl Future<Output = Result<ClusterState>> + Send;

    /// Takes a backup of the store.
    fn snapshot(&mut self) -> impl Future<Output = Result<()>> + Send;

    /// Begins a run: checks whatever could stop it halfway, and changes nothing. Long work should end once
    /// `cancel` is used. The default does nothing.
    fn prepare(&mut self, plan: &Plan, cancel: &Cancel) -> impl Future<Output = Result<()>> + Send {
        _ = (plan, cancel);
        async { Ok(()) }
    }

    /// Stores the file of [`Plan::archive`] durably, before any key in it is used, and says where. Each
    /// failure of the run then names that place. The default leaves the keys to [`save`](Self::save).
    fn archive(&mut self, plan: &Plan) -> impl Future<Output = Result<Option<String>>> + Send {
        _ = plan;
        async { Ok(None) }
    }

    /// Whether [`rewrite`](Self::rewrite) runs in place of the plan's own writes to the store, which then
    /// only has to be readable. The default is false.
    fn has_own_rewrite(&self) -> bool {
        false
    }

    /// Has the API servers write every stale value again, and waits until they have. A scan judges the result.
    fn rewrite(&mut self) -> impl Future<Output = Result<()>> + Send {
        async {
            Err(Error::invalid_input("the operator says that it has a rewrite of its own, and has none"))
        }
    }

    /// Is told, in a line for the user, of a setback or of a wait. A line may repeat. The default does nothing.
    fn note(&mut self, line: &str) {
        _ = line;
    }

    /// Is told, about once a second, that not every server has loaded `config` yet.
    ///
    /// # Errors
    ///
    /// Return one to give up. The default does after 10 minutes.
    fn waiting(&mut self, config: &Config, seen: &ClusterState, waited: Duration) -> Result<()> {
        seen.check_timeout(config, waited, USUAL_TIMEOUT)
    }

    /// Is told what each rewrite and each verification found. Show the user the last one's warnings, and the
    /// keys that it left alone. The default does nothing.
    fn scanned(&mut self, summary: &Summary) {
        _ = summary;
    }
}
