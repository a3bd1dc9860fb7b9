//! A gRPC client that sends whatever bytes it is given, and shows all that comes back.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::http::request;
use hyper::{HeaderMap, Request};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::encoding::{WireType, encode_key, encode_varint};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tonic::{Code, Status};

use crate::servers::Certificates;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// A protobuf field that holds bytes or a message.
pub fn field(number: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut field);
    encode_varint(content.as_ref().len() as u64, &mut field);
    field.extend(content.as_ref());
    field
}

/// A protobuf field that holds an integer, an enum or a bool.
pub fn integer(number: u32, value: u64) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(number, WireType::Varint, &mut field);
    encode_varint(value, &mut field);
    field
}

pub fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

pub fn head(path: &str) -> request::Builder {
    let head = Request::post(format!("http://localhost{path}"));
    head.header("content-type", "application/grpc").header("te", "trailers")
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(120), future).await }).unwrap()
}

async fn dial(url: &str) -> TcpStream {
    let socket = TcpStream::connect(url.split_once("://").unwrap().1).await.unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

/// One connection.
pub struct Client(SendRequest<Body>);

impl Client {
    pub fn new(url: &str) -> Self {
        wait(async { Self::over(dial(url).await).await })
    }

    /// Trusts the CA, and presents the client's certificate.
    pub fn with_tls(url: &str, files: &Certificates) -> Self {
        let certificate = |name| CertificateDer::from_pem_file(files.path(name)).unwrap();
        let (mut roots, key) =
            (RootCertStore::empty(), PrivateKeyDer::from_pem_file(files.path("client.key")).unwrap());
        roots.add(certificate("ca")).unwrap();
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let mut config = config.with_client_auth_cert(vec![certificate("client")], key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        let (connector, name) = (TlsConnector::from(Arc::new(config)), "localhost".try_into().unwrap());
        wait(async { Self::over(connector.connect(name, dial(url).await).await.unwrap()).await })
    }

    async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let mut builder = Builder::new(TokioExecutor::new());
        builder.initial_connection_window_size(1 << 30);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    /// Calls a method of etcd's KV service.
    pub fn kv(&self, method: &str, message: &[u8]) -> Reply {
        self.send(head(&format!("/etcdserverpb.KV/{method}")), [framed(message)]).finish()
    }

    /// Creates a watch, and leaves the call open. etcd's first message, which confirms it, has been read.
    pub fn watch(&self, create_request: &[u8]) -> Call {
        let (open, closed) = oneshot::channel();
        let request = stream::iter([framed(&field(1, create_request))]).chain(stream::pending());
        let mut call = self.start(head("/etcdserverpb.Watch/Watch"), request.take_until(closed));
        call.request_is_open = Some(open);
        call.next_message().unwrap();
        call
    }

    /// Sends each chunk in HTTP/2 frames of its own.
    pub fn send(&self, head: request::Builder, chunks: impl IntoIterator<Item = Vec<u8>>) -> Call {
        self.start(head, stream::iter(Vec::from_iter(chunks)))
    }

    fn start(
        &self,
        head: request::Builder,
        chunks: impl stream::Stream<Item = Vec<u8>> + Send + 'static,
    ) -> Call {
        let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into())))).boxed_unsync();
        let response = wait(self.0.clone().send_request(head.body(body).unwrap())).unwrap();
        let (head, body) = response.into_parts();
        Call {
            headers: head.headers,
            body,
            received: BytesMut::new(),
            trailers: HeaderMap::new(),
            request_is_open: None,
        }
    }
}

/// A call whose headers have come. Dropping it cancels it.
pub struct Call {
    pub headers: HeaderMap,
    body: Incoming,
    received: BytesMut,
    trailers: HeaderMap,
    /// Dropping it ends the request of a watch. hyper cancels a call only once both directions are let go.
    request_is_open: Option<oneshot::Sender<()>>,
}

impl Call {
    pub fn next_message(&mut self) -> Option<Bytes> {
        wait(async {
            self.receive(5).await?;
            let len = self.received.split_to(5).split_off(1).get_u32() as usize;
            self.receive(len).await.expect("a message was cut short");
            Some(self.received.split_to(len).freeze())
        })
    }

    pub fn finish(mut self) -> Reply {
        let messages = std::iter::from_fn(|| self.next_message()).collect();
        let status = Status::from_header_map(&self.trailers).or(Status::from_header_map(&self.headers));
        Reply { headers: self.headers, messages, trailers: self.trailers, status: status.unwrap() }
    }

    async fn receive(&mut self, len: usize) -> Option<()> {
        self.received.reserve(len.saturating_sub(self.received.len()));
        while self.received.len() < len {
            match self.body.frame().await?.unwrap().into_data() {
                Ok(chunk) => self.received.extend_from_slice(&chunk),
                Err(frame) => self.trailers = frame.into_trailers().unwrap(),
            }
        }
        Some(())
    }
}

pub struct Reply {
    pub headers: HeaderMap,
    pub messages: Vec<Bytes>,
    pub trailers: HeaderMap,
    pub status: Status,
}

impl Reply {
    /// The one message of a call that must have succeeded.
    #[track_caller]
    pub fn message(mut self) -> Bytes {
        assert_eq!((self.status.code(), self.messages.len()), (Code::Ok, 1), "{}", self.status.message());
        self.messages.remove(0)
    }
}
