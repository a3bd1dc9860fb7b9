//! Rewriting every stale value: a page is read, each value is judged and sealed again, and then swapped in.

use std::collections::HashMap;

use bytes::Bytes;

use super::jobs::Scan;
use super::judge::{Judge, Judgement, unreadable};
use super::options::RewriteOptions;
use super::pace::Pace;
use super::page::Pager;
use super::patience::{KeyIds, wait};
use super::visitor::Visitor;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result, Verdict};
use crate::format::header::is_encrypted;
use crate::rotation::report::checkpoint::{Force, Job, Position};
use crate::rotation::report::codec::FORMAT;
use crate::rotation::report::sample::Sampler;
use crate::rotation::report::summary::Outcome;
use crate::rotation::report::survey::Survey;
use crate::rotation::report::{Checkpoint, RewriteReport, Summary};
use crate::rotation::store::{Record, Scope, Store, StoreId, Swap};
use crate::value::{Context, Plaintext};

/// kine can report a conflict when nothing has changed, so attempts are bounded.
const MAX_ATTEMPTS: u32 = 8;

impl<S: Store> Scan<'_, S> {
    /// Rewrites each stale value under `registry`, which **every API server must have loaded**.
    ///
    /// Each value is one compare-and-swap that keeps its lease. It is written only if its plaintext
    /// is authenticated or looks like an object, and the new value opens to the same bytes. A compression
    /// frame is checked, and kept byte for byte. After a
    /// conflict, the value that won is judged afresh. A value that fails is listed and left alone,
    /// and so is an unencrypted value that may belong to another server.
    ///
    /// # Errors
    ///
    /// The error of the store or of a KMS, after which the last [`Progress`](super::Progress) has the checkpoint; or
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for another job's checkpoint.
    pub async fn rewrite(&self, registry: &Registry, options: RewriteOptions) -> Result<RewriteReport> {
        let mut rewrite = Rewrite::new(self, registry, options).await?;
        while rewrite.step().await? {}
        Ok(rewrite.finish())
    }
}

pub(crate) struct Rewrite<'s, S> {
    scan: &'s Scan<'s, S>,
    job: Job,
    store: StoreId,
    pager: Pager<'s, S>,
    /// Read, and not yet written.
    page: Option<Vec<Record>>,
    visitor: Visitor<'s>,
    replacer: Replacer<'s, S>,
    /// `None` until the KMS providers have been asked.
    key_ids: Option<KeyIds>,
    force: Option<Force>,
    /// The last key that an earlier run had done.
    resumed_after: Option<Vec<u8>>,
    checkpoint: Option<Checkpoint>,
    summary: Summary,
    sampler: Sampler,
    survey: Survey,
    /// The store has at least this revision.
    revision: i64,
    stopped: Option<Error>,
}

/// What a rewrite with these arguments is asked to do.
pub(in crate::rotation) fn job<S: Store>(
    scan: &Scan<'_, S>,
    registry: &Registry,
    options: &RewriteOptions,
) -> Result<Job> {
    let Scope { resources, namespaces, clusters } = scan.scope.clone();
    Ok(Job {
        config_hash: registry.config().hash().into(),
        forced: options.force,
        layout: scan.layout.id(),
        prefixes: scan.prefixes()?,
        resources,
        namespaces,
        clusters,
    })
}

impl<'s, S: Store> Rewrite<'s, S> {
    pub(crate) async fn new(
        scan: &'s Scan<'s, S>,
        registry: &Registry,
        options: RewriteOptions,
    ) -> Result<Self> {
        let job = job(scan, registry, &options)?;
        let RewriteOptions { dry_run, rate, resume, .. } = options;
        if resume.as_ref().is_some_and(|checkpoint| checkpoint.0.job != job) {
            return Err(Error::invalid_input(
                "the checkpoint is from a rewrite with another config, layout, scope or mode",
            ));
        }
        let store = scan.store.identify().await?;
        let judge = Judge::new(scan, registry);
        let checker = Registry::build(
            &registry.settings().clone().unobserved_reader(),
            None,
            registry.config().clone(),
        )?;
        Ok(Self {
            scan,
            pager: scan.pager(job.prefixes.clone()).paced(rate).paced(scan.rate),
            visitor: Visitor::new(scan, &judge.registry),
            replacer: Replacer { scan, judge, checker, pace: rate.map(Pace::new), dry_run },
            checkpoint: resume.filter(|checkpoint| store.is_one_of(&checkpoint.0.store) != Some(false)),
            job,
            store,
            page: None,
            key_ids: None,
            force: None,
            resumed_after: None,
            summary: Summary::default(),
            sampler: Sampler::default(),
            survey: Survey::default(),
            revision: 0,
            stopped: None,
        })
    }

