//! Deciding a run's next step from what it has just seen. Nothing here does I/O or reads a clock.
//!
//! A plan's four files are in a row: current, added, promoted, target. Servers with neighbouring files read
//! what each other writes, and the two in the middle read everything. So wherever the cluster is found, the
//! safe way on is to bring it to the first file that some part of it has not passed, and then forward.

use std::time::{Duration, Instant};

use super::cluster::{ClusterState, Holder, ServerState};
use super::definition::Plan;
use super::stage::Stage;
use crate::config::Config;
use crate::error::{Error, Result, Verdict};
use crate::rotation::report::{Proof, RewriteReport};
use crate::support::escape::counted;

/// How often a run goes back before it gives up.
const MAX_SETBACKS: u32 = 3;

pub(super) enum Step {
    /// Save the plan, which has moved. If it has moved back, tell the user why.
    Save(Option<Error>),
    /// Verify this config, make the checks that a change needs, and pass the result to `scanned`.
    Scan(Config),
    /// Only verify it.
    ScanAlone(Config),
    /// Roll out the stage's file.
    RollOut,
    /// Roll out this file, and then fail.
    PutBack(Config, Error),
    /// The servers have lagged for this long.
    Wait(Duration),
    /// Writes under the old key may land for this much longer.
    Drain(Duration),
    Rewrite,
    Snapshot,
    /// Find out whether the plan's keys still open the store, and then fail.
    Outdated(Error),
    /// Save the plan, and then fail.
    SaveAndFail(Error),
}

/// All that a run remembers. None of it is saved, since the cluster may change between two runs.
#[derive(Default)]
pub(super) struct Reconciler {
    drain: Duration,
    is_forced: bool,
    /// The latest answer of each server.
    answers: Vec<Option<ServerState>>,
    /// Since when every server has been seen to write with the new key.
    promoted_at: Option<Instant>,
    waiting_since: Option<Instant>,
    delivery: Delivery,
    /// The result of the step just done, if that was a scan.
    scan: Option<Result<Proof>>,
    /// Whether that scan began with every server settled, and after the drain.
    is_scan_final: bool,
    /// Whether this run did the rewrite, so that it was done through this very store.
    has_rewritten: bool,
    setbacks: u32,
    /// Why the run ends as soon as every server reads every key again.
    unsettled: Option<Error>,
}

/// How far this run has come with the stage's file.
#[derive(Default)]
enum Delivery {
    #[default]
    Pending,
    /// `were_up` says which servers were up just before.
    Sent { were_up: Vec<bool>, is_repeated: bool },
    /// The roll-out was given up, and the file may be the cause.
    Failed { were_up: Vec<bool>, error: Error },
    /// A server has refused it, so it has to be taken back.
    Refused(Error),
}

impl Reconciler {
    pub(super) fn new(drain: Duration, is_forced: bool) -> Self {
        Self { drain, is_forced, ..Self::default() }
    }

    pub(super) fn scanned(&mut self, proof: Result<Proof>) {
        self.scan = Some(proof);
    }

    /// Moves `plan` on, or gives the setback: an operator's own rewrite has left values stale.
    pub(super) fn rewritten(&mut self, plan: &mut Plan, report: &RewriteReport) -> Result<Option<Error>> {
        let stale = report.summary().stale;
        if stale > 0 && report.summary().failed == 0 {
            let why =
                Error::incomplete(format_args!("the rewrite has left {} stale", counted(stale, "value")))
                    .with_verdict(Verdict::Stale);
            return self.set_back(plan, Stage::Rewrite, why.clone()).map(|_| Some(why));
        }
        self.has_rewritten = true;
        report.check()?;
        plan.binding.check("rewrite", &report.store)?;
        plan.binding.adopt(&report.store);
        plan.binding.sample = report.sample.clone();
        plan.rewritten_at = report.revision;
        plan.checkpoint = None;
        plan.stage = Stage::Verify;
        Ok(None)
    }

    /// Fails with `error`, unless a file has gone out that may be its cause. Then the next step looks into that.
    pub(super) fn give_up(&mut self, error: Error) -> Result<()> {
        let Delivery::Sent { were_up, .. } = &self.delivery else { return Err(error) };
        self.delivery = Delivery::Failed { were_up: were_up.clone(), error };
        Ok(())
    }

