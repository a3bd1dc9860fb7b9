//! A gRPC proxy whose answers a test decides.

use std::future::poll_fn;
use std::sync::Arc;

use bytes::Bytes;
use h2::RecvStream;
use h2::client::SendRequest;
use h2::server::SendResponse;
use hyper::{HeaderMap, Request, Response};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use super::client::framed;

/// What a [`Proxy`] does with a call.
pub enum Action {
    Forward,
    /// Forwards the call, and adds this header, with the value 1, to the reply.
    Mark(&'static str),
    /// Forwards the call, and puts these fields after the reply's own, which they override.
    Append(Vec<u8>),
    /// Answers with this gRPC status code.
    Refuse(u16),
    Hang,
}

/// Stands in front of a server, and asks a test about each call's method and message.
pub struct Proxy {
    pub url: String,
    _runtime: Runtime,
}

impl Proxy {
    pub fn start(to: &str, decide: impl Fn(&str, &[u8]) -> Action + Send + Sync + 'static) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let decide = Arc::new(decide);
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, server) = (listener.local_addr().unwrap(), runtime.block_on(connect(to.into())));
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (server, decide) = (server.clone(), Arc::clone(&decide));
                socket.set_nodelay(true).unwrap();
                tokio::spawn(async move {
                    let mut connection = h2::server::handshake(socket).await.unwrap();
                    while let Some(Ok((request, respond))) = connection.accept().await {
                        tokio::spawn(answer(request, respond, server.clone(), Arc::clone(&decide)));
                    }
                });
            }
        });
        Self { url: format!("http://{url}"), _runtime: runtime }
    }
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    server: SendRequest<Bytes>,
    decide: Arc<impl Fn(&str, &[u8]) -> Action>,
) -> Result<(), h2::Error> {
    let method = request.uri().path().to_owned();
    let message = receive(&mut request.into_body()).await?;
    let head = Response::builder().header("content-type", "application/grpc");
    let (head, appended) = match decide(&method, &message) {
        Action::Forward => (head, Vec::new()),
        Action::Mark(name) => (head.header(name, "1"), Vec::new()),
        Action::Append(fields) => (head, fields),
        Action::Refuse(code) => {
            return respond.send_response(head.header("grpc-status", code).body(()).unwrap(), true).map(drop);
        }
        Action::Hang => return poll_fn(|cx| respond.poll_reset(cx)).await.map(drop),
    };
    let reply = [call(server, &method, &message).await, appended].concat();
    let mut stream = respond.send_response(head.body(()).unwrap(), false)?;
    stream.send_data(framed(&reply).into(), false)?;
    stream.send_trailers(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]))
}

async fn connect(url: String) -> SendRequest<Bytes> {
    let socket = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    socket.set_nodelay(true).unwrap();
    let (sender, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    sender
}

async fn call(sender: SendRequest<Bytes>, method: &str, message: &[u8]) -> Vec<u8> {
    let head = Request::post(format!("http://localhost{method}")).header("content-type", "application/grpc");
    let mut sender = sender.ready().await.unwrap();
    let (reply, mut stream) = sender.send_request(head.body(()).unwrap(), false).unwrap();
    stream.send_data(framed(message).into(), true).unwrap();
    let mut reply = reply.await.unwrap();
    assert_eq!(reply.headers().get("grpc-message"), None);
    receive(reply.body_mut()).await.unwrap()
}

async fn receive(stream: &mut RecvStream) -> Result<Vec<u8>, h2::Error> {
    let mut bytes = Vec::new();
    while let Some(chunk) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(chunk.len())?;
        bytes.extend(chunk);
    }
    Ok(bytes.split_off(5))
}
