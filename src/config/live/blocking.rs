//! Work that may block, kept off the caller's executor.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use futures_channel::oneshot;

use crate::error::{Error, ErrorKind, Result};
use crate::support::fork::NotInherited;

/// Where blocking work runs.
#[derive(Clone)]
pub(super) enum Blocking {
    /// On a thread of its own, which suits any caller, even one that blocks its runtime to wait.
    NewThread,
    /// In a runtime's pool. A paused tokio clock waits for that, but not for another thread.
    #[cfg(feature = "tokio")]
    Tokio(tokio::runtime::Handle),
}

impl Blocking {
    /// A panic in `work` goes on in the caller.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let no_thread = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unavailable, format_args!("no thread to load the config on: {why}"))
        };
        let (sender, receiver) = oneshot::channel();
        let job = move || drop(sender.send(panic::catch_unwind(AssertUnwindSafe(work))));
        match self {
            Self::NewThread => {
                thread::Builder::new()
                    .name("k8s-enc-reload".into())
                    .spawn(job)
                    .map_err(|why| no_thread(&why))?;
            }
            #[cfg(feature = "tokio")]
            Self::Tokio(runtime) => drop(runtime.spawn_blocking(job)),
        }
        let received = NotInherited::new(receiver).await.ok_or_else(Error::forked)?;
        let outcome = received.map_err(|_| no_thread(&"the runtime is shutting down"))?;
        outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}
