//! How long a job waits for a KMS. Together with `pressure`, these limits end a job within a minute
//! of its KMS going down.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};

use super::pace::Cancel;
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
pub(in crate::rotation) async fn wait_until_healthy(providers: &[Kms], cancel: &Cancel) -> Result<()> {
    let (start, mut failures) = (Instant::now(), 0);
    loop {
        match wait(op::all(providers.iter().map(Kms::poll)), cancel).await {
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
