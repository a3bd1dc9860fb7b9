//! Rewriting every stale value.

use std::num::NonZeroU32;

use bytes::Bytes;

use super::checkpoint::{Checkpoint, FORMAT, Job, Position};
use super::judge::{Judge, KeyIds};
use super::pace::Pace;
use super::replace::Replacer;
use super::scope::Scope;
use super::settings::Scan;
use super::summary::{Summary, incomplete};
use super::walk::Walk;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::store::Store;

/// Settings for [`Scan::rewrite`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RewriteOptions {
    pub(in crate::rotation) dry_run: bool,
    force: bool,
    rate: Option<NonZeroU32>,
    resume: Option<Checkpoint>,
}

impl RewriteOptions {
    /// Rewrites every stale value, from the first key on, as fast as it can.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes nothing, and counts what it would write as [`Summary::stale`].
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Rewrites values that are not stale too. KMS v1 needs it: a new key there changes no prefix.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Writes at most this many values a second. 0 lifts the limit.
    pub fn rate_limit(self, per_second: u32) -> Self {
        Self { rate: NonZeroU32::new(per_second), ..self }
    }

    /// Starts after `checkpoint`, or from the first key if a KMS key ID has changed since.
    pub fn resume(self, checkpoint: impl Into<Option<Checkpoint>>) -> Self {
        Self { resume: checkpoint.into(), ..self }
    }
}

/// The result of [`Scan::rewrite`]. It is no proof: only a fresh [`Scan::verify`] gives one.
#[derive(Clone, Debug)]
#[must_use = "a rewrite may have left values behind; call `check`"]
pub struct RewriteReport {
    summary: Summary,
    checkpoint: Option<Checkpoint>,
    verdict: Result<()>,
    pub(in crate::rotation) config_hash: String,
    pub(in crate::rotation) is_whole: bool,
    /// Of the last page.
    pub(in crate::rotation) revision: i64,
}

impl RewriteReport {
    /// What this run did. A resumed run does not count what came before its checkpoint.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Where to resume, if the run got anywhere.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// Whether the job is complete.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](ErrorKind::Incomplete) if it was cancelled, a value failed, no object was
    /// seen, a KMS key ID changed, or a dry run found work to do.
    pub fn check(&self) -> Result<()> {
        self.verdict.clone()
    }
}

impl<S: Store> Scan<'_, S> {
    /// Rewrites each stale value under `registry`, which **every API server must have loaded**.
    ///
    /// Each value is one compare-and-swap that keeps its lease. It is written only if its plaintext
    /// is authenticated or looks like an object, and the new value opens to the same bytes. After a
    /// conflict, the value that won is judged afresh. A value that fails is listed and left alone.
    ///
    /// # Errors
    ///
    /// The error of the store or of a KMS, after which the last [`Progress`](super::Progress) has
    /// the checkpoint; or [`InvalidInput`](ErrorKind::InvalidInput) for another job's checkpoint.
    pub async fn rewrite(&self, registry: &Registry, options: RewriteOptions) -> Result<RewriteReport> {
        let mut run = Run::start(self, registry, options).await?;
        while run.step().await? {}
        run.finish().await
    }
}

/// A rewrite, a page at a time.
pub(in crate::rotation) struct Run<'s, 'a, S> {
    walk: Walk<'s, 'a, S>,
    replacer: Replacer<'s, S>,
    job: Job,
    key_ids: KeyIds,
    pub(in crate::rotation) checkpoint: Option<Checkpoint>,
    stopped: Option<Error>,
}

impl<'s, 'a, S: Store> Run<'s, 'a, S> {
    pub(in crate::rotation) async fn start(
        scan: &'s Scan<'a, S>,
        registry: &'s Registry,
        options: RewriteOptions,
    ) -> Result<Self> {
        let RewriteOptions { dry_run, force, rate, resume } = options;
        let Scope { resources, namespaces, clusters } = scan.scope.clone();
        let (config_hash, prefixes) = (registry.config().hash().into(), scan.scope.prefixes(&*scan.layout)?);
        let job = Job {
            config_hash,
            forced: force,
            layout: scan.layout.id(),
            prefixes,
            resources,
            namespaces,
            clusters,
        };
        if resume.as_ref().is_some_and(|checkpoint| checkpoint.0.job != job) {
            return Err(Error::invalid_input(
                "the checkpoint is from a rewrite with another config, layout, scope or mode",
            ));
        }
        let key_ids = KeyIds::poll(registry).await?;
        let checkpoint = resume.filter(|checkpoint| checkpoint.0.kms_key_ids == key_ids.0);
        let mut walk =
            Walk::new(scan, checkpoint.as_ref().map(|checkpoint| Bytes::from(checkpoint.0.after.clone())))?;
        walk.summary.objects = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.0.objects);

        let replacer = Replacer {
            store: scan.store,
            judge: Judge { registry, layout: &*scan.layout, scope: &scan.scope },
            checker: Registry::build(
                &registry.settings().clone().unobserved_reader(),
                None,
                registry.config().clone(),
            )?,
            pace: rate.map(Pace::new),
            cancel: &scan.cancel,
            dry_run,
            force,
        };
        Ok(Self { walk, replacer, job, key_ids, checkpoint, stopped: None })
    }

    /// False once there is no more to do, or no point in going on.
    pub(in crate::rotation) async fn step(&mut self) -> Result<bool> {
        let result = self.rewrite_page().await;
        Ok(self.unless_stopped(result)?.unwrap_or(false))
    }

    async fn rewrite_page(&mut self) -> Result<bool> {
        let Some(records) = self.walk.next_page().await? else {
            return Ok(false);
        };
        self.walk
            .visit(records, self.replacer.judge.registry, |record| self.replacer.replace(record))
            .await?;
        self.key_ids.recheck(self.replacer.judge.registry).await?;
        let Summary { failed, stale, objects, .. } = self.walk.summary;
        if let Some(after) = self.walk.after.as_ref().filter(|_| failed == 0 && stale == 0 && objects > 0) {
            let (job, kms_key_ids) = (self.job.clone(), self.key_ids.0.clone());
            self.checkpoint = Some(Checkpoint(Position {
                format: FORMAT,
                job,
                kms_key_ids,
                after: after.to_vec(),
                objects,
            }));
        }
        self.walk.report(self.checkpoint.as_ref());
        Ok(true)
    }

    pub(in crate::rotation) async fn finish(mut self) -> Result<RewriteReport> {
        if self.stopped.is_none() {
            let result = self.key_ids.confirm(self.replacer.judge.registry).await;
            self.unless_stopped(result)?;
        }
        let summary = self.walk.summary;
        let verdict = self.stopped.map_or_else(|| summary.check(), Err).and_then(|()| match summary.stale {
            0 => Ok(()),
            stale => {
                Err(incomplete(format_args!("this was a dry run, and {stale} values are left to rewrite")))
            }
        });
        Ok(RewriteReport {
            summary,
            checkpoint: self.checkpoint,
            verdict,
            config_hash: self.job.config_hash,
            is_whole: self.replacer.judge.scope.is_whole(),
            revision: self.walk.revisions.map_or(0, |(_, latest)| latest),
        })
    }

    /// A cancellation or a changed key ID ends the run with a report, and any other error without.
    fn unless_stopped<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Incomplete => {
                self.stopped = Some(error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}
