//! Driving a plan to its end.

use std::time::{Duration, Instant};

use super::machine::Plan;
use super::stage::Stage;
use crate::config::{Config, Loader};
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::pace::sleep_until;
use crate::rotation::rewrite::{RewriteOptions, Run};
use crate::rotation::scan::Scan;
use crate::rotation::store::Store;
use crate::rotation::verify::Proof;
use crate::rotation::walk::cancelled;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What only you can do for [`Plan::run`]. Write the methods as `async fn`.
///
/// An error stops the run. After a crash, the last call may come again.
pub trait Operator: Send {
    /// Stores [`Plan::to_bytes`] durably and atomically, where only those who may hold keys can read it.
    fn save(&mut self, plan: &Plan) -> impl Future<Output = Result<()>> + Send;

    /// Starts giving every API server `config`'s [`file`](Config::file), byte for byte.
    fn roll_out(&mut self, config: &Config) -> impl Future<Output = Result<()>> + Send;

    /// The hash that each API server has loaded, from its `last_config_info` metric.
    ///
    /// For a server that does not answer, give an empty string. Do not leave it out.
    fn loaded_hashes(&mut self) -> impl Future<Output = Result<Vec<String>>> + Send;

    /// Takes a backup of the store.
    fn snapshot(&mut self) -> impl Future<Output = Result<()>> + Send;
}

impl Plan {
    /// Does every remaining stage, saving the plan before each one and after each page of the rewrite.
    ///
    /// It asks for the servers' hashes every second, for as long as they differ or until `scan` is
    /// cancelled. `loader` builds the chains. Of `options`, the plan sets the checkpoint itself.
    ///
    /// # Errors
    ///
    /// The first failure of the operator, the store or a KMS; or
    /// [`Incomplete`](ErrorKind::Incomplete) if the run was cancelled or a value does not open. The
    /// old keys are then still in force, unless the stage is [`Remove`](Stage::Remove). Call it
    /// again to go on.
    pub async fn run<S: Store>(
        &mut self,
        scan: &Scan<'_, S>,
        loader: &Loader,
        options: RewriteOptions,
        operator: &mut impl Operator,
    ) -> Result<()> {
        if !scan.scope.is_whole() {
            return Err(Error::invalid_input("a plan needs a scan of the whole store"));
        }
        let mut driver = Driver { plan: self, scan, loader, operator };
        let mut proof = None;
        loop {
            driver.operator.save(driver.plan).await?;
            match driver.plan.stage {
                Stage::Add | Stage::Promote | Stage::Remove => {
                    driver.operator.roll_out(driver.plan.config()).await?;
                    let hashes = driver.wait_for_servers().await?;
                    driver.plan.rolled_out(hashes)?;
                }
                Stage::Rewrite => driver.rewrite(options.clone()).await?,
                Stage::Verify => proof = Some(driver.prove(None, Self::verified).await?),
                Stage::Snapshot => {
                    driver.operator.snapshot().await?;
                    driver.plan.snapshot_taken()?;
                }
                Stage::Retire => _ = driver.prove(proof.take(), Self::retire).await?,
                Stage::Done => return Ok(()),
            }
        }
    }
}

struct Driver<'r, 'a, S, O> {
    plan: &'r mut Plan,
    scan: &'r Scan<'a, S>,
    loader: &'r Loader,
    operator: &'r mut O,
}

impl<S: Store, O: Operator> Driver<'_, '_, S, O> {
    /// Also asked before each scan: a server may have come back with an older file.
    async fn wait_for_servers(&mut self) -> Result<Vec<String>> {
        loop {
            let hashes = self.operator.loaded_hashes().await?;
            match self.plan.check_hashes(&hashes) {
                Ok(()) => return Ok(hashes),
                Err(_) if sleep_until(Instant::now() + POLL_INTERVAL, &self.scan.cancel).await => {}
                Err(waiting) => return Err(waiting.context(cancelled())),
            }
        }
    }

    async fn rewrite(&mut self, options: RewriteOptions) -> Result<()> {
        self.wait_for_servers().await?;
        let registry = self.loader.build_after(None, self.plan.config().clone())?;
        let mut run = Run::start(self.scan, &registry, options.resume(self.plan.checkpoint.clone())).await?;
        while run.step().await? {
            if run.checkpoint != self.plan.checkpoint {
                self.plan.checkpoint.clone_from(&run.checkpoint);
                self.operator.save(self.plan).await?;
            }
        }
        self.plan.rewritten(&run.finish().await?)
    }

    /// Gives `accept` a proof. If the store does not bear one out, the next run rewrites again.
    async fn prove(
        &mut self,
        proof: Option<Proof>,
        accept: fn(&mut Plan, &Proof) -> Result<()>,
    ) -> Result<Proof> {
        self.wait_for_servers().await?;
        let proof = match proof {
            Some(proof) => Ok(proof),
            None => {
                self.scan.verify(&self.loader.build_after(None, self.plan.target.clone())?).await?.proof()
            }
        };
        let result = proof.and_then(|proof| accept(self.plan, &proof).map(|()| proof));
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Incomplete) {
            self.plan.rewind()?;
            self.operator.save(self.plan).await?;
        }
        result
    }
}
