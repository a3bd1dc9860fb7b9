//! One connection to a member of etcd, and the shim's own questions on it.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{Either, Full};
use hyper::Request;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::header::{CONTENT_TYPE, TE};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use k8s_enc::internal::{Dial, Endpoint};
use prost::Message as _;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tonic::{Code, Status};

use super::framing::{CALL_WINDOW, CONNECTION_WINDOW, PING_INTERVAL, Reader, broken, framed};
use super::schema::Header;
use super::stream::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_LEN: usize = 16 << 20;

/// A request's body: one that the shim has written, or the client's own.
pub(crate) type RequestBody = Either<Full<Bytes>, UnsyncBoxBody<Bytes, hyper::Error>>;

pub(crate) struct Link {
    pub(crate) calls: SendRequest<RequestBody>,
    /// Ends with the connection.
    pub(crate) task: JoinHandle<hyper::Result<()>>,
}

impl Link {
    pub(crate) async fn open(endpoint: &Endpoint) -> Result<Self, Failure> {
        let stream = timeout(CONNECT_TIMEOUT, endpoint.dial()).await??;
        let (calls, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .initial_stream_window_size(CALL_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Self { calls, task: tokio::spawn(connection) })
    }

    /// The header of an empty transaction, which needs neither rights nor a quorum. `None` if that is refused, as by kine.
    pub(crate) async fn header(&mut self) -> Result<Option<Header>, Status> {
        match self.ask("Txn", Vec::new()).await {
            Err(status) if matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded) => Err(status),
            answer => Ok(answer.ok().flatten()),
        }
    }

    /// Reads `key`, which only a member that has a quorum can do.
    pub(crate) async fn read(&mut self, key: &String) -> Result<Option<Header>, Status> {
        // prost encodes a string as field 1, which is a Range's key.
        match self.ask("Range", key.encode_to_vec()).await {
            // etcd finds its quorum before it looks at rights, and clients may bring their own.
            Err(status) if matches!(status.code(), Code::InvalidArgument | Code::PermissionDenied) => {
                self.header().await
            }
            answer => answer,
        }
    }

    async fn ask(&mut self, method: &str, message: Vec<u8>) -> Result<Option<Header>, Status> {
        let request = Request::post(format!("http://localhost/etcdserverpb.KV/{method}"))
            .header(CONTENT_TYPE, "application/grpc")
            .header(TE, "trailers")
            .body(Either::Left(Full::new(framed(vec![message.into()])?.remove(0))))
            .expect("the address and the headers are valid");
        let answer = async {
            let (head, body) = self.calls.send_request(request).await.map_err(broken)?.into_parts();
            if let Some(status) = Status::from_header_map(&head.headers) {
                return Err(status);
            }
            Ok(Header::of(&Reader::new(body, MAX_ANSWER_LEN).first_message().await?))
        };
        let late = |_| Status::deadline_exceeded("no answer within the deadline");
        timeout(QUESTION_TIMEOUT, answer).await.map_err(late)?
    }
}
