//! One gRPC call: its request on the way to etcd, and its replies on the way back.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Either, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::SendRequest;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Request, Response};
use k8s_enc::config::ByKey;
use tokio::sync::oneshot;
use tonic::Status;

use super::framing::{self, Part, Pieces, Reader};
use super::schema::{Kind, Method};
use super::values;
use crate::common::NAME;
use crate::common::output::log;

/// Marks every reply. `EtcdStore` refuses a store that sends it, since a scan through a shim would not
/// see what is stored.
const MARK: &str = "k8s-enc-shim";

/// etcd takes 1.5 MiB by default, and advises against raising that past 10 MiB.
const MAX_REQUEST_LEN: usize = 10 << 20;

/// The most that etcd sends.
const MAX_REPLY_LEN: usize = i32::MAX as usize;

/// A request's body: one that the shim has written, or the client's own.
type RequestBody = Either<Full<Bytes>, UnsyncBoxBody<Bytes, hyper::Error>>;
type ReplyBody = UnsyncBoxBody<Bytes, Infallible>;

/// When the client cancels, this future or its reply's body is dropped, which cancels the call to etcd.
pub(crate) async fn answer(
    request: Request<Incoming>,
    etcd: SendRequest<RequestBody>,
    by_key: ByKey,
) -> Response<ReplyBody> {
    let mut response = match forward(request, etcd, by_key).await {
        Ok(response) => response,
        Err(status) => logged(status).into_http(),
    };
    response.headers_mut().insert(MARK, HeaderValue::from_static("1"));
    response
}

async fn forward(
    request: Request<Incoming>,
    mut etcd: SendRequest<RequestBody>,
    by_key: ByKey,
) -> Result<Response<ReplyBody>, Status> {
    let (mut head, body) = request.into_parts();
    // etcd's JSON gateway shares its port, and would store plaintext.
    if !head.headers.get(CONTENT_TYPE).is_some_and(|name| name.as_bytes().starts_with(b"application/grpc")) {
        return Err(Status::unimplemented("the shim serves only gRPC"));
    }
    let method = Method::at(head.uri.path())?;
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
            Either::Left(Full::new(Pieces::new(values::seal(&by_key, kind, request).await?)?.joined()))
        }
        None => Either::Right(StreamBody::new(BodyStream::new(body).take_until(ended)).boxed_unsync()),
    };

    let response = etcd.send_request(Request::from_parts(head, body)).await.map_err(framing::broken)?;
    let (mut head, body) = response.into_parts();
    if head.headers.contains_key("grpc-status") {
        // The headers of a call that fails at once are its trailers too, so no body may follow them.
        return Ok(Response::from_parts(head, ReplyBody::default()));
    }
    head.headers.remove(CONTENT_LENGTH);
    let replies = match method.reply {
        Some(kind) => Replies::Opened(Reader::new(body, MAX_REPLY_LEN), kind, by_key, Pieces::default()),
        None => Replies::Untouched(body),
    };
    Ok(Response::from_parts(head, replies.into_body(in_progress)))
}

/// What etcd sends after its headers.
enum Replies {
    /// With what is left to send of the latest reply.
    Opened(Reader, Kind, ByKey, Pieces),
    Untouched(Incoming),
}

impl Replies {
    /// A reply is taken from etcd only when the client is ready for it, so nothing piles up here.
    fn into_body(self, in_progress: oneshot::Sender<()>) -> ReplyBody {
        let frames = stream::unfold(Some((self, in_progress)), |state| async {
            let (mut replies, in_progress) = state?;
            match replies.next().await {
                Ok(frame) => Some((Ok(frame?), Some((replies, in_progress)))),
                Err(status) => Some((Ok(trailers(&logged(status))), None)),
            }
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn next(&mut self) -> Result<Option<Frame<Bytes>>, Status> {
        match self {
            Self::Untouched(body) => body.frame().await.transpose().map_err(framing::broken),
            Self::Opened(reader, kind, by_key, pieces) => loop {
                if let Some(piece) = pieces.next() {
                    return Ok(Some(Frame::data(piece)));
                }
                match reader.next().await? {
                    Some(Part::Message(reply)) => {
                        *pieces = Pieces::new(values::open(by_key, *kind, reply).await?)?
                    }
                    Some(Part::Trailers(trailers)) => return Ok(Some(Frame::trailers(trailers))),
                    None => return Ok(None),
                }
            },
        }
    }
}

fn trailers(status: &Status) -> Frame<Bytes> {
    let mut trailers = HeaderMap::new();
    status.add_header(&mut trailers).expect("a code and a percent-encoded message are valid in headers");
    Frame::trailers(trailers)
}

fn logged(status: Status) -> Status {
    log(status.message());
    Status::new(status.code(), format!("{NAME}: {}", status.message()))
}