    /// Moves `plan` if `seen` calls for that, and says what to do.
    pub(super) fn next(&mut self, plan: &mut Plan, seen: &ClusterState, now: Instant) -> Result<Step> {
        if let Some(foreign) = find_foreign(plan, seen) {
            return Ok(Step::Outdated(foreign));
        }
        if let Some(refusal) = self.find_refusal(plan, seen) {
            self.delivery = Delivery::Refused(refusal);
        }
        let behind = self.find_behind(plan, seen);
        self.remember(plan, seen, now);

        let scan = self.scan.take();
        match &self.delivery {
            Delivery::Refused(refusal) => return put_back(plan, seen, scan, refusal.clone()),
            Delivery::Failed { error, .. } => return Err(error.clone()),
            Delivery::Pending | Delivery::Sent { .. } => {}
        }
        if let Some((stage, holder, hash)) = behind {
            let why = Error::incomplete(format_args!(
                "{holder} has the plan's {} file, {hash}",
                plan.files.name(hash)
            ));
            return self.set_back(plan, stage, why.with_verdict(Verdict::Outdated));
        }
        let is_unsent = plan.stage().rolls_out() && plan.changes_the_file() && !self.has_sent();
        // An earlier run may have replaced the file that is summed, and died before its roll-out command.
        let is_only_on_disk = seen.find(|signs| signs.is_file_sum).is_some()
            && seen.all_servers(|hash| hash == plan.config().hash());
        if is_settled(plan, seen) && !(is_unsent && is_only_on_disk) {
            self.waiting_since = None;
            return self.advance(plan, scan, now);
        }
        if is_unsent {
            return self.deliver(plan, seen, scan);
        }
        Ok(self.wait(seen, now))
    }

    /// A server has refused the stage's file if it has counted a failure, or has stayed down since it came.
    fn find_refusal(&self, plan: &Plan, seen: &ClusterState) -> Option<Error> {
        let wanted = plan.config().hash();
        seen.servers.iter().enumerate().rev().find_map(|(i, server)| {
            let has_refused = self.earlier(i).is_some_and(|earlier| server.has_refused_since(earlier))
                && server.hash.as_deref() != Some(wanted);
            match &self.delivery {
                Delivery::Sent { .. } | Delivery::Failed { .. } if has_refused => Some(Error::incomplete(
                    format_args!("server {} refused {wanted}, and its log says why", i + 1),
                )),
                Delivery::Failed { were_up, error } if were_up.get(i) == Some(&true) && !server.is_up() => {
                    Some(
                        error.clone().followed_by(&format!(
                            "server {} has been down since it was given {wanted}",
                            i + 1
                        )),
                    )
                }
                _ => None,
            }
        })
    }

    fn has_sent(&self) -> bool {
        !matches!(self.delivery, Delivery::Pending)
    }

