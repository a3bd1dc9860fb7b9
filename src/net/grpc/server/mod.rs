//! A KMS plugin: services behind a unix socket.
//!
//! The KMS v1 client of kube-apiserver sends the socket's path as `:authority`, and so does the v2 client of older
//! releases, such as 1.29.4. Rust's HTTP/2 library refuses such a request, so the server renames that header before
//! the library sees it.

#[doc(hidden)]
pub(crate) mod authority;
mod methods;
#[doc(hidden)]
pub(crate) mod socket;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{Either, Shared, select};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::{self, Runtime};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::authority::hide_authority;
use self::methods::Services;
use self::socket::{SocketFile, SocketOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::kms::Service;
use crate::op::Op;
use crate::support::escape::quoted;
use crate::support::fork::NotInherited;

/// How long calls that are under way have to end, once the server stops.
const GRACE: Duration = Duration::from_secs(5);
/// The pause after a failure to accept, such as a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// A KMS plugin that is serving. Dropping it stops it.
///
/// ```
/// use k8s_enc::grpc::Server;
/// use k8s_enc::kms::{Service, V2Service};
///
/// # fn serve(my_kms: impl V2Service) -> k8s_enc::Result<()> {
/// let server = Server::start("/run/kms.sock", [Service::v2(my_kms)])?;
/// // Wait for a signal to stop, and then:
/// server.shutdown().wait()
/// # }
/// ```
///
/// It needs no runtime of yours. Calls run side by side on one thread of the server's own, in a tokio
/// runtime with I/O and timers. A service that blocks holds up every other call, so give such work to
/// `tokio::task::spawn_blocking`. A call is dropped when its client gives up.
///
/// A service's error reaches the client with its message, and with a status code for its kind:
///
/// | Kind | Code |
/// |---|---|
/// | `Unavailable` | `Unavailable` |
/// | `Undecryptable`, `InvalidInput` | `InvalidArgument` |
/// | `UnknownKey` | `NotFound` |
/// | `Rejected`, and any other | `FailedPrecondition` |
/// | The service panics | `Internal` |
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    socket: PathBuf,
    /// A forked child must not stop its parent's server, or remove its socket.
    running: NotInherited<Running>,
}

struct Running {
    _file: Option<SocketFile>,
    /// Dropping it tells the thread to stop.
    _stop: oneshot::Sender<()>,
    has_ended: Signal,
}

/// Resolves when its sender is dropped.
type Signal = Shared<oneshot::Receiver<()>>;

impl Server {
    /// Serves `services` at `socket`, which is a file's path or, on Linux, `@` and an abstract name.
    /// Clients can connect as soon as this returns.
    ///
    /// There may be one service for each API. A socket file that nothing listens on, as after a crash,
    /// is replaced.
    ///
    /// **Whoever can connect can unwrap keys.** The file has mode 0600; use [`start_with`](Self::start_with)
    /// if the API server runs as another user. An abstract socket is open to its whole network namespace.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable) if another server is listening there, or if no thread
    /// can be started. [`InvalidInput`](ErrorKind::InvalidInput) if there is no service or two for
    /// one API, if something other than a socket has the path, or if no socket can be made there.
    pub fn start(socket: impl AsRef<Path>, services: impl IntoIterator<Item = Service>) -> Result<Self> {
        Self::start_with(socket, services, SocketOptions::new())
    }

    /// Like [`start`](Self::start), but the socket has its group and its mode before anyone can connect.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start), or [`InvalidInput`](ErrorKind::InvalidInput) if the socket cannot be given those.
    pub fn start_with(
        socket: impl AsRef<Path>,
        services: impl IntoIterator<Item = Service>,
        options: SocketOptions,
    ) -> Result<Self> {
        let socket = socket.as_ref().to_owned();
        let running = Running::start(socket.clone(), services, options).map_err(|error| {
            error.context(format_args!("cannot serve at {}", quoted(socket.as_os_str().as_encoded_bytes())))
        })?;
        Ok(Self { socket, running: NotInherited::new(running) })
    }

    /// Stops the server as dropping it does, and gives an operation that ends once it has stopped.
    ///
    /// The socket's file is removed at once. Calls that are under way have 5 seconds to end.
    pub fn shutdown(self) -> Op<()> {
        match self.running.get() {
            Some(running) => Op::new(running.has_ended.clone().map(|_| Ok(()))),
            None => {
                Op::ready(Err(Error::invalid_input("the server belongs to the process that forked this one")))
            }
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("socket", &self.socket).finish_non_exhaustive()
    }
}

impl Running {
    fn start(
        socket: PathBuf,
        services: impl IntoIterator<Item = Service>,
        options: SocketOptions,
    ) -> Result<Self> {
        let services = Arc::new(Services::new(services)?);
        let ((_stop, must_stop), (end, has_ended)) = (oneshot::channel(), oneshot::channel());
        let (report, started) = mpsc::channel();
        let work = move || {
            let _end = end;
            match listen(&socket, options) {
                Ok((runtime, listener, file)) => {
                    _ = report.send(Ok(file));
                    runtime.block_on(accept(listener, services, must_stop.shared()));
                    runtime.shutdown_background();
                }
                Err(error) => _ = report.send(Err(error)),
            }
        };
        thread::Builder::new().name("k8s-enc-server".into()).spawn(work).map_err(no_thread)?;
        let _file = started.recv().map_err(io::Error::other).map_err(no_thread)??;
        Ok(Self { _file, _stop, has_ended: has_ended.shared() })
    }
}

fn no_thread(error: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("the server's thread failed: {error}"))
}

fn listen(socket: &Path, options: SocketOptions) -> Result<(Runtime, UnixListener, Option<SocketFile>)> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
    let (listener, file) =
        runtime.block_on(socket::listen(socket, options)).map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => Error::new(ErrorKind::Unavailable, error),
            _ => Error::invalid_input(error),
        })?;
    Ok((runtime, listener, file))
}

async fn accept(listener: UnixListener, services: Arc<Services>, must_stop: Signal) {
    let mut connections = JoinSet::new();
    while let Either::Right((accepted, _)) = select(must_stop.clone(), pin!(listener.accept())).await {
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) => _ = connections.spawn(serve(stream, Arc::clone(&services), must_stop.clone())),
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
    drop(listener);
    _ = timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
}

async fn serve(stream: UnixStream, services: Arc<Services>, must_stop: Signal) {
    let answer = service_fn(move |request| Arc::clone(&services).answer(request).map(Ok::<_, Infallible>));
    let (stream, relay) = hide_authority(stream);
    let connection =
        pin!(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), answer));
    let until_closed = async {
        if let Either::Right((_, mut connection)) = select(connection, must_stop).await {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    };
    // The relay ends when the client has gone, and then nobody waits for an answer.
    select(pin!(until_closed), pin!(relay)).await;
}