    pub(in crate::rotation) fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    pub(in crate::rotation) fn is_about_to_write(&self) -> bool {
        self.page.is_some()
    }

    /// Reads a page, or writes the one that it has read. False once there is no more to do, or no point in going on.
    ///
    /// A cancellation, a changed key ID or a full store ends the run with a report, and any other
    /// error without one.
    pub(in crate::rotation) async fn step(&mut self) -> Result<bool> {
        match self.try_step().await {
            Err(error) if error.kind() == ErrorKind::Incomplete => {
                self.stopped = Some(error);
                Ok(false)
            }
            result => result,
        }
    }

    async fn try_step(&mut self) -> Result<bool> {
        let (registry, cancel) = (self.replacer.judge.registry.clone(), &self.scan.cancel);
        let key_ids = match self.key_ids.take() {
            Some(key_ids) => key_ids,
            None => self.begin(KeyIds::poll(&registry, cancel).await?),
        };
        if let Some(records) = self.page.take() {
            let last_key = records.last().map(|record| record.key.clone());
            self.rewrite_page(records).await?;
            key_ids.recheck(&registry, cancel).await?;
            if let Some(last_key) = last_key {
                self.move_checkpoint(&last_key, &key_ids);
            }
            self.scan.report_progress(&self.pager, self.checkpoint.as_ref());
        } else {
            self.page = self.pager.next_page().await?;
            if self.page.is_none() {
                return key_ids.confirm(&registry, cancel).await.map(|()| false);
            }
        }
        self.key_ids = Some(key_ids);
        Ok(true)
    }

    /// Takes the checkpoint up, unless a key ID has changed since it was made.
    fn begin(&mut self, key_ids: KeyIds) -> KeyIds {
        self.checkpoint.take_if(|checkpoint| checkpoint.0.kms_key_ids != key_ids.0);
        let position = self.checkpoint.as_ref().map(|checkpoint| &checkpoint.0);
        self.resumed_after = position.map(|position| position.after.clone());
        self.force =
            self.job.forced.then(|| Force::new(position.and_then(|position| position.forced.clone())));
        key_ids
    }

    async fn rewrite_page(&mut self, records: Vec<Record>) -> Result<()> {
        self.replacer.judge.load_definitions(&records).await?;
        self.survey.note_page(&*self.scan.layout, &records);
        self.revision = self.pager.latest_revision();
        if let Some(force) = &mut self.force {
            force.note_page(&records, self.pager.first_revision());
        }
        let Self { scan, visitor, replacer, force, resumed_after, summary, sampler, revision, .. } = self;
        let (replacer, forced_up_to) = (&*replacer, force.as_ref().map(Force::up_to));
        let was_passed =
            |record: &Record| resumed_after.as_ref().is_some_and(|after| record.key[..] <= after[..]);
        let is_forced = |record: &Record| {
            // To write an unencrypted value a second time would change nothing.
            let could_change = is_encrypted(&record.value) || !was_passed(record);
            could_change && forced_up_to.is_some_and(|up_to| record.mod_revision <= up_to)
        };
        let prepared = replacer.decide_page(&records, is_forced).await;
        let visit = |record: Record| {
            let (is_forced, prepared) = (is_forced(&record), prepared.get(&record.key).cloned());
            replacer.replace(record, is_forced, prepared)
        };
        let count = |record: &Record, outcome: Outcome| {
            scan.report_problem(record, &outcome);
            sampler.note(record, &outcome);
            if let Outcome::Rewritten(value) = &outcome {
                *revision = revision.saturating_add(1);
                if let Some(force) = force {
                    force.note_written(value);
                }
            }
            if was_passed(record) { summary.add_again(record, outcome) } else { summary.add(record, outcome) }
        };
        visitor.visit_page(records, visit, count).await
    }

