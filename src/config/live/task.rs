//! One task that does all the periodic work.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join;

use super::registry::Registry;
use super::reload::Reloader;
use crate::op::Op;

const TICK: Duration = Duration::from_secs(1);

impl Registry {
    /// Calls [`refresh`](Self::refresh) until it is dropped: `tokio::spawn(registry.run())`.
    ///
    /// Failures reach the observer and [`check_health`](Self::check_health). The runtime must have
    /// its timer enabled.
    pub fn run(&self) -> impl Future<Output = Infallible> + Send + use<> {
        let this = self.clone();
        repeat(move || this.refresh())
    }
}

impl Reloader {
    /// Polls the KMS providers and reloads the file until it is dropped: `tokio::spawn(reloader.run())`.
    ///
    /// Failures reach the observer. The runtime must have its timer enabled.
    pub fn run(&self) -> impl Future<Output = Infallible> + Send + use<> {
        // Side by side, so that a new plugin that hangs cannot keep the current one from being polled.
        let (polled, reloaded) = (self.clone(), self.clone());
        let both = join(repeat(move || polled.current().refresh()), repeat(move || reloaded.reload_if_due()));
        async { both.await.0 }
    }
}

async fn repeat(work: impl Fn() -> Op<()>) -> Infallible {
    loop {
        _ = work().await;
        tokio::time::sleep(TICK).await;
    }
}
