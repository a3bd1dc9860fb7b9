//! Driving a plan to its end.

use std::time::{Duration, Instant};

use super::files::Hashes;
use super::machine::Plan;
use super::operator::Operator;
use super::stage::Stage;
use crate::config::{Config, Loader, Registry};
use crate::error::{Error, Result};
use crate::rotation::scan::rewrite::{self, Rewrite};
use crate::rotation::scan::{Proof, RewriteOptions, Scan, verdict};
use crate::rotation::store::Store;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Plan {
    /// Does every remaining stage, saving the plan before each one and after each page of the rewrite.
    ///
    /// It rolls a file out only right after a scan has shown that the file opens the store, and only
    /// while no server reports a file that the stage does not expect. So a saved plan that the cluster
    /// has left behind changes nothing, and fails with a message that says it is outdated.
    ///
    /// It asks for the servers' hashes every second, until they agree, `scan` is cancelled, or
    /// [`Operator::waiting`] gives up. `loader` builds the chains. Of `options`, the plan sets the checkpoint itself.
    ///
    /// # Errors
    ///
    /// The first failure of the operator, the store or a KMS; or
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if the run was cancelled, a value does not open, the
    /// plan is outdated, or the store is not the one that it began on. The old keys are then still in
    /// force, unless the stage is [`Remove`](Stage::Remove). Call it again to go on. A narrowed scope
    /// and a dry run are [`InvalidInput`](crate::ErrorKind::InvalidInput).
    pub async fn run<S: Store>(
        &mut self,
        scan: &Scan<'_, S>,
        loader: &Loader,
        options: RewriteOptions,
        operator: &mut impl Operator,
    ) -> Result<()> {
        if !scan.settings.scope.is_whole() || options.dry_run {
            return Err(Error::invalid_input("a plan needs a scan of the whole store, and has no dry run"));
        }
        let mut driver =
            Driver { plan: self, scan, loader, operator, has_rewritten: false, has_retired: false };
        loop {
            driver.operator.save(driver.plan).await?;
            if driver.plan.stage() == Stage::Done {
                return Ok(());
            }
            driver.step(&options).await?;
        }
    }
}

struct Driver<'r, 'a, S, O> {
    plan: &'r mut Plan,
    scan: &'r Scan<'a, S>,
    loader: &'r Loader,
    operator: &'r mut O,
    /// Whether this call did the rewrite, so that it was done through this very store.
    has_rewritten: bool,
    /// Whether this call made the proof that led to the last stage. Any other may be of any age.
    has_retired: bool,
}

impl<S: Store, O: Operator> Driver<'_, '_, S, O> {
    async fn step(&mut self, options: &RewriteOptions) -> Result<()> {
        self.scan.settings.cancel.check()?;
        self.plan.state.binding.check("scan", &self.scan.settings.store.identify().await?)?;
        match self.plan.stage() {
            Stage::Add if !self.plan.changes_the_file() && !options.force => self.finish_unless_stale().await,
            Stage::Rewrite => self.rewrite(options.clone()).await,
            Stage::Verify | Stage::Retire => self.prove().await,
            Stage::Snapshot => {
                self.wait_for_servers().await?;
                self.operator.snapshot().await?;
                self.plan.snapshot_taken()
            }
            _ => self.roll_out().await,
        }
    }

    /// For a plan that changes no file.
    async fn finish_unless_stale(&mut self) -> Result<()> {
        self.wait_for_servers().await?;
        let proof = self.verify(self.plan.target().clone()).await??;
        self.plan.check_proof(&proof, self.plan.target(), false)?;
        self.plan.state.stage = if proof.stale() == 0 { Stage::Done } else { Stage::Rewrite };
        Ok(())
    }

    async fn roll_out(&mut self) -> Result<()> {
        let opens = if self.has_retired { Ok(()) } else { self.check_file_opens_store().await? };
        // The servers are asked last, since that takes a moment and a scan can take minutes.
        let hashes = Hashes::parse(self.operator.loaded_hashes().await?)?;
        let fits = self.plan.check_safe_to_replace(&hashes);
        match (fits, opens) {
            (Ok(()), Ok(())) => {}
            (Err(outdated), Ok(())) => return Err(outdated),
            (Err(outdated), Err(error)) => {
                return Err(error.context(outdated).with_verdict(verdict::OUTDATED));
            }
            // Every server has the file that the plan began from, so a new plan would fail as well.
            (Ok(()), Err(error)) if self.plan.stage() == Stage::Add && hashes.are_all_known() => {
                return Err(error);
            }
            (Ok(()), Err(error)) => {
                if self.plan.stage() == Stage::Remove {
                    self.rewind().await?;
                }
                return Err(error.context("the plan is outdated, or the store has changed under it"));
            }
        }
        if self.plan.changes_the_file() {
            self.operator.roll_out(self.plan.config()).await?;
        }
        let hashes = self.wait_for_servers().await?;
        self.plan.rolled_out(hashes)
    }

