//! Driving a plan to its end: look, let the reconciler decide, do that one step, and look again.

use std::mem;
use std::time::Duration;

use super::checks;
use super::cluster::ClusterState;
use super::definition::Plan;
use super::leases::Leases;
use super::operator::Operator;
use super::reconcile::{Reconciler, Step, does_not_open, find_foreign};
use super::stage::Stage;
use super::time::{RealTime, Time};
use crate::config::{Config, Loader, Registry};
use crate::error::{Error, Result, Risk, Verdict};
use crate::rotation::report::{Proof, RewriteReport, Summary};
use crate::rotation::scan::rewrite::Rewrite;
use crate::rotation::scan::{RewriteOptions, Scan};
use crate::rotation::store::{Store, StoreId};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const DRAIN_POLL_INTERVAL: Duration = Duration::from_secs(5);

impl Plan {
    /// Does every remaining stage, saving the plan before each one and after each page of the rewrite.
    ///
    /// Before each step it looks at the servers. If one has another of the plan's files than it should, the
    /// run goes back as far as it must and rolls out again. A file that is not the plan's stops it. It rolls a
    /// file out only right after a scan has shown that the file opens the store, and takes it back if a server
    /// refuses it. It ends with a scan after the old keys have gone, and brings them back if a value needs them.
    ///
    /// It waits for the servers until they agree, `scan` is cancelled, or [`Operator::waiting`] gives up, and
    /// then for the [drain](RewriteOptions::drain). `loader` builds the chains. Of `options`, the plan sets the
    /// checkpoint itself.
    ///
    /// # Errors
    ///
    /// The first failure of the operator, the store or a KMS; or
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if the run was cancelled, a value does not open, a server
    /// refuses a file, a check finds a [`Risk`] that `scan` does not allow, the run has had to go back more than three times, the plan is outdated,
    /// or the store is not the one that it began on. [`archive`](Self::archive) then still opens the store.
    /// Call it again to go on. A narrowed scope, a dry run, and forcing an operator's
    /// [own rewrite](Operator::rewrite) are [`InvalidInput`](crate::ErrorKind::InvalidInput).
    /// [`rehearse`](Self::rehearse) is the dry run.
    pub async fn run<S: Store>(
        &mut self,
        scan: &Scan<'_, S>,
        loader: &Loader,
        options: RewriteOptions,
        operator: &mut impl Operator,
    ) -> Result<()> {
        Driver::new(self, &RealTime, scan, loader, options, operator).run().await
    }

    /// Makes the checks of a [run](Self::run), and changes nothing. The summary counts the values that a run
    /// would rewrite as [`stale`](Summary::stale).
    ///
    /// # Errors
    ///
    /// Whatever would stop a run before its next roll-out, or
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if a server is not up.
    pub async fn rehearse<S: Store>(
        &self,
        scan: &Scan<'_, S>,
        loader: &Loader,
        options: RewriteOptions,
        operator: &mut impl Operator,
    ) -> Result<Summary> {
        Driver::new(&mut self.clone(), &RealTime, scan, loader, options, operator).rehearse().await
    }
}

pub(super) struct Driver<'r, 'a, S, O, T> {
    plan: &'r mut Plan,
    time: &'r T,
    scan: &'r Scan<'a, S>,
    loader: &'r Loader,
    options: RewriteOptions,
    operator: &'r mut O,
    leases: Leases,
    has_looked: bool,
    /// Whether this run has held the store against the servers.
    has_checked_store: bool,
    /// Where the operator has put every key.
    archive: Option<String>,
    /// One that is under way, between two pages.
    rewrite: Option<Rewrite<'r, S>>,
    quickest_look: Duration,
}

impl<'r, 'a, S: Store, O: Operator, T: Time> Driver<'r, 'a, S, O, T> {
    pub(super) fn new(
        plan: &'r mut Plan,
        time: &'r T,
        scan: &'r Scan<'a, S>,
        loader: &'r Loader,
        options: RewriteOptions,
        operator: &'r mut O,
    ) -> Self {
        Self {
            plan,
            time,
            scan,
            loader,
            options,
            operator,
            leases: Leases::default(),
            has_looked: false,
            has_checked_store: false,
            archive: None,
            rewrite: None,
            quickest_look: Duration::MAX,
        }
    }

