//! Deciding on the new value of a record, and swapping it in.

use std::collections::HashMap;

use bytes::Bytes;

use super::judge::{Judge, Verdict};
use super::pace::Pace;
use super::patience::wait;
use super::summary::{Outcome, incomplete};
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::store::{Record, Store, Swap};
use crate::support::escape::quoted;
use crate::value::{Context, Plaintext};

/// kine can report a conflict when nothing has changed, so attempts are bounded.
const MAX_ATTEMPTS: u32 = 8;

pub(super) struct Replacer<'s, S> {
    pub(super) judge: Judge<'s, S>,
    /// The same config with caches of its own. Opening a new value with the seed that just sealed it
    /// would not show that the KMS can unwrap that seed.
    pub(super) checker: Registry,
    pub(super) pace: Option<Pace>,
    pub(super) dry_run: bool,
}

/// What is to be done with a record.
#[derive(Clone)]
pub(super) enum Action {
    /// Swap this value in. It has been sealed, and opened again.
    Write(Bytes),
    Leave(Outcome),
}

impl<S: Store> Replacer<'_, S> {
    /// Decides on a whole page at once, by key, so that its values are sealed as a list.
    ///
    /// With a KMS it decides nothing: those calls are made one by one, as the KMS can take them.
    pub(super) async fn prepare(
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
                Err(outcome) => _ = actions.insert(record.key.clone(), Action::Leave(outcome)),
            }
        }
        for run in to_seal.chunk_by(|a, b| a.0 == b.0) {
            let values: Vec<_> = run.iter().map(|(_, plain, key)| (&plain[..], Context::new(key))).collect();
            let sealed = self.judge.registry.chain(&run[0].0).transform_list_to_storage(values).await;
            for ((resource, plain, key), sealed) in run.iter().zip(sealed) {
                actions.insert(Bytes::clone(key), self.check(resource, plain, key, sealed).await);
            }
        }
        actions
    }

    /// Fails only if the store does, or if the job is cancelled.
    pub(super) async fn replace(
        &self,
        mut record: Record,
        force: bool,
        mut prepared: Option<Action>,
    ) -> Result<Outcome> {
        let (settings, first_revision) = (self.judge.settings, record.mod_revision);
        for _ in 0..MAX_ATTEMPTS {
            let action = match prepared.take() {
                Some(action) => action,
                // Someone else's fresh write does what forcing is for.
                None => self.decide(&record, force && record.mod_revision == first_revision).await,
            };
            let value = match action {
                Action::Write(value) => value,
                Action::Leave(outcome) => return Ok(outcome),
            };
            if let Some(pace) = &self.pace {
                pace.wait_for_turn(&settings.cancel).await?;
            }
            match settings.store.swap(&record, value.clone()).await {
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
        Ok(failed(&record, incomplete(format_args!("it met a conflict {MAX_ATTEMPTS} times"))))
    }

    async fn decide(&self, record: &Record, is_forced: bool) -> Action {
        let (resource, plain) = match self.plaintext_to_write(record, is_forced).await {
            Ok(found) => found,
            Err(outcome) => return Action::Leave(outcome),
        };
        let sealing =
            self.judge.registry.chain(&resource).transform_to_storage(&plain, &Context::new(&record.key));
        self.check(&resource, &plain, &record.key, wait(sealing, &self.judge.settings.cancel).await).await
    }

    /// The resource and the plaintext of a record that is to be written, or else what became of it.
    async fn plaintext_to_write(
        &self,
        record: &Record,
        is_forced: bool,
    ) -> Result<(String, Plaintext), Outcome> {
        match self.judge.judge(record).await {
            Verdict::Object { opened, .. } if !opened.stale && !is_forced => Err(Outcome::Current),
            Verdict::Object { .. } if self.dry_run => Err(Outcome::Stale),
            Verdict::Object { resource, opened } => Ok((resource, opened.data)),
            Verdict::Other(Outcome::Unmapped { stale: true }) => {
                Err(failed(record, incomplete("it is stale, and the layout does not know its resource")))
            }
            Verdict::Other(outcome) => Err(outcome),
        }
    }

    /// A new value is written only if it opens to the same bytes.
    async fn check(&self, resource: &str, plain: &[u8], key: &[u8], sealed: Result<Vec<u8>>) -> Action {
        let value = match sealed {
            Ok(value) => value,
            Err(error) => return Action::Leave(Outcome::NotSealed(error)),
        };
        let opening = self.checker.chain(resource).transform_from_storage(&value, &Context::new(key));
        let error = match wait(opening, &self.judge.settings.cancel).await {
            Ok(reopened) if *reopened.data == *plain => return Action::Write(value.into()),
            Ok(_) => {
                Error::new(ErrorKind::Undecryptable, format_args!("{} would open to other data", quoted(key)))
            }
            Err(error) => error,
        };
        Action::Leave(Outcome::NotSealed(error.context("the new value was not written")))
    }
}

fn failed(record: &Record, error: Error) -> Outcome {
    Outcome::Failed(error.context(format_args!("cannot rewrite {}", quoted(&record.key))))
}
