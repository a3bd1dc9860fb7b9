//! Driving a plan to its end.

use std::time::{Duration, Instant};

use super::machine::Plan;
use super::stage::Stage;
use crate::config::{Config, Loader, Registry};
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::scan::pace::sleep_until;
use crate::rotation::scan::rewrite::{RewriteOptions, Run};
use crate::rotation::scan::settings::Scan;
use crate::rotation::scan::verify::Proof;
use crate::rotation::scan::walk::cancelled;
use crate::rotation::store::Store;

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
    /// Each is 64 hex digits, with or without `sha256:`.
    /// For a server that does not answer, give an empty string. Do not leave it out.
    fn loaded_hashes(&mut self) -> impl Future<Output = Result<Vec<String>>> + Send;

    /// Takes a backup of the store.
    fn snapshot(&mut self) -> impl Future<Output = Result<()>> + Send;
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
        }
    )*};
}

forward!(&mut O, Box<O>);

impl Plan {
    /// Does every remaining stage, saving the plan before each one and after each page of the rewrite.
    ///
    /// A file that could lack a key, the first and the last, is rolled out only right after a scan has
    /// verified it.
    ///
    /// It asks for the servers' hashes every second, for as long as they differ or until `scan` is
    /// cancelled. `loader` builds the chains. Of `options`, the plan sets the checkpoint itself.
    ///
    /// # Errors
    ///
    /// The first failure of the operator, the store or a KMS; or
    /// [`Incomplete`](ErrorKind::Incomplete) if the run was cancelled or a value does not open. The
    /// old keys are then still in force, unless the stage is [`Remove`](Stage::Remove). Call it
    /// again to go on. A narrowed scope and a dry run are [`InvalidInput`](ErrorKind::InvalidInput).
    pub async fn run<S: Store>(
        &mut self,
        scan: &Scan<'_, S>,
        loader: &Loader,
        options: RewriteOptions,
        operator: &mut impl Operator,
    ) -> Result<()> {
        if !scan.scope.is_whole() || options.dry_run {
            return Err(Error::invalid_input("a plan needs a scan of the whole store, and has no dry run"));
        }
        let resumed_at = self.stage;
        let mut driver = Driver { plan: self, scan, loader, operator };
        loop {
            driver.operator.save(driver.plan).await?;
            match driver.plan.stage {
                Stage::Done => return Ok(()),
                _ if scan.cancel.is_cancelled() => return Err(cancelled()),
                Stage::Add => {
                    let proof = driver.verify(driver.plan.added.clone()).await?;
                    proof.map_err(|error| {
                        error.context("the plan's current config does not open the store")
                    })?;
                    driver.roll_out().await?;
                }
                Stage::Promote => driver.roll_out().await?,
                Stage::Rewrite => driver.rewrite(options.clone()).await?,
                Stage::Verify => driver.prove(Self::verified).await?,
                Stage::Snapshot => {
                    driver.operator.snapshot().await?;
                    driver.plan.snapshot_taken()?;
                }
                Stage::Retire => driver.prove(Self::retire).await?,
                Stage::Remove => {
                    // The proof that led here may be of any age.
                    if resumed_at == Stage::Remove {
                        let proof = driver.verify(driver.plan.target.clone()).await?;
                        driver.rewind_unless(proof.map(drop)).await?;
                    }
                    driver.roll_out().await?;
                }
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
    async fn roll_out(&mut self) -> Result<()> {
        self.operator.roll_out(self.plan.config()).await?;
        let hashes = self.wait_for_servers().await?;
        self.plan.rolled_out(hashes)
    }

    /// Also asked before each scan: a server may have come back with an older file.
    async fn wait_for_servers(&mut self) -> Result<Vec<String>> {
        loop {
            let hashes = self.operator.loaded_hashes().await?;
            match self.plan.check_hashes(&hashes) {
                Err(waiting) if waiting.kind() == ErrorKind::Incomplete => {
                    if !sleep_until(Instant::now() + POLL_INTERVAL, &self.scan.cancel).await {
                        return Err(waiting.context(cancelled()));
                    }
                }
                result => return result.map(|()| hashes),
            }
        }
    }

    async fn rewrite(&mut self, options: RewriteOptions) -> Result<()> {
        self.wait_for_servers().await?;
        let registry = Registry::build(&self.loader.settings, None, self.plan.config().clone())?;
        let mut run = Run::start(self.scan, &registry, options.resume(self.plan.checkpoint.clone())).await?;
        while run.step().await? {
            if run.checkpoint != self.plan.checkpoint {
                self.plan.checkpoint.clone_from(&run.checkpoint);
                self.operator.save(self.plan).await?;
            }
        }
        self.plan.rewritten(&run.finish().await?)
    }

    /// Gives `accept` a new proof, made while every server had the config that writes with the new key.
    async fn prove(&mut self, accept: fn(&mut Plan, &Proof) -> Result<()>) -> Result<()> {
        self.wait_for_servers().await?;
        let proof = self.verify(self.plan.target.clone()).await?;
        let hashes = self.operator.loaded_hashes().await?;
        self.plan.check_hashes(hashes).map_err(|error| error.context("after the scan"))?;
        let result = proof.and_then(|proof| accept(self.plan, &proof));
        self.rewind_unless(result).await
    }

    /// The outer error is a scan that did not finish, and the inner one a scan that proved nothing.
    async fn verify(&mut self, config: Config) -> Result<Result<Proof>> {
        Ok(self.scan.verify(&Registry::build(&self.loader.settings, None, config)?).await?.proof())
    }

    /// If the store does not bear the target out, the next run rewrites again.
    async fn rewind_unless(&mut self, verdict: Result<()>) -> Result<()> {
        if verdict.is_err() {
            self.plan.rewind()?;
            self.operator.save(self.plan).await?;
        }
        verdict
    }
}
