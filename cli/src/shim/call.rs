//! One gRPC call: its request on the way to etcd, and its replies on the way back.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Either, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::SendRequest;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Request, Response};
use k8s_enc::config::ByKey;
use tokio::sync::{oneshot, watch};
use tonic::Status;

use super::framing::{self, Reader, framed};
use super::link::RequestBody;
use super::replies::Replies;
use super::schema::{Kind, Method};
use super::shared::Shared;
use super::values;
use crate::common::output::log;

const STOPPING: &str = "the shim is stopping";

/// etcd takes 1.5 MiB by default, and advises against raising that past 10 MiB.
const MAX_REQUEST_LEN: usize = 10 << 20;

type ReplyBody = UnsyncBoxBody<Bytes, Infallible>;

pub(crate) type IsStopping = watch::Receiver<bool>;

pub(crate) async fn stopped(mut is_stopping: IsStopping) {
    _ = is_stopping.wait_for(|&is_stopping| is_stopping).await;
}

/// When the client cancels, this future or its reply's body is dropped, which cancels the call to etcd.
pub(crate) async fn answer(
    request: Request<Incoming>,
    etcd: SendRequest<RequestBody>,
    shared: Arc<Shared>,
    is_stopping: IsStopping,
) -> Response<ReplyBody> {
    let mut response = match forward(request, etcd, shared, is_stopping).await {
        Ok(response) => response,
        Err(status) => logged(status).into_http(),
    };
    response.headers_mut().insert(ByKey::SHIM_HEADER, HeaderValue::from_static("1"));
    response
}

async fn forward(
    request: Request<Incoming>,
    mut etcd: SendRequest<RequestBody>,
    shared: Arc<Shared>,
    is_stopping: IsStopping,
) -> Result<Response<ReplyBody>, Status> {
    let (mut head, body) = request.into_parts();
    // etcd's JSON gateway shares its port, and would store plaintext.
    if !head.headers.get(CONTENT_TYPE).is_some_and(|name| name.as_bytes().starts_with(b"application/grpc")) {
        return Err(Status::unimplemented("the shim serves only gRPC"));
    }
    let method = Method::at(head.uri.path())?;
    if method.reply == Some(Kind::MembersResponse) && shared.url.is_none() {
        return Err(Status::failed_precondition("the shim needs --advertise-client-url to list members"));
    }
    if head.uri.authority().is_none() {
        // That of a client on a unix socket has been hidden.
        let uri = format!("http://localhost{}", head.uri.path());
        head.uri = uri.parse().map_err(|_| Status::invalid_argument("the path is malformed"))?;
    }
    if method.reply.is_some() {
        // Without these, etcd does not compress its replies.
        head.headers.remove("grpc-encoding");
        head.headers.remove("grpc-accept-encoding");
    }
    // A streamed request ends when `in_progress` is dropped. Otherwise a watch that the shim has ended
    // would stay open in etcd for as long as its client did not hang up.
    let (in_progress, ended) = oneshot::channel();
    let body = match method.request {
        Some(kind) => {
            head.headers.remove(CONTENT_LENGTH);
            // etcd hears nothing of a call until the whole request has been checked and sealed.
            let request = Reader::new(body, MAX_REQUEST_LEN).only_message().await?;
            let sealed = values::seal(&shared.by_key, kind, request).await?.to_bytes();
            Either::Left(Full::new(framed(vec![sealed])?.remove(0)))
        }
        None => Either::Right(StreamBody::new(BodyStream::new(body).take_until(ended)).boxed_unsync()),
    };

    let is_stopping = method.is_endless.then_some(is_stopping);
    let response = etcd.send_request(Request::from_parts(head, body)).map_err(framing::broken);
    let response = unless_stopped(&is_stopping, response).await?;
    let (mut head, body) = response.into_parts();
    if head.headers.contains_key("grpc-status") {
        // The headers of a call that fails at once are its trailers too, so no body may follow them.
        return Ok(Response::from_parts(head, ReplyBody::default()));
    }
    head.headers.remove(CONTENT_LENGTH);
    let source = match method.reply {
        Some(kind) => Source::Opened(Box::new(Replies::new(body, kind, shared))),
        None => Source::Untouched(body),
    };
    Ok(Response::from_parts(head, source.into_body(in_progress, is_stopping)))
}

/// What etcd sends after its headers.
enum Source {
    Opened(Box<Replies>),
    Untouched(Incoming),
}

impl Source {
    /// A reply is taken from etcd only when the client is ready for it, so nothing piles up here.
    fn into_body(self, in_progress: oneshot::Sender<()>, is_stopping: Option<IsStopping>) -> ReplyBody {
        let frames = stream::unfold(Some((self, in_progress, is_stopping)), |state| async {
            let (mut source, in_progress, is_stopping) = state?;
            match unless_stopped(&is_stopping, source.next()).await {
                Ok(frame) => Some((Ok(frame?), Some((source, in_progress, is_stopping)))),
                Err(status) => Some((Ok(trailers(&logged(status))), None)),
            }
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn next(&mut self) -> Result<Option<Frame<Bytes>>, Status> {
        match self {
            Self::Opened(replies) => replies.next().await,
            Self::Untouched(body) => body.frame().await.transpose().map_err(framing::broken),
        }
    }
}

/// An endless call is ended when it next has to wait for etcd, and its client resumes it elsewhere.
async fn unless_stopped<T>(
    is_stopping: &Option<IsStopping>,
    work: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let Some(is_stopping) = is_stopping else { return work.await };
    tokio::select! {
        biased;
        result = work => result,
        () = stopped(is_stopping.clone()) => Err(Status::unavailable(STOPPING)),
    }
}

fn trailers(status: &Status) -> Frame<Bytes> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).expect("a code and a percent-encoded message are valid in headers");
    Frame::trailers(trailers)
}

fn logged(status: Status) -> Status {
    if status.message() != STOPPING {
        log(status.message());
    }
    Status::new(status.code(), format!("k8s-enc: {}", status.message()))
}
