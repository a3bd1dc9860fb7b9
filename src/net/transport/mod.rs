//! gRPC calls, for the KMS and etcd clients.
//!
//! They run on one thread of this crate's own, started on first use. So they work from any executor
//! or from none, and a connection does not die with the runtime that first used it. A forked child
//! starts a thread and makes connections of its own.

mod link;
mod thread;

use std::error::Error as _;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint, Uri};
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;

use self::link::{Links, Spawner};
pub(crate) use self::thread::run;
use crate::error::{Error, ErrorKind, GrpcCode, Result};
use crate::support::escape::Escaped;
use crate::support::fork::PerProcess;
use crate::support::sync::locked;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Opens a connection to one server.
pub trait Dial: Send + Sync + 'static {
    fn dial(&self) -> impl Future<Output = io::Result<Box<dyn Stream>>> + Send;
}

/// Connects to a file's path, or to `@` and an abstract name.
#[cfg(unix)]
pub(crate) async fn dial_unix(address: &[u8]) -> io::Result<Box<dyn Stream>> {
    use std::os::unix::ffi::OsStrExt;

    let address = address.strip_prefix(b"@").map_or_else(|| address.to_vec(), |name| [b"\0", name].concat());
    Ok(Box::new(tokio::net::UnixStream::connect(std::ffi::OsStr::from_bytes(&address)).await?))
}

#[cfg(not(unix))]
pub(crate) async fn dial_unix(_: &[u8]) -> io::Result<Box<dyn Stream>> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this system has no unix sockets"))
}

/// A connection that is made when it is needed, and again when it breaks or stays silent. Use it within `run`.
pub(crate) struct Connection<D> {
    origin: Uri,
    dialer: Arc<D>,
    links: PerProcess<Mutex<Links>>,
}

impl<D: Dial> Connection<D> {
    pub(crate) fn new(origin: Uri, dialer: D) -> Self {
        Self { origin, dialer: Arc::new(dialer), links: PerProcess::new() }
    }

    /// Makes one attempt, with the metadata of the request and of the reply.
    pub(crate) async fn exchange<In, Out>(
        &self,
        method: &'static str,
        mut request: Request<In>,
        timeout: Duration,
        max_reply_len: usize,
    ) -> Result<Response<Out>, Status>
    where
        In: Message + 'static,
        Out: Message + Default + 'static,
    {
        let deadline = Instant::now() + timeout;
        let attempt = locked(self.links.get().lock()).begin(deadline, |spawner| self.connect(spawner));
        let mut client = Grpc::new(attempt.channel()).max_decoding_message_size(max_reply_len);
        request.set_timeout(timeout);
        let call = async {
            client.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let path = method.try_into().map_err(|_| Status::internal("bad method name"))?;
            client.unary(request, path, ProstCodec::default()).await
        };
        let result = match timeout_at(deadline, call).await {
            Ok(result) if result.is_ok() || Instant::now() < deadline => result,
            _ => return Err(Status::deadline_exceeded("no answer within the deadline")),
        };
        if result.as_ref().err().is_none_or(is_answer) {
            attempt.answered();
        }
        result
    }

    /// Gives `take` each reply of a call that has many, until it fails. `timeout` is for each.
    #[cfg(feature = "etcd-no-provider")]
    pub(crate) async fn stream<In, Out>(
        &self,
        method: &'static str,
        request: Request<In>,
        timeout: Duration,
        mut take: impl FnMut(Out) -> Result<()>,
    ) -> Result<Result<()>, Status>
    where
        In: Message + 'static,
        Out: Message + Default + 'static,
    {
        let (due, late) =
            (|| Instant::now() + timeout, |_| Status::deadline_exceeded("no answer within the deadline"));
        let attempt = locked(self.links.get().lock()).begin(due(), |spawner| self.connect(spawner));
        let mut client = Grpc::new(attempt.channel());
        let call = async {
            client.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let path = method.try_into().map_err(|_| Status::internal("bad method name"))?;
            client.server_streaming(request, path, ProstCodec::default()).await
        };
        let mut replies = timeout_at(due(), call).await.map_err(late)??.into_inner();
        while let Some(reply) = timeout_at(due(), replies.message()).await.map_err(late)?? {
            if let Err(error) = take(reply) {
                return Ok(Err(error));
            }
        }
        attempt.answered();
        Ok(Ok(()))
    }

    fn connect(&self, spawner: Spawner) -> Channel {
        let dialer = Arc::clone(&self.dialer);
        let connector = tower::service_fn(move |_: Uri| {
            let dialer = Arc::clone(&dialer);
            async move { dialer.dial().await.map(TokioIo::new) }
        });
        Endpoint::from(self.origin.clone()).executor(spawner).connect_with_connector_lazy(connector)
    }
}

/// A server whose handlers are stuck may still report that their time is up.
fn is_answer(status: &Status) -> bool {
    !is_disconnected(status) && !matches!(status.code(), Code::DeadlineExceeded | Code::Cancelled)
}

/// gRPC cannot send a much longer deadline, and no caller means one.
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Whether the connection failed, as opposed to the server answering with an error.
pub(crate) fn is_disconnected(status: &Status) -> bool {
    status.source().is_some()
}

/// Servers report most failures, outages too, as `Unknown` or `Internal`. Those may pass, so only
/// the codes that surely will not are [`Rejected`](ErrorKind::Rejected).
pub(crate) fn to_error(status: &Status) -> Error {
    use ErrorKind::{Rejected, Unavailable};

    let (code, kind) = match status.code() {
        _ if is_disconnected(status) => (GrpcCode::Unavailable, Unavailable),
        Code::Unavailable => (GrpcCode::Unavailable, Unavailable),
        Code::Ok | Code::Unknown => (GrpcCode::Unknown, Unavailable),
        Code::Cancelled => (GrpcCode::Canceled, Unavailable),
        Code::DeadlineExceeded => (GrpcCode::DeadlineExceeded, Unavailable),
        Code::ResourceExhausted => (GrpcCode::ResourceExhausted, Unavailable),
        Code::Aborted => (GrpcCode::Aborted, Unavailable),
        Code::Internal => (GrpcCode::Internal, Unavailable),
        Code::InvalidArgument => (GrpcCode::InvalidArgument, Rejected),
        Code::NotFound => (GrpcCode::NotFound, Rejected),
        Code::AlreadyExists => (GrpcCode::AlreadyExists, Rejected),
        Code::PermissionDenied => (GrpcCode::PermissionDenied, Rejected),
        Code::FailedPrecondition => (GrpcCode::FailedPrecondition, Rejected),
        Code::OutOfRange => (GrpcCode::OutOfRange, Rejected),
        Code::Unimplemented => (GrpcCode::Unimplemented, Rejected),
        Code::DataLoss => (GrpcCode::DataLoss, Rejected),
        Code::Unauthenticated => (GrpcCode::Unauthenticated, Rejected),
    };
    let cause =
        std::iter::successors(status.source(), |&error| error.source()).last().map(ToString::to_string);
    let message = cause.as_deref().unwrap_or(status.message());
    Error::new(kind, format_args!("{code:?}: {}", Escaped(message.as_bytes()))).with_grpc_code(code)
}
