//! Rewriting one value.

use bytes::Bytes;

use super::judge::{Judge, Verdict};
use super::pace::Pace;
use super::patience::wait;
use super::summary::{Outcome, incomplete};
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::store::{Record, Store, Swap};
use crate::support::escape::quoted;
use crate::value::Context;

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

impl<S: Store> Replacer<'_, S> {
    /// Fails only if the store does, or if the job is cancelled.
    pub(super) async fn replace(&self, mut record: Record, force: bool) -> Result<Outcome> {
        let (settings, first_revision) = (self.judge.settings, record.mod_revision);
        let failed = |record: &Record, error: Error| {
            Ok(Outcome::Failed(error.context(format_args!("cannot rewrite {}", quoted(&record.key)))))
        };
        for _ in 0..MAX_ATTEMPTS {
            let (resource, opened) = match self.judge.judge(&record).await {
                Verdict::Object { resource, opened } => (resource, opened),
                Verdict::Other(Outcome::Unmapped { stale: true }) => {
                    return failed(
                        &record,
                        incomplete("it is stale, and the layout does not know its resource"),
                    );
                }
                Verdict::Other(outcome) => return Ok(outcome),
            };
            // Someone else's fresh write does what forcing is for.
            let is_forced = force && record.mod_revision == first_revision;
            if !opened.stale && !is_forced {
                return Ok(Outcome::Current);
            }
            if self.dry_run {
                return Ok(Outcome::Stale);
            }
            if let Some(pace) = &self.pace {
                pace.wait_for_turn(&settings.cancel).await?;
            }
            let value = match self.seal(&resource, &opened.data, &Context::new(&record.key)).await {
                Ok(value) => value,
                Err(error) => return Ok(Outcome::Failed(error)),
            };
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
                Err(error) if error.kind() == ErrorKind::InvalidInput => return failed(&record, error),
                Err(error) => return Err(error),
            }
        }
        failed(&record, incomplete(format_args!("it met a conflict {MAX_ATTEMPTS} times")))
    }

    async fn seal(&self, resource: &str, plain: &[u8], cx: &Context<'_>) -> Result<Bytes> {
        let cancel = &self.judge.settings.cancel;
        let value = wait(self.judge.registry.chain(resource).transform_to_storage(plain, cx), cancel).await?;
        let reopened = wait(self.checker.chain(resource).transform_from_storage(&value, cx), cancel).await;
        if *reopened.map_err(|error| error.context("the new value was not written"))?.data != *plain {
            let message =
                format!("the new value of {} opens to other data, so it was not written", quoted(cx.key()));
            return Err(Error::new(ErrorKind::Undecryptable, message));
        }
        Ok(value.into())
    }
}
