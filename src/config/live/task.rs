//! Periodic work on tokio.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use crate::op::Op;

const TICK: Duration = Duration::from_secs(1);

/// Does `work` once a second. It reports its own failures, and a panic in an observer, a veto or a connector
/// ends only that turn.
pub(super) async fn repeat(work: impl Fn() -> Op<()> + Sync) -> Infallible {
    loop {
        _ = AssertUnwindSafe(async { work().await }).catch_unwind().await;
        tokio::time::sleep(TICK).await;
    }
}
