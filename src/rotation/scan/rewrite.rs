//! Rewriting every stale value, a page at a time.

use super::checkpoint::{Checkpoint, Job, Position};
use super::codec::FORMAT;
use super::force::Force;
use super::judge::Judge;
use super::key_ids::KeyIds;
use super::open::is_encrypted;
use super::pace::Pace;
use super::pager::Pager;
use super::replace::Replacer;
use super::report::{RewriteOptions, RewriteReport};
use super::sample::Sampler;
use super::scope::Scope;
use super::settings::Settings;
use super::summary::{Outcome, Summary, incomplete};
use super::survey::Survey;
use super::verdict;
use super::visitor::Visitor;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::store::{Record, Store, StoreId};

pub(crate) struct Rewrite<'s, S> {
    settings: &'s Settings<'s, S>,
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
    settings: &Settings<'_, S>,
    registry: &Registry,
    options: &RewriteOptions,
) -> Result<Job> {
    let Scope { resources, namespaces, clusters } = settings.scope.clone();
    Ok(Job {
        config_hash: registry.config().hash().into(),
        forced: options.force,
        layout: settings.layout.id(),
        prefixes: settings.prefixes()?,
        resources,
        namespaces,
        clusters,
    })
}

impl<'s, S: Store> Rewrite<'s, S> {
    pub(in crate::rotation) async fn new(
        settings: &'s Settings<'s, S>,
        registry: &Registry,
        options: RewriteOptions,
    ) -> Result<Self> {
        let job = job(settings, registry, &options)?;
        let RewriteOptions { dry_run, rate, resume, .. } = options;
        if resume.as_ref().is_some_and(|checkpoint| checkpoint.0.job != job) {
            return Err(Error::invalid_input(
                "the checkpoint is from a rewrite with another config, layout, scope or mode",
            ));
        }
        let store = settings.store.identify().await?;
        let judge = Judge::new(settings, registry);
        let checker = Registry::build(
            &registry.settings().clone().unobserved_reader(),
            None,
            registry.config().clone(),
        )?;
        Ok(Self {
            settings,
            pager: settings.pager(job.prefixes.clone()).paced(rate).paced(settings.rate),
            visitor: Visitor::new(settings, &judge.registry),
            replacer: Replacer { judge, checker, pace: rate.map(Pace::new), dry_run },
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
        let (registry, cancel) = (self.replacer.judge.registry.clone(), &self.settings.cancel);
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
            self.settings.report_progress(&self.pager, self.checkpoint.as_ref());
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
        self.replacer.judge.prepare(&records).await?;
        self.survey.note_page(&*self.settings.layout, &records);
        self.revision = self.pager.latest_revision();
        if let Some(force) = &mut self.force {
            force.note_page(&records, self.pager.first_revision());
        }
        let Self { settings, visitor, replacer, force, resumed_after, summary, sampler, revision, .. } = self;
        let (replacer, forced_up_to) = (&*replacer, force.as_ref().map(Force::up_to));
        let was_passed =
            |record: &Record| resumed_after.as_ref().is_some_and(|after| record.key[..] <= after[..]);
        let is_forced = |record: &Record| {
            // To write an unencrypted value a second time would change nothing.
            let could_change = is_encrypted(&record.value) || !was_passed(record);
            could_change && forced_up_to.is_some_and(|up_to| record.mod_revision <= up_to)
        };
        let prepared = replacer.prepare(&records, is_forced).await;
        let visit = |record: Record| {
            let (is_forced, prepared) = (is_forced(&record), prepared.get(&record.key).cloned());
            replacer.replace(record, is_forced, prepared)
        };
        let count = |record: &Record, outcome: Outcome| {
            settings.report_problem(record, &outcome);
            sampler.note(record, &outcome);
            if let Outcome::Rewritten(value) = &outcome {
                *revision = revision.saturating_add(1);
                if let Some(force) = force {
                    force.note_written(value);
                }
            }
            if was_passed(record) {
                summary.add_again(&record.key, outcome)
            } else {
                summary.add(&record.key, outcome)
            }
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
        if self.stopped.is_none() && self.settings.scope.is_whole() {
            self.survey.advise(self.replacer.judge.registry.config(), &mut self.summary);
        }
        let verdict = match (self.stopped, self.summary.check(), self.summary.stale) {
            (Some(error), _, _) | (None, Err(error), _) => Err(error),
            (None, Ok(()), 0) => Ok(()),
            (None, Ok(()), stale) => {
                Err(incomplete(format_args!("this was a dry run, and {stale} values are left to rewrite"))
                    .with_verdict(verdict::STALE))
            }
        };
        RewriteReport {
            summary: self.summary,
            checkpoint: self.checkpoint,
            verdict,
            config_hash: self.job.config_hash,
            is_whole: self.settings.scope.is_whole(),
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
        self.settings.cancel.check()?;
        self.page = Some(records);
        self.try_step().await?;
        Ok(&self.summary)
    }

    /// Fails unless the rewrite is complete.
    pub(crate) async fn end(self) -> Result<Summary> {
        if let Some(key_ids) = &self.key_ids {
            key_ids.confirm(&self.replacer.judge.registry, &self.settings.cancel).await?;
        }
        let report = self.finish();
        report.check().map(|()| report.summary)
    }
}
