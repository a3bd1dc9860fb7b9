//! Periodic work on tokio.

use std::convert::Infallible;
use std::time::Duration;

use crate::op::Op;

const TICK: Duration = Duration::from_secs(1);

/// Does `work` once a second. It reports its own failures.
pub(super) async fn repeat(work: impl Fn() -> Op<()>) -> Infallible {
    loop {
        _ = work().await;
        tokio::time::sleep(TICK).await;
    }
}