    pub(super) async fn run(mut self) -> Result<()> {
        if self.plan.stage() == Stage::Done {
            return self.operator.save(self.plan).await;
        }
        self.reconcile().await.map_err(|error| match &self.archive {
            Some(place) => error.followed_by(&format!("the old keys and the new are in {place}")),
            None => error,
        })
    }

    fn check_arguments(&self) -> Result<()> {
        if !self.scan.scope.is_whole() || self.options.dry_run {
            return Err(Error::invalid_input("a plan needs a scan of the whole store, and has no dry run"));
        }
        if self.options.force && self.operator.has_own_rewrite() {
            return Err(Error::invalid_input(
                "an operator's own rewrite cannot be forced, since no scan could tell whether it was done",
            ));
        }
        self.scan.check_reach(self.plan.archive())
    }

    async fn reconcile(&mut self) -> Result<()> {
        self.check_arguments()?;
        if self.plan.stage() != Stage::Add {
            self.archive = self.operator.archive(self.plan).await?;
        }
        let store = self.prepare().await?;
        let mut reconciler = Reconciler::new(self.options.drain_on(&store), self.options.force);
        while self.plan.stage() != Stage::Done {
            let seen = self.look().await?;
            let step = reconciler.next(self.plan, &seen, self.time.now())?;
            if matches!(step, Step::Save(_)) {
                self.plan.binding.adopt(&store);
            }
            self.take(step, &seen, &mut reconciler).await?;
        }
        Ok(())
    }

    async fn rehearse(&mut self) -> Result<Summary> {
        self.check_arguments()?;
        self.prepare().await?;
        let seen = self.look().await?;
        if let Some(foreign) = find_foreign(self.plan, &seen) {
            return Err(self.advise(foreign).await);
        }
        if !seen.are_all_up() {
            return Err(seen.not_loaded(seen.laggards(|_| true).unwrap_or("no server was named".into())));
        }
        let config = if self.plan.stage() == Stage::Add { self.plan.config() } else { self.plan.archive() };
        let proof = self.verify_and_check(&config.clone(), &seen).await?;
        proof.map_err(|error| does_not_open(self.plan, error))?;
        // The check of the leases ends with the next look.
        _ = self.look().await?;
        let report = self.count_stale().await?;
        match report.check() {
            Err(error) if error.verdict() != Verdict::Stale || report.summary().failed > 0 => Err(error),
            _ => Ok(report.summary().clone()),
        }
    }

    async fn prepare(&mut self) -> Result<StoreId> {
        self.scan.cancel.check()?;
        self.operator.prepare(self.plan, &self.scan.cancel).await?;
        let store = self.scan.store.identify().await?;
        self.plan.binding.check("scan", &store)?;
        if self.operator.has_own_rewrite() {
            checks::check_one_write_is_enough(self.scan, self.plan, &store)?;
        }
        if self.plan.is_new() && self.plan.changes_the_file() {
            checks::check_unmanaged(self.scan).await?;
        }
        Ok(store)
    }

    /// Asking can take a while, so a cancellation is looked for afterwards too.
    async fn look(&mut self) -> Result<ClusterState> {
        self.scan.cancel.check()?;
        let asked_at = self.time.now();
        let mut seen = self.operator.look().await?;
        self.quickest_look = self.quickest_look.min(self.time.now().saturating_duration_since(asked_at));
        self.scan.cancel.check().map_err(|cancelled| self.with_laggards(cancelled, &seen))?;
        if !self.scan.allows(Risk::UnconfirmedKms) {
            seen.note_unreached_kms(|hash| self.plan.files.get(hash));
        }
        checks::check_servers_answer(self.scan, self.plan, &seen)?;
        // Later in a run, an operator may follow servers that come and go.
        if !mem::replace(&mut self.has_looked, true) {
            checks::check_no_server_is_forgotten(self.scan, self.plan, &seen)?;
            checks::check_live_file_is_theirs(self.plan, &seen)?;
        }
        self.plan.servers = seen.servers.len();
        checks::check_answers_count(self.scan, self.plan, &seen)?;
        self.leases.check_followed(self.scan, &seen)?;
        Ok(seen)
    }