    /// A checkpoint never passes a value that is left to do, and never goes back.
    fn move_checkpoint(&mut self, last_key: &[u8], key_ids: &KeyIds) {
        let Summary { failed, stale, objects, .. } = self.summary;
        if failed > 0 || stale > 0 || objects == 0 {
            return;
        }
        self.checkpoint = Some(Checkpoint(Position {
            format: FORMAT,
            job: self.job.clone(),
            kms_key_ids: key_ids.0.clone(),
            after: last_key.max(self.resumed_after.as_deref().unwrap_or_default()).to_vec(),
            objects,
            store: self.store.names.clone(),
            forced: self.force.as_ref().and_then(Force::state),
        }));
    }

    /// Call it once [`step`](Self::step) has given false.
    pub(in crate::rotation) fn finish(mut self) -> RewriteReport {
        self.summary.warnings.extend(self.replacer.judge.warning());
        if self.stopped.is_none() && self.scan.scope.is_whole() {
            self.survey.advise(self.replacer.judge.registry.config(), &mut self.summary);
        }
        let verdict = match (self.stopped, self.summary.check(), self.summary.stale) {
            (Some(error), _, _) | (None, Err(error), _) => Err(error),
            (None, Ok(()), 0) => Ok(()),
            (None, Ok(()), stale) => Err(Error::incomplete(format_args!(
                "this was a dry run, and {stale} values are left to rewrite"
            ))
            .with_verdict(Verdict::Stale)),
        };
        RewriteReport {
            summary: self.summary,
            checkpoint: self.checkpoint,
            verdict,
            config_hash: self.job.config_hash,
            is_whole: self.scan.scope.is_whole(),
            revision: self.pager.latest_revision(),
            store: self.store,
            sample: self.sampler.finish(self.revision),
        }
    }
}

/// In place of [`step`](Self::step), for a caller that reads the records itself.
#[cfg(all(feature = "backup", unix))]
impl<S: Store> Rewrite<'_, S> {
    /// Rewrites `records`, and gives the counts so far.
    pub(crate) async fn page(&mut self, records: Vec<Record>) -> Result<&Summary> {
        self.scan.cancel.check()?;
        self.page = Some(records);
        self.try_step().await?;
        Ok(&self.summary)
    }

    /// Fails unless the rewrite is complete.
    pub(crate) async fn end(self) -> Result<Summary> {
        if let Some(key_ids) = &self.key_ids {
            key_ids.confirm(&self.replacer.judge.registry, &self.scan.cancel).await?;
        }
        let report = self.finish();
        report.check().map(|()| report.summary)
    }
}

struct Replacer<'s, S> {
    scan: &'s Scan<'s, S>,
    judge: Judge<'s, S>,
    /// The same config with caches of its own. Opening a new value with the seed that just sealed it
    /// would not show that the KMS can unwrap that seed.
    checker: Registry,
    pace: Option<Pace>,
    dry_run: bool,
}

/// The value to swap in, which has been sealed and opened again, or else what became of the record.
type Action = Result<Bytes, Outcome>;

