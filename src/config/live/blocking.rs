//! Work that may block, kept off the caller's executor.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use tokio::sync::oneshot;

use crate::error::{Error, ErrorKind, Result};
use crate::support::fork::NotInherited;

/// Runs `work` on a thread of its own, which suits any caller, even one that blocks its runtime to wait. A panic
/// goes on in the caller.
pub(super) async fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    let job = move || drop(sender.send(panic::catch_unwind(AssertUnwindSafe(work))));
    thread::Builder::new().name("k8s-enc-reload".into()).spawn(job).map_err(|why| {
        Error::new(ErrorKind::Unavailable, format_args!("no thread to load the config on: {why}"))
    })?;
    let outcome = NotInherited::new(receiver).await.and_then(Result::ok).ok_or_else(Error::forked)?;
    outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))
}