    async fn take(&mut self, step: Step, seen: &ClusterState, reconciler: &mut Reconciler) -> Result<()> {
        match step {
            Step::Save(setback) => self.save(setback).await?,
            Step::Outdated(foreign) => return Err(self.advise(foreign).await),
            Step::SaveAndFail(error) => return self.operator.save(self.plan).await.and(Err(error)),
            Step::Scan(config) => {
                let proof = self.verify_and_check(&config, seen).await?;
                // A new plan is saved once its checks pass. Nothing may come between a look and a roll-out.
                if proof.is_ok() && self.plan.stage() == Stage::Add && self.plan.changes_the_file() {
                    self.save(None).await?;
                }
                reconciler.scanned(proof);
            }
            Step::ScanAlone(config) => reconciler.scanned(self.verify(&config).await.unwrap_or_else(Err)),
            Step::RollOut => {
                if let Err(error) = self.operator.roll_out(self.plan.config()).await {
                    self.scan.cancel.check()?;
                    reconciler.give_up(error)?;
                }
            }
            Step::PutBack(config, refusal) => {
                return Err(refusal.followed_by(&match self.operator.roll_out(&config).await {
                    Ok(()) => format!("the file before it, {}, has been put back", config.hash()),
                    Err(error) => format!("do not restart that server yet, since putting the file before it back failed: {error}"),
                }));
            }
            Step::Wait(waited) => match self.operator.waiting(self.plan.config(), seen, waited) {
                Ok(()) => {
                    let slept = self.time.sleep(POLL_INTERVAL, &self.scan.cancel).await;
                    slept.map_err(|cancelled| self.with_laggards(cancelled, seen))?;
                }
                Err(error) => reconciler.give_up(error)?,
            },
            Step::Drain(left) => {
                self.operator.note("waiting for writes that may still be under way with the old key");
                self.time.sleep(left.min(DRAIN_POLL_INTERVAL), &self.scan.cancel).await?;
            }
            Step::Snapshot => {
                self.operator.snapshot().await?;
                self.plan.stage = Stage::Retire;
                self.save(None).await?;
            }
            Step::Rewrite if !self.has_checked_store => self.check_servers(seen, true).await?,
            Step::Rewrite => {
                let report = if self.operator.has_own_rewrite() {
                    Some(self.have_rewritten().await?)
                } else {
                    self.rewrite().await?
                };
                if let Some(report) = report {
                    self.operator.scanned(report.summary());
                    let setback = reconciler.rewritten(self.plan, &report)?;
                    self.save(setback).await?;
                }
            }
        }
        Ok(())
    }

    /// The plan has moved, for the reason in `setback` if that was backwards.
    async fn save(&mut self, setback: Option<Error>) -> Result<()> {
        if let Some(why) = setback {
            self.operator.note(&format!("going back, since {why}"));
        }
        self.rewrite = None;
        self.archive = self.operator.archive(self.plan).await?;
        self.operator.save(self.plan).await
    }

    /// The way on depends on whether someone has only overwritten the file, or has rotated to other keys.
    async fn advise(&mut self, foreign: Error) -> Error {
        let new_plan = "make a new plan from a file that opens the store";
        foreign.followed_by(&match self.verify(&self.plan.archive().clone()).await {
            Ok(Ok(_)) => format!("its keys open the store, so put one of its files back unless the other has a key in use, or {new_plan}"),
            Ok(Err(error)) => format!("{}; {new_plan}", does_not_open(self.plan, error)),
            Err(error) => format!("the store could not be checked: {error}"),
        })
    }

    /// The store judges the operator's work: `kubectl replace` fails for a conflict that has left nothing stale.
    async fn have_rewritten(&mut self) -> Result<RewriteReport> {
        let ending = self.operator.rewrite().await;
        self.scan.cancel.check()?;
        let report = self.count_stale().await?;
        report.check().or(ending).map(|()| report)
    }

    async fn count_stale(&mut self) -> Result<RewriteReport> {
        let options = RewriteOptions::new().dry_run(true).force(self.options.force);
        self.scan.rewrite(&self.registry(self.plan.archive())?, options).await
    }

