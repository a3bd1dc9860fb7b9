//! Rewriting one value.

use std::time::Instant;

use bytes::Bytes;

use super::judge::{Judge, Verdict};
use super::pace::{Pace, sleep_until};
use super::settings::Cancel;
use super::summary::{Outcome, incomplete};
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::store::{Record, Store, Swap};
use crate::support::escape::quoted;
use crate::value::Context;

/// kine can report a conflict when nothing has changed, so attempts are bounded.
const MAX_ATTEMPTS: u32 = 8;

pub(super) struct Replacer<'a, S> {
    pub(super) store: &'a S,
    pub(super) judge: Judge<'a>,
    /// The same config with caches of its own. Opening a new value with the seed that just sealed it
    /// would not show that the KMS can unwrap that seed.
    pub(super) checker: Registry,
    pub(super) pace: Option<Pace>,
    pub(super) cancel: &'a Cancel,
    pub(super) dry_run: bool,
    pub(super) force: bool,
}

impl<S: Store> Replacer<'_, S> {
    /// Fails only if the store does. `None` means cancelled.
    pub(super) async fn replace(&self, mut record: Record) -> Result<Option<Outcome>> {
        let first_revision = record.mod_revision;
        let failed = |record: &Record, error: Error| {
            Ok(Some(Outcome::Failed(error.context(format_args!("cannot rewrite {}", quoted(&record.key))))))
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
                Verdict::Other(outcome) => return Ok(Some(outcome)),
            };
            // Someone else's fresh write does what forcing is for.
            let is_forced = self.force && record.mod_revision == first_revision;
            if !opened.stale && !is_forced {
                return Ok(Some(Outcome::Current));
            }
            if self.dry_run {
                return Ok(Some(Outcome::Stale));
            }
            if let Some(pace) = &self.pace
                && !sleep_until(pace.take_turn(Instant::now()), self.cancel).await
            {
                return Ok(None);
            }
            let value = match self.seal(&resource, &opened.data, &Context::new(&record.key)).await {
                Ok(value) => value,
                Err(error) => return Ok(Some(Outcome::Failed(error))),
            };
            match self.store.swap(&record, value).await {
                Ok(Swap::Done) => return Ok(Some(Outcome::Rewritten)),
                Ok(Swap::Deleted) => return Ok(Some(Outcome::Deleted)),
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
        let value = self.judge.registry.chain(resource).transform_to_storage(plain, cx).await?;
        let reopened = self.checker.chain(resource).transform_from_storage(&value, cx).await;
        if *reopened.map_err(|error| error.context("the new value was not written"))?.data != *plain {
            let message =
                format!("the new value of {} opens to other data, so it was not written", quoted(cx.key()));
            return Err(Error::new(ErrorKind::Undecryptable, message));
        }
        Ok(value.into())
    }
}
