//! How long a job waits for a KMS. Together with `pressure`, these limits end a job within a minute
//! of its KMS going down.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};

use super::pace::Cancel;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::kms::Kms;
use crate::op::{self, Op};

/// For one call, since a service in this process may keep no deadline of its own.
const MAX_CALL: Duration = Duration::from_secs(15);

/// For a KMS that fails its health check. That is enough for a plugin to restart.
const MAX_UNHEALTHY: Duration = Duration::from_secs(10);

/// Waits for `op`, unless the job is cancelled or the wait grows too long.
pub(crate) async fn wait<T>(op: Op<T>, cancel: &Cancel) -> Result<T> {
    if op.is_ready() {
        return op.now();
    }
    match select(op, pin!(cancel.sleep(MAX_CALL))).await {
        Either::Left((result, _)) => result,
        Either::Right((slept, _)) => {
            slept?;
            let message = format!("a KMS did not answer within {} s", MAX_CALL.as_secs());
            Err(Error::new(ErrorKind::Unavailable, message))
        }
    }
}

/// Asks every KMS provider how it is, until all are healthy or one has stayed down for too long.
pub(in crate::rotation) async fn wait_until_healthy(registry: &Registry, cancel: &Cancel) -> Result<()> {
    let (start, mut failures) = (Instant::now(), 0);
    loop {
        match wait(op::all(registry.kms_providers().iter().map(Kms::poll)), cancel).await {
            Err(error) if error.is_retryable() && start.elapsed() < MAX_UNHEALTHY => {}
            result => return result,
        }
        cancel.sleep(pause_after(failures)).await?;
        failures += 1;
    }
}

/// The pause before a retry, which doubles from 50 ms to 1.6 s with the number of earlier ones.
pub(super) fn pause_after(retries: u32) -> Duration {
    Duration::from_millis(50 << retries.min(5))
}

/// The key ID of each KMS v2 provider that a job began with, in the order of the file. What is stale depends on them.
#[derive(PartialEq)]
pub(super) struct KeyIds(pub(super) Vec<String>);

impl KeyIds {
    /// Asks every KMS provider now.
    pub(super) async fn poll(registry: &Registry, cancel: &Cancel) -> Result<Self> {
        wait_until_healthy(registry, cancel).await?;
        Ok(Self::known(registry))
    }

    /// Between pages: polls what is due, so that a long job keeps its seed and notices a change.
    pub(super) async fn recheck(&self, registry: &Registry, cancel: &Cancel) -> Result<()> {
        match wait(registry.refresh(), cancel).await {
            Ok(()) => self.expect(&Self::known(registry)),
            Err(_) => self.confirm(registry, cancel).await,
        }
    }

    /// At the end of a job.
    pub(super) async fn confirm(&self, registry: &Registry, cancel: &Cancel) -> Result<()> {
        self.expect(&Self::poll(registry, cancel).await?)
    }

    fn known(registry: &Registry) -> Self {
        Self(registry.kms_providers().iter().filter_map(Kms::key_id).collect())
    }

    fn expect(&self, now: &Self) -> Result<()> {
        if self == now {
            Ok(())
        } else {
            Err(Error::incomplete("a KMS key ID changed during the scan; run it again"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit() {
        assert_eq!(
            [0, 1, 5, 6, 99].map(|retries| pause_after(retries).as_millis()),
            [50, 100, 1600, 1600, 1600]
        );
    }
}