    /// Rewrites page after page, until the servers should be asked again: if someone has moved them on,
    /// they may not read what the next page would write. Gives the report once it is over.
    async fn rewrite(&mut self) -> Result<Option<RewriteReport>> {
        let pause =
            if self.rewrite.is_some() { time_between_questions(self.quickest_look) } else { Duration::ZERO };
        let ask_again_at = self.time.now() + pause;
        let mut rewrite = match self.rewrite.take() {
            Some(rewrite) => rewrite,
            None => {
                let (scan, registry) = (self.scan, self.registry(self.plan.config())?);
                // The layout may have been taught a directory since, to mend what stopped the last run.
                let job = scan.arguments(registry.config(), self.options.force)?;
                let checkpoint = self.plan.checkpoint.clone().filter(|checkpoint| checkpoint.0.job == job);
                let options =
                    RewriteOptions { before: Some(self.plan.added().clone()), ..self.options.clone() };
                Rewrite::start(scan, &registry, options.resume(checkpoint)).await?
            }
        };
        while rewrite.step().await? {
            if let Some(checkpoint) =
                rewrite.checkpoint().filter(|&latest| Some(latest) != self.plan.checkpoint.as_ref())
            {
                let store = StoreId::new(&checkpoint.0.store);
                self.plan.binding.check("checkpoint", &store)?;
                self.plan.binding.adopt(&store);
                self.plan.checkpoint = Some(checkpoint.clone());
                self.operator.save(self.plan).await?;
            }
            if rewrite.is_about_to_write() && self.time.now() >= ask_again_at {
                self.rewrite = Some(rewrite);
                return Ok(None);
            }
        }
        Ok(Some(rewrite.report()))
    }

    /// The outer error is a scan that did not finish, and the inner one a scan that proved nothing.
    async fn verify(&mut self, config: &Config) -> Result<Result<Proof>> {
        let report = self.scan.verify(&self.registry(config)?).await?;
        self.operator.scanned(report.summary());
        Ok(report.proof())
    }

    /// As [`verify`](Self::verify), but a check that fails is an outer error too.
    async fn verify_and_check(&mut self, config: &Config, seen: &ClusterState) -> Result<Result<Proof>> {
        let proof = self.verify(config).await?;
        let Ok(Proof { resources: stored, store, .. }) = &proof else { return Ok(proof) };
        let (stage, is_new) = (self.plan.stage(), self.plan.is_new());
        if is_new {
            self.scan.check_no_leftovers(stored, self.plan.target())?;
        }
        if matches!(stage, Stage::Add | Stage::Promote | Stage::Rewrite) {
            if !self.operator.has_own_rewrite() {
                checks::check_writable(self.scan.store, self.plan, stored).await?;
            }
            let (writer, reader) = (self.registry(self.plan.archive())?, self.registry(self.plan.archive())?);
            let trial = checks::check_kms(&writer, &reader, &self.scan.cancel).await;
            trial.map_err(|error| error.context("the new write key failed its trial"))?;
        }
        // A server that has lost a key cannot renew its Lease, and the first two files are what gives the key back.
        self.check_servers(seen, is_new || !matches!(stage, Stage::Add | Stage::Promote)).await?;
        if is_new && self.leases.is_empty() && !store.is_in_memory && !self.scan.allows(Risk::UnnamedServers)
        {
            self.operator.note("the store has no API server's lease, so the servers could not be counted");
        }
        Ok(proof)
    }

    /// Fails if the store has servers that were not `seen`. It may also have to be theirs, and their only one.
    async fn check_servers(&mut self, seen: &ClusterState, must_be_theirs: bool) -> Result<()> {
        let registry = self.registry(self.plan.archive())?;
        self.leases.check(self.scan, &registry, seen, must_be_theirs, self.time).await?;
        if must_be_theirs {
            checks::check_one_store(self.scan, registry.config(), seen).await?;
            self.has_checked_store = true;
        }
        Ok(())
    }

    fn with_laggards(&self, cancelled: Error, seen: &ClusterState) -> Error {
        let wanted = self.plan.config().hash();
        match seen.laggards(|hash| hash == wanted) {
            Some(laggards) => {
                cancelled.followed_by(&format!("not every server has loaded {wanted}: {laggards}"))
            }
            None => cancelled,
        }
    }

    /// No observer is told that `config` is in force, since it is not.
    fn registry(&self, config: &Config) -> Result<Registry> {
        Registry::build(&self.loader.settings, None, config.clone())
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
