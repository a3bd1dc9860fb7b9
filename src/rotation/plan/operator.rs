//! What a plan needs done to the cluster.

use std::time::Duration;

use super::cluster::{ClusterState, ServerState};
use super::definition::Plan;
use crate::config::Config;
use crate::error::Result;
use crate::rotation::report::Summary;
use crate::rotation::scan::Cancel;

/// What only you can do for [`Plan::run`]. Write the methods as `async fn`.
///
/// [`FileOperator`](crate::rotation::FileOperator) is a ready one. If you wrap an operator, pass every
/// method on.
///
/// An error stops the run. After a crash or a setback, any call may come again.
pub trait Operator: Send {
    /// Stores [`Plan::to_bytes`] durably and atomically, where only those who may hold keys can read it.
    fn save(&mut self, plan: &Plan) -> impl Future<Output = Result<()>> + Send;

    /// Starts giving every API server `config`'s [`file`](Config::file), byte for byte.
    fn roll_out(&mut self, config: &Config) -> impl Future<Output = Result<()>> + Send;

    /// The hash that each API server has loaded, from its `last_config_info` metric.
    ///
    /// Each is 64 hex digits, with or without `sha256:`.
    /// For a server that does not answer, give an empty string. Do not leave it out.
    fn loaded_hashes(&mut self) -> impl Future<Output = Result<Vec<String>>> + Send;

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

    /// All that can be seen of the servers and their file. The default knows only the
    /// [hashes](Self::loaded_hashes), so a run cannot tell when a server refuses a file.
    fn look(&mut self) -> impl Future<Output = Result<ClusterState>> + Send {
        async {
            let hashes = self.loaded_hashes().await?;
            Ok(ClusterState::new(hashes.iter().map(|hash| ServerState::new(hash)).collect::<Result<_>>()?))
        }
    }

    /// Whether [`rewrite`](Self::rewrite) runs in place of the plan's own writes to the store, which then
    /// only has to be readable. The default is false.
    fn has_own_rewrite(&self) -> bool {
        false
    }

    /// Has the API servers write every stale value again, and waits until they have. A scan judges the result.
    fn rewrite(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Is told, in a line for the user, of a setback or of a wait. A line may repeat. The default does nothing.
    fn note(&mut self, line: &str) {
        _ = line;
    }

    /// Is told, about once a second, that the servers still report `hashes` and not that of `config`.
    ///
    /// # Errors
    ///
    /// Return one to give up. The default waits for ever.
    fn waiting(&mut self, config: &Config, hashes: &[String], waited: Duration) -> Result<()> {
        _ = (config, hashes, waited);
        Ok(())
    }

    /// Is told what each rewrite and each verification found. Show the user the last one's warnings, and the
    /// keys that it left alone. The default does nothing.
    fn scanned(&mut self, summary: &Summary) {
        _ = summary;
    }
}