    /// The stage to go back to for a file that was put back, or that came too early.
    fn find_behind<'s>(&self, plan: &Plan, seen: &'s ClusterState) -> Option<(Stage, Holder, &'s str)> {
        let (stage, files, wanted) = (plan.stage(), &plan.files, plan.config().hash());
        let was_given = |holder| match holder {
            Holder::LiveFile => self.has_sent(),
            Holder::Server(number) => {
                self.has_sent()
                    && self.earlier(number - 1).is_some_and(|earlier| earlier.hash.as_deref() == Some(wanted))
            }
        };
        let find = |to, is_behind: &dyn Fn(Holder, &str) -> bool| {
            let (holder, hash) = seen.holders().find(|&(holder, hash)| is_behind(holder, hash))?;
            Some((to, holder, hash))
        };
        let lacks_new_key = || find(Stage::Add, &|_, hash| !files.reads_new_key(hash));
        let writes_old_key = || find(Stage::Promote, &|_, hash| !files.writes_new_key(hash));
        let lost_the_file = || find(stage, &|holder, hash| hash != wanted && was_given(holder));
        match stage {
            Stage::Add => find(stage, &|holder, hash| !files.reads_new_key(hash) && was_given(holder)),
            Stage::Promote => lacks_new_key().or_else(lost_the_file),
            Stage::Remove => lacks_new_key().or_else(writes_old_key).or_else(lost_the_file),
            _ => lacks_new_key().or_else(|| find(Stage::Promote, &|_, hash| hash != wanted)),
        }
    }

    fn earlier(&self, server: usize) -> Option<&ServerState> {
        self.answers.get(server)?.as_ref()
    }

    fn remember(&mut self, plan: &Plan, seen: &ClusterState, now: Instant) {
        // A file that came and went between two looks may have written with any key.
        let has_had_another = |(i, server): (usize, &ServerState)| {
            self.earlier(i).is_some_and(|earlier| server.has_had_another_since(earlier))
        };
        if seen.servers.iter().enumerate().any(has_had_another) {
            self.scan = None;
            self.promoted_at = None;
        }
        self.answers.resize(seen.servers.len(), None);
        for (answer, server) in
            self.answers.iter_mut().zip(&seen.servers).filter(|(_, server)| server.hash.is_some())
        {
            *answer = Some(server.clone());
        }
        // So may a server that does not answer.
        let is_promoted = seen.all_servers(|hash| plan.files.writes_new_key(hash));
        self.promoted_at = is_promoted.then(|| self.promoted_at.unwrap_or(now));
    }

    /// Goes back to `stage`. The run gives up after three setbacks. It first gives every server every key.
    fn set_back(&mut self, plan: &mut Plan, stage: Stage, why: Error) -> Result<Step> {
        if let Some(unsettled) = self.unsettled.take() {
            return Err(unsettled);
        }
        self.setbacks += 1;
        if self.setbacks > MAX_SETBACKS {
            let context = format!("the cluster does not settle, after going back {MAX_SETBACKS} times");
            self.unsettled = Some(why.clone().context(context));
        }
        if stage != Stage::Remove {
            plan.go_back(stage);
        } else if self.unsettled.is_some() {
            plan.go_back(Stage::Promote);
        }
        self.delivery = Delivery::Pending;
        self.waiting_since = None;
        Ok(Step::Save(Some(why)))
    }

    /// The proof does not bear the rewrite out. The plan's own store may have been restored, or be so busy that
    /// none of the sampled values is left. Any other may be a copy, and a person should hear of that first.
    fn start_over(&mut self, plan: &mut Plan, proof: &Proof, why: Error) -> Result<Step> {
        let stage = match plan.stage() {
            Stage::Add | Stage::Promote => return Err(why),
            Stage::Remove => Stage::Promote,
            _ => Stage::Rewrite,
        };
        if proof.store.is_one_of(&plan.binding.names) == Some(true) {
            return self.set_back(plan, stage, why);
        }
        plan.go_back(stage);
        Ok(Step::SaveAndFail(why))
    }

    /// Rolls the stage's file out, right after a scan has shown that it opens the store.
    fn deliver(&mut self, plan: &mut Plan, seen: &ClusterState, scan: Option<Result<Proof>>) -> Result<Step> {
        let proof = match scan {
            None => {
                self.is_scan_final = false;
                return Ok(Step::Scan(plan.config().clone()));
            }
            Some(Err(why)) if plan.stage() == Stage::Remove => {
                return self.set_back(plan, Stage::Promote, why);
            }
            // If every server has one of the plan's first files, a new plan would fail as well.
            Some(Err(error)) if plan.stage() == Stage::Add && seen.all_servers(|_| true) => {
                return Err(does_not_open(plan, error));
            }
            Some(Err(error)) => {
                return Err(does_not_open(plan, error)
                    .context("the plan is outdated, or the store has changed under it"));
            }
            Some(Ok(proof)) => proof,
        };
        plan.binding.adopt(&proof.store);
        if let Err(error) = plan.check_proof(&proof, plan.config(), self.has_rewritten) {
            return self.start_over(plan, &proof, error);
        }
        let were_up = seen.servers.iter().map(ServerState::is_up).collect();
        self.delivery = Delivery::Sent { were_up, is_repeated: false };
        self.waiting_since = None;
        Ok(Step::RollOut)
    }

    /// A copy that was put back before its server had loaded ours looks just like a slow server.
    fn wait(&mut self, seen: &ClusterState, now: Instant) -> Step {
        let waited = now.saturating_duration_since(*self.waiting_since.get_or_insert(now));
        match &mut self.delivery {
            Delivery::Sent { is_repeated: is_repeated @ false, .. }
                if seen.are_all_up() && seen.resend_after.is_some_and(|after| waited > after) =>
            {
                *is_repeated = true;
                Step::RollOut
            }
            _ => Step::Wait(waited),
        }
    }

    /// Every server is where the stage wants it.
    fn advance(&mut self, plan: &mut Plan, scan: Option<Result<Proof>>, now: Instant) -> Result<Step> {
        plan.stage = match plan.stage() {
            Stage::Add if !plan.changes_the_file() && !self.is_forced => {
                let Some(proof) = scan.transpose()? else {
                    return Ok(Step::Scan(plan.target().clone()));
                };
                plan.check_proof(&proof, plan.target(), false)?;
                if proof.stale() == 0 { Stage::Done } else { Stage::Rewrite }
            }
            // The servers need no file, and the checks that go with one have not been made.
            Stage::Add if plan.is_new() && !self.has_sent() => {
                let Some(proof) = scan else { return Ok(Step::Scan(plan.config().clone())) };
                proof.map(|_| Stage::Promote).map_err(|error| does_not_open(plan, error))?
            }
            Stage::Add => Stage::Promote,
            Stage::Promote => Stage::Rewrite,
            Stage::Rewrite => {
                // What a forced rewrite misses does not look stale, so no later scan would catch it.
                let step = self.drain(now).filter(|_| self.is_forced).unwrap_or(Step::Rewrite);
                return self.unsettled.take().map_or(Ok(step), Err);
            }
            Stage::Snapshot => return Ok(Step::Snapshot),
            _ => return self.prove(plan, scan, now),
        };
        self.delivery = Delivery::Pending;
        Ok(Step::Save(None))
    }

    /// The wait for writes under the old key, unless it is over.
    fn drain(&self, now: Instant) -> Option<Step> {
        let drained = now.saturating_duration_since(self.promoted_at.unwrap_or(now));
        (drained < self.drain).then(|| Step::Drain(self.drain - drained))
    }

    /// Moves on with a proof for the target, from a scan that began after the drain.
    fn prove(&mut self, plan: &mut Plan, scan: Option<Result<Proof>>, now: Instant) -> Result<Step> {
        let Some(proof) = scan.filter(|_| self.is_scan_final) else {
            let drain = self.drain(now);
            self.is_scan_final = drain.is_none();
            return Ok(drain.unwrap_or_else(|| Step::Scan(plan.target().clone())));
        };
        let proof = match proof.and_then(|proof| proof.check_nothing_stale().map(|()| proof)) {
            Ok(proof) => proof,
            Err(why) => {
                let stage = if plan.stage() == Stage::Remove { Stage::Promote } else { Stage::Rewrite };
                return self.set_back(plan, stage, why.context("a value needs an old key"));
            }
        };
        if let Err(error) = plan.check_final_proof(&proof, self.has_rewritten) {
            return self.start_over(plan, &proof, error);
        }
        plan.stage = match plan.stage() {
            Stage::Verify => Stage::Snapshot,
            Stage::Retire => Stage::Remove,
            _ => Stage::Done,
        };
        // It serves for the last roll-out too, but not for the look after that.
        self.scan = (plan.stage() == Stage::Remove).then_some(Ok(proof));
        self.is_scan_final = false;
        Ok(Step::Save(None))
    }
}