    /// The outer error is a scan that did not finish, and the inner one a scan that proved nothing.
    async fn check_file_opens_store(&mut self) -> Result<Result<()>> {
        let config = self.plan.config().clone();
        let which = match self.plan.stage() {
            Stage::Add => "current",
            Stage::Promote => "promoted",
            _ => "target",
        };
        let proof = match self.verify(config.clone()).await? {
            Ok(proof) => proof,
            Err(error) => {
                return Ok(Err(
                    error.context(format_args!("the plan's {which} config does not open the store"))
                ));
            }
        };
        self.plan.state.binding.adopt(&proof.store);
        Ok(self.plan.check_proof(&proof, &config, false))
    }

    /// Also asked before each scan: a server may have come back with an older file.
    async fn wait_for_servers(&mut self) -> Result<Vec<String>> {
        let start = Instant::now();
        loop {
            let reported = self.operator.loaded_hashes().await?;
            let hashes = Hashes::parse(&reported)?;
            self.plan.state.files.check_not_outdated(self.plan.stage(), &hashes)?;
            let Err(waiting) = hashes.check_all_have(self.plan.config()) else {
                return Ok(reported);
            };
            self.operator.waiting(self.plan.config(), &reported, start.elapsed())?;
            self.scan
                .settings
                .cancel
                .sleep(POLL_INTERVAL)
                .await
                .map_err(|cancelled| waiting.context(cancelled))?;
        }
    }

    async fn rewrite(&mut self, options: RewriteOptions) -> Result<()> {
        self.wait_for_servers().await?;
        let (settings, registry) = (&self.scan.settings, self.registry(self.plan.config().clone())?);
        // The layout may have been taught a directory since, to mend what stopped the last run.
        let job = rewrite::job(settings, &registry, &options)?;
        let checkpoint = self.plan.checkpoint().filter(|checkpoint| checkpoint.0.job == job).cloned();
        let mut rewrite = Rewrite::new(settings, &registry, options.resume(checkpoint)).await?;
        let mut ask_again_at = Instant::now();
        while rewrite.step().await? {
            // If someone else has moved the servers on, they may not read what this page would write.
            let now = Instant::now();
            if rewrite.is_about_to_write() && now >= ask_again_at {
                self.wait_for_servers().await?;
                ask_again_at = now + time_between_questions(now.elapsed());
            }
            if let Some(checkpoint) =
                rewrite.checkpoint().filter(|&latest| Some(latest) != self.plan.checkpoint())
            {
                self.plan.set_checkpoint(checkpoint.clone())?;
                self.operator.save(self.plan).await?;
            }
        }
        self.has_rewritten = true;
        let report = rewrite.finish();
        self.operator.scanned(report.summary());
        self.plan.rewritten(&report)
    }

    /// Moves on with a new proof, made while every server had the config that writes with the new key.
    async fn prove(&mut self) -> Result<()> {
        self.wait_for_servers().await?;
        let proof = self.verify(self.plan.target().clone()).await?;
        let hashes = Hashes::parse(self.operator.loaded_hashes().await?)?;
        self.plan.check_hashes(&hashes).map_err(|error| error.context("after the scan"))?;
        if let Err(error) = proof.and_then(|proof| self.plan.advance_with(&proof, self.has_rewritten)) {
            self.rewind().await?;
            return Err(error);
        }
        self.has_retired = self.plan.stage() == Stage::Remove;
        Ok(())
    }

    /// The outer error is a scan that did not finish, and the inner one a scan that proved nothing.
    async fn verify(&mut self, config: Config) -> Result<Result<Proof>> {
        let report = self.scan.verify(&self.registry(config)?).await?;
        self.operator.scanned(report.summary());
        Ok(report.proof())
    }

    /// The store does not bear the target out, so the next run rewrites again.
    async fn rewind(&mut self) -> Result<()> {
        self.plan.rewind()?;
        self.operator.save(self.plan).await
    }

    /// No observer is told that `config` is in force, since it is not.
    fn registry(&self, config: Config) -> Result<Registry> {
        Registry::build(&self.loader.settings, None, config)
    }
}

/// During a rewrite the servers are asked before each page, or less often if asking takes a while: for
/// a tenth of the time at most, but at the first page after 10 s. A server takes longer than that to drop a key.
fn time_between_questions(asking_took: Duration) -> Duration {
    let is_instant = asking_took < Duration::from_millis(20);
    if is_instant { Duration::ZERO } else { Duration::from_secs(10).min(10 * asking_took) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_servers_are_asked_less_often() {
        let between = |millis| time_between_questions(Duration::from_millis(millis)).as_millis();
        assert_eq!([19, 20, 300, 5000].map(between), [0, 200, 3000, 10_000]);
    }
}
