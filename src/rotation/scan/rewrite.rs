//! Rewriting every stale value.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::bookmark::Bookmark;
use super::finding::{Finding, OpenedObject};
use super::options::RewriteOptions;
use super::reseal::Resealer;
use super::setup::Scan;
use super::sink::{Sink, Write};
use super::walk::Walk;
use crate::config::{Config, ProviderConfig, Registry};
use crate::error::{Error, ErrorKind, Result, Verdict};
use crate::format::header::is_encrypted;
use crate::kms::Version;
use crate::resource::Resource;
use crate::rotation::report::sample::Sampler;
use crate::rotation::report::summary::Outcome;
use crate::rotation::report::{Checkpoint, RewriteReport};
use crate::rotation::store::{Record, Store, StoreId, Swap};
use crate::support::escape::counted;

/// kine can report a conflict when nothing has changed, so attempts are bounded.
const MAX_ATTEMPTS: u32 = 8;

const KINE_HISTORY: &str = "kine keeps the plaintext in its history until it has compacted that, and then in its database's free space";

impl<S: Store> Scan<'_, S> {
    /// Rewrites each stale value under `registry`, which **every API server must have loaded**.
    ///
    /// Each value is one compare-and-swap that keeps its lease. It is written only if its plaintext
    /// is authenticated or looks like an object, and the new value opens to the same bytes. A compression
    /// frame is checked, and kept byte for byte. After a
    /// conflict, the value that won is judged afresh. A value that fails is listed and left alone,
    /// and so is an unencrypted value that may belong to another server.
    ///
    /// A conflict is judged afresh up to 8 times. Each write has a transaction of its own, because a watcher that
    /// resumed from a shared revision would miss the rest. A value that is encrypted twice fails. An aescbc value for
    /// which an earlier key of the same name gives garbage is rewritten, since an API server would take the garbage. A
    /// resumed rewrite reads the values before its checkpoint again, since the store may have been restored.
    ///
    /// kine keeps each value's predecessor for good. So there, a resource that had plaintext is written twice.
    ///
    /// # Errors
    ///
    /// The error of the store or of a KMS, after which the last [`Progress`](super::Progress) has the checkpoint; or
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for another job's checkpoint. It writes nothing if the layout's
    /// prefixes leave out a resource that the config has a key for.
    pub async fn rewrite(&self, registry: &Registry, options: RewriteOptions) -> Result<RewriteReport> {
        // A write under the old key of a KMS v1 does not look stale, so no later scan would catch it.
        if options.force && !options.dry_run && has_kms_v1(registry) {
            self.cancel.sleep(options.drain_on(&self.store.identify().await?)).await?;
        }
        let mut rewrite = Rewrite::start(self, registry, options).await?;
        while rewrite.step().await? {}
        Ok(rewrite.report())
    }
}

pub(crate) enum Action {
    Leave(Outcome),
    Reseal(OpenedObject),
}

/// The policy of a rewrite, and of a re-encryption.
pub(crate) fn decide(record: &Record, finding: Finding, is_forced: bool) -> Action {
    match finding {
        Finding::Opens(object) if object.opened.stale || is_forced => Action::Reseal(object),
        Finding::Unmapped { stale: true } => Action::Leave(failed(
            record,
            Error::incomplete("it is stale, and the layout does not know its resource"),
        )),
        other => Action::Leave(other.outcome()),
    }
}

/// A rewrite in steps, so that a plan can ask the servers between them.
pub(in crate::rotation) struct Rewrite<'s, S> {
    resealer: Resealer<'s>,
    sink: Sink<'s, S>,
    tally: Tally<'s, S>,
    store: StoreId,
    is_dry_run: bool,
    /// It is forced, and someone else's fresh write may be under the old key of a KMS v1.
    forces_fresh_writes: bool,
    /// What the servers wrote with before, if a plan knows.
    before: Option<Config>,
    /// The resources whose plaintext the store keeps beside their values, until those are written once more.
    to_write_twice: BTreeSet<String>,
    /// Read, and not yet written.
    page: Option<Vec<Record>>,
    stopped: Option<Error>,
}

/// The walk, with all else that has to hear what became of each value.
struct Tally<'s, S> {
    walk: Walk<'s, S>,
    /// For a later run to resume from.
    bookmark: Bookmark,
    /// For a plan to recognise the store by.
    sampler: Sampler,
    /// The store has at least this revision.
    revision: i64,
    /// Every value has been counted once.
    is_second_pass: bool,
}