/// The first server, or else the live file, whose config is none of the plan's files.
pub(super) fn foreign_holder<'a>(plan: &Plan, seen: &'a ClusterState) -> Option<(Holder, &'a str)> {
    seen.holders().find(|(_, hash)| !plan.has_file(hash))
}

pub(super) fn find_foreign(plan: &Plan, seen: &ClusterState) -> Option<Error> {
    let (holder, hash) = foreign_holder(plan, seen)?;
    let why = format!("the plan is outdated: {holder} has {hash}, which is none of its files");
    Some(Error::incomplete(why).with_verdict(Verdict::Outdated))
}

/// Whether the servers are up, and they and the live file have what the stage wants of them.
fn is_settled(plan: &Plan, seen: &ClusterState) -> bool {
    let fits = |hash| match plan.stage() {
        Stage::Add => plan.files.reads_new_key(hash),
        _ => hash == plan.config().hash(),
    };
    seen.are_all_up() && seen.holders().all(|(_, hash)| fits(hash))
}

/// A server cannot start on a file that it has refused, so the one before comes back if that is safe.
fn put_back(plan: &Plan, seen: &ClusterState, scan: Option<Result<Proof>>, refusal: Error) -> Result<Step> {
    let stays = |why: &str| {
        let warning =
            format!("the refused file is still live, since {why}; do not restart that server on it");
        Err(refusal.clone().followed_by(&warning))
    };
    let Some(earlier) = plan.files.before(plan.stage()) else {
        return stays("this plan does not hold the one before");
    };
    if seen.holders().any(|(_, hash)| hash != earlier.hash() && hash != plan.config().hash()) {
        return stays("some server could not run beside the one before");
    }
    // Only the first file lacks a key.
    match scan {
        None if plan.stage() == Stage::Add => Ok(Step::ScanAlone(earlier.clone())),
        Some(Err(_)) => stays("no scan has shown that the one before opens the store"),
        _ => Ok(Step::PutBack(earlier.clone(), refusal)),
    }
}

/// `error` is that of a scan under one of the two files with every key.
pub(super) fn does_not_open(plan: &Plan, error: Error) -> Error {
    let which = if plan.stage() == Stage::Add { "current" } else { "promoted" };
    error.context(format_args!("the plan's {which} config does not open the store"))
}

#[cfg(test)]
mod tests;
