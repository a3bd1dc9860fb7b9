//! The one thread on which the clients' calls run.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::{fmt, io, thread};

use futures_channel::oneshot;
use tokio::runtime::{self, Handle};
use tokio::task::JoinHandle;

use crate::error::{Error, ErrorKind, Result};
use crate::support::fork::{NotInherited, PerProcess};

static THREAD: PerProcess<Thread> = PerProcess::new();

struct Thread {
    runtime: Handle,
    /// Ends the thread when it is dropped, which happens only if two were started at once.
    _stop: oneshot::Sender<()>,
}

impl Thread {
    fn start() -> io::Result<Self> {
        // A runtime must not be dropped in async code, so it is made where it is used.
        let (started, runtime) = std::sync::mpsc::channel();
        let (_stop, stopped) = oneshot::channel();
        thread::Builder::new().name("k8s-enc".into()).spawn(move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    _ = started.send(Ok(runtime.handle().clone()));
                    _ = runtime.block_on(stopped);
                }
                Err(error) => _ = started.send(Err(error)),
            }
        })?;
        Ok(Self { runtime: runtime.recv().map_err(io::Error::other)??, _stop })
    }
}

/// Runs `work` on the transport's thread, and stops it if the caller gives up.
pub(crate) async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let thread = THREAD.get_or_make(Thread::start).map_err(failed)?;
    let mut task = NotInherited::new(AbortOnDrop(thread.runtime.spawn(work)));
    poll_fn(|cx| match task.get_mut() {
        Some(AbortOnDrop(task)) => Pin::new(task).poll(cx).map(|outcome| outcome.map_err(failed)?),
        None => Poll::Ready(Err(Error::new(
            ErrorKind::Unavailable,
            "the process forked while the call was under way; make the call again",
        ))),
    })
    .await
}

struct AbortOnDrop<T>(JoinHandle<T>);

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn failed(error: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("the gRPC thread failed: {error}"))
}