impl<'s, S: Store> Rewrite<'s, S> {
    pub(in crate::rotation) async fn start(
        scan: &'s Scan<'s, S>,
        registry: &Registry,
        options: RewriteOptions,
    ) -> Result<Self> {
        scan.check_reach(registry.config())?;
        let arguments = scan.arguments(registry.config(), options.force)?;
        if options.resume.as_ref().is_some_and(|checkpoint| checkpoint.0.job != arguments) {
            return Err(Error::invalid_input(
                "the checkpoint is from a rewrite with another config, layout, scope or mode",
            ));
        }
        let (store, mut walk) = (scan.store.identify().await?, Walk::start(scan, registry).await?);
        options.rate.into_iter().chain(scan.rate).for_each(|rate| walk.pager.fit_to(rate));
        let bookmark = Bookmark::new(arguments, &store, walk.key_ids.clone(), options.resume);
        Ok(Self {
            resealer: Resealer::new(&walk)?,
            sink: Sink::new(scan, options.rate),
            tally: Tally { walk, bookmark, sampler: Sampler::default(), revision: 0, is_second_pass: false },
            store,
            is_dry_run: options.dry_run,
            forces_fresh_writes: options.force && has_kms_v1(registry),
            before: options.before,
            to_write_twice: BTreeSet::new(),
            page: None,
            stopped: None,
        })
    }

    pub(in crate::rotation) fn checkpoint(&self) -> Option<&Checkpoint> {
        self.tally.bookmark.checkpoint.as_ref()
    }

    pub(in crate::rotation) fn is_about_to_write(&self) -> bool {
        self.page.is_some()
    }

    /// Reads a page, or writes the one that it has read. False once there is no more to do, or no point in going on.
    ///
    /// A cancellation, a changed key ID or a full store ends the run with a report, and any other
    /// error without one.
    pub(in crate::rotation) async fn step(&mut self) -> Result<bool> {
        let goes_on = match self.page.take() {
            Some(records) => self.write_page(&records).await.map(|()| true),
            None => self.read_page().await,
        };
        match goes_on {
            Err(error) if error.kind() == ErrorKind::Incomplete => {
                self.stopped = Some(error);
                Ok(false)
            }
            goes_on => goes_on,
        }
    }

    async fn read_page(&mut self) -> Result<bool> {
        let Tally { walk, sampler, is_second_pass, .. } = &mut self.tally;
        self.page = walk.pager.next_page().await?;
        if self.page.is_none() && !*is_second_pass && !self.to_write_twice.is_empty() {
            (*is_second_pass, *sampler) = (true, Sampler::default());
            walk.summary.warnings.push(KINE_HISTORY.into());
            walk.pager.start_again(walk.scan.prefixes()?);
            return Ok(true);
        }
        if self.page.is_none() {
            walk.finish().await?;
        }
        Ok(self.page.is_some())
    }

    async fn write_page(&mut self, records: &[Record]) -> Result<()> {
        let (first_revision, latest_revision) = self.tally.walk.pager.revisions();
        self.tally.revision = latest_revision;
        self.tally.bookmark.note_page(records, first_revision);

        let mut conflicts = self.attempt(records, |_| true).await?;
        for _ in 1..MAX_ATTEMPTS {
            if !conflicts.is_empty() {
                conflicts = self.attempt(&conflicts, |record| records.contains(record)).await?;
            }
        }
        for record in &conflicts {
            let why = Error::incomplete(format_args!("it met a conflict {MAX_ATTEMPTS} times"));
            self.tally.count(record, failed(record, why));
        }

        let Tally { walk, bookmark, .. } = &mut self.tally;
        walk.refresh().await?;
        if let Some(last) = records.last() {
            bookmark.move_to(last, &walk.summary);
        }
        walk.pager.report_progress(bookmark.checkpoint.as_ref());
        Ok(())
    }

