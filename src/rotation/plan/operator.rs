//! What a plan needs done to the cluster.

use std::time::Duration;

use super::machine::Plan;
use crate::config::Config;
use crate::error::Result;
use crate::rotation::scan::Summary;

/// What only you can do for [`Plan::run`]. Write the methods as `async fn`.
///
/// [`FileOperator`](crate::rotation::FileOperator) is a ready one.
///
/// An error stops the run. After a crash, the last call may come again.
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

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<O: Operator> Operator for $pointer {
            fn save(&mut self, plan: &Plan) -> impl Future<Output = Result<()>> + Send {
                (**self).save(plan)
            }

            fn roll_out(&mut self, config: &Config) -> impl Future<Output = Result<()>> + Send {
                (**self).roll_out(config)
            }

            fn loaded_hashes(&mut self) -> impl Future<Output = Result<Vec<String>>> + Send {
                (**self).loaded_hashes()
            }

            fn snapshot(&mut self) -> impl Future<Output = Result<()>> + Send {
                (**self).snapshot()
            }

            fn waiting(&mut self, config: &Config, hashes: &[String], waited: Duration) -> Result<()> {
                (**self).waiting(config, hashes, waited)
            }

            fn scanned(&mut self, summary: &Summary) {
                (**self).scanned(summary);
            }
        }
    )*};
}

forward!(&mut O, Box<O>);