impl<S: Store> Replacer<'_, S> {
    /// Decides on a whole page at once, by key, so that its values are sealed as a list.
    ///
    /// With a KMS it decides nothing: those calls are made one by one, as the KMS can take them.
    async fn decide_page(
        &self,
        records: &[Record],
        is_forced: impl Fn(&Record) -> bool,
    ) -> HashMap<Bytes, Action> {
        let (mut actions, mut to_seal) = (HashMap::new(), Vec::new());
        if !self.judge.registry.kms_providers().is_empty() {
            return actions;
        }
        for record in records {
            match self.plaintext_to_write(record, is_forced(record)).await {
                Ok((resource, plain)) => to_seal.push((resource, plain, &record.key)),
                Err(outcome) => _ = actions.insert(record.key.clone(), Err(outcome)),
            }
        }
        for run in to_seal.chunk_by(|a, b| a.0 == b.0) {
            let values: Vec<_> = run.iter().map(|(_, plain, key)| (&plain[..], Context::new(key))).collect();
            let sealed = self.judge.registry.chain(&run[0].0).transform_list_to_storage(values).await;
            for ((resource, plain, key), sealed) in run.iter().zip(sealed) {
                actions.insert(Bytes::clone(key), self.reopen(resource, plain, key, sealed).await);
            }
        }
        actions
    }

    /// Fails only if the store does, or if the job is cancelled.
    async fn replace(
        &self,
        mut record: Record,
        force: bool,
        mut prepared: Option<Action>,
    ) -> Result<Outcome> {
        let (scan, first_revision) = (self.scan, record.mod_revision);
        for _ in 0..MAX_ATTEMPTS {
            let action = match prepared.take() {
                Some(action) => action,
                // Someone else's fresh write does what forcing is for.
                None => self.decide(&record, force && record.mod_revision == first_revision).await,
            };
            let value = match action {
                Ok(value) => value,
                Err(outcome) => return Ok(outcome),
            };
            if let Some(pace) = &self.pace {
                pace.wait_for_turn(&scan.cancel).await?;
            }
            match scan.store.swap(&record, value.clone()).await {
                Ok(Swap::Done) => return Ok(Outcome::Rewritten(value)),
                Ok(Swap::Deleted) => return Ok(Outcome::Deleted),
                Ok(Swap::Conflict(current)) if current.key == record.key => record = current,
                Ok(Swap::Conflict(_)) => {
                    return Err(Error::new(
                        ErrorKind::Rejected,
                        "the store answered a swap with another key",
                    ));
                }
                Err(error) if error.kind() == ErrorKind::InvalidInput => return Ok(failed(&record, error)),
                Err(error) => return Err(error),
            }
        }
        Ok(failed(&record, Error::incomplete(format_args!("it met a conflict {MAX_ATTEMPTS} times"))))
    }

    /// Decides on one record: with a KMS, or after a conflict.
    async fn decide(&self, record: &Record, is_forced: bool) -> Action {
        let (resource, plain) = self.plaintext_to_write(record, is_forced).await?;
        let sealing =
            self.judge.registry.chain(&resource).transform_to_storage(&plain, &Context::new(&record.key));
        self.reopen(&resource, &plain, &record.key, wait(sealing, &self.scan.cancel).await).await
    }

    /// The resource and the plaintext of a record that is to be written, or else what became of it.
    async fn plaintext_to_write(
        &self,
        record: &Record,
        is_forced: bool,
    ) -> Result<(String, Plaintext), Outcome> {
        match self.judge.judge(record).await {
            Judgement::Object { opened, .. } if !opened.stale && !is_forced => Err(Outcome::Current),
            Judgement::Object { .. } if self.dry_run => Err(Outcome::Stale),
            Judgement::Object { resource, opened } => Ok((resource, opened.data)),
            Judgement::Other(Outcome::Unmapped { stale: true }) => Err(failed(
                record,
                Error::incomplete("it is stale, and the layout does not know its resource"),
            )),
            Judgement::Other(outcome) => Err(outcome),
        }
    }

    /// A new value is written only if it opens to the same bytes.
    async fn reopen(&self, resource: &str, plain: &[u8], key: &[u8], sealed: Result<Vec<u8>>) -> Action {
        let value = sealed.map_err(Outcome::NotSealed)?;
        let opening = self.checker.chain(resource).transform_from_storage(&value, &Context::new(key));
        let error = match wait(opening, &self.scan.cancel).await {
            Ok(reopened) if *reopened.data == *plain => return Ok(value.into()),
            Ok(_) => unreadable(key, ErrorKind::Undecryptable, "it would open to other data"),
            Err(error) => error,
        };
        Err(Outcome::NotSealed(error.context("the new value was not written")))
    }
}

fn failed(record: &Record, error: Error) -> Outcome {
    Outcome::Failed(error.about_key("cannot rewrite", &record.key, ""))
}