    /// Finds, decides, reseals, swaps and counts. Gives the records that others wrote first.
    async fn attempt(
        &mut self,
        records: &[Record],
        is_as_first_read: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Record>> {
        let findings = self.tally.walk.find(records).await?;
        if self.store.keeps_old_values && !self.is_dry_run {
            records.iter().zip(&findings).for_each(|(record, finding)| self.note_plaintext(record, finding));
        }
        let (tally, mut objects) = (&mut self.tally, Vec::new());
        for (record, finding) in records.iter().zip(findings) {
            let is_forced = match &finding {
                Finding::Opens(object) if tally.is_second_pass => {
                    self.to_write_twice.contains(&*object.resource)
                }
                _ if is_as_first_read(record) => tally.bookmark.is_forced(record),
                _ => self.forces_fresh_writes,
            };
            match decide(record, finding, is_forced) {
                Action::Leave(outcome) => tally.count(record, outcome),
                Action::Reseal(_) if self.is_dry_run => tally.count(record, Outcome::Stale),
                Action::Reseal(object) => objects.push((record, object)),
            }
        }

        let mut swaps: Vec<(&Record, Bytes)> = Vec::new();
        for (&(record, _), value) in objects.iter().zip(self.resealer.reseal(&objects).await?) {
            match value {
                Ok(value) => swaps.push((record, value)),
                Err(error) => tally.count(record, Outcome::Failed(error)),
            }
        }
        drop(objects);

        let writes = Vec::from_iter(swaps.iter().map(|(record, value)| Write::Swap(record, value.clone())));
        let mut conflicts = Vec::new();
        let done = |index: usize, answer| {
            let (record, value) = &swaps[index];
            match answer {
                Ok(Swap::Done) => tally.count(record, Outcome::Rewritten(value.clone())),
                Ok(Swap::Deleted) => tally.count(record, Outcome::Deleted),
                Ok(Swap::Conflict(current)) => conflicts.push(current),
                Err(refusal) => tally.count(record, failed(record, refusal)),
            }
        };
        self.sink.write(&writes, done).await?;
        Ok(conflicts)
    }

    /// Notes the resource of `record` if it is to be encrypted, and this value or the one before it may be plaintext.
    fn note_plaintext(&mut self, record: &Record, finding: &Finding) {
        let Finding::Opens(OpenedObject { resource: name, .. }) = finding else { return };
        let (config, resource) = (self.tally.walk.registry().config(), Resource::parse(name));
        let reads_plaintext =
            || config.providers(resource.into()).any(|provider| *provider == ProviderConfig::Identity);
        let was_plain = match &self.before {
            Some(before) => !before.encrypts(resource),
            // An earlier run may have been stopped between its two writes.
            None => self.tally.bookmark.was_passed(record) && !self.tally.is_second_pass && reads_plaintext(),
        };
        if config.encrypts(resource) && (was_plain || !is_encrypted(&record.value)) {
            self.to_write_twice.insert(name.to_string());
        }
    }

    /// Call it once [`step`](Self::step) has given false.
    pub(in crate::rotation) fn report(self) -> RewriteReport {
        let Tally { walk: Walk { summary, pager, leftovers, .. }, bookmark, sampler, revision, .. } =
            self.tally;
        let ending = match (self.stopped, summary.check().and(leftovers), summary.stale) {
            (Some(error), _, _) | (None, Err(error), _) => Err(error),
            (None, Ok(()), 0) => Ok(()),
            (None, Ok(()), stale) => {
                let why = format!("this was a dry run, and {} would be rewritten", counted(stale, "value"));
                Err(Error::incomplete(why).with_verdict(Verdict::Stale))
            }
        };
        let (checkpoint, sample) = (bookmark.checkpoint, sampler.finish(revision));
        RewriteReport {
            summary,
            checkpoint,
            ending,
            revision: pager.revisions().1,
            store: self.store,
            sample,
        }
    }
}

impl<S: Store> Tally<'_, S> {
    fn count(&mut self, record: &Record, outcome: Outcome) {
        self.sampler.note(record, &outcome);
        if let Outcome::Rewritten(value) = &outcome {
            self.revision = self.revision.saturating_add(1);
            self.bookmark.note_written(value);
        }
        // What failed in the first pass fails again, and the job has failed either way.
        if self.is_second_pass && (self.walk.summary.failed > 0 || !matches!(outcome, Outcome::Failed(_))) {
            return;
        }
        self.walk.count(record, if self.bookmark.was_passed(record) { outcome.again() } else { outcome });
    }
}

fn has_kms_v1(registry: &Registry) -> bool {
    registry.kms_providers().iter().any(|kms| kms.version() == Version::V1)
}

fn failed(record: &Record, error: Error) -> Outcome {
    Outcome::Failed(error.about_key("cannot rewrite", &record.key, ""))
}
