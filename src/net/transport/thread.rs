//! The one thread on which the clients' calls run.
//!
//! Messages use prost's derive, so no build needs protoc.

use std::future::poll_fn;
use std::{fmt, io, thread};

use futures_channel::oneshot;
use tokio::runtime::{self, Handle};
use tokio::task::JoinSet;
use tokio::task::coop::unconstrained;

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
    // A set aborts its tasks when it is dropped.
    let mut set = JoinSet::new();
    set.spawn_on(work, &thread.runtime);
    let task = NotInherited::new(poll_fn(move |cx| set.poll_join_next(cx)));
    // tokio makes a task yield after it has finished 128 things. One that blocks on this call cannot.
    unconstrained(task).await.flatten().ok_or_else(Error::forked)?.map_err(failed)?
}

fn failed(error: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("the gRPC thread failed: {error}"))
}
