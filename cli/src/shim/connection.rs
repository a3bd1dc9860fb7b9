//! One client's connection, paired with a connection to etcd of its own.
//!
//! So a client that reads slowly holds up no other, and all that it had open in etcd ends when it
//! leaves. When its member of etcd is gone the client's connection closes too, which makes it connect again.

use std::convert::Infallible;
use std::io::{self, Cursor};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, future};
use http_body_util::BodyExt;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use k8s_enc::internal::hide_authority;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::call::{self, IsStopping, stopped};
use super::framing::{CALL_WINDOW, CONNECTION_WINDOW, PING_INTERVAL};
use super::link::Link;
use super::shared::Shared;
use super::stream::{Stream, cause_of};
use crate::common::output::log;

/// For TLS and for the preface of HTTP/2. After those, pings find a client that is gone.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PREFACE_LEN: usize = 24;

/// How long a client that has no call open gets to take its last bytes and to hang up.
const LINGER: Duration = Duration::from_secs(5);

pub(crate) async fn serve(client: Stream, shared: Arc<Shared>, is_stopping: IsStopping) {
    // etcd is not troubled for a client that has no right to it.
    let pair = async { Some((admit(client, &shared).await?, shared.cluster.connect().await?)) };
    let pair = tokio::select! {
        pair = pair => pair,
        () = stopped(is_stopping.clone()) => None,
    };
    let Some((client, (member, link))) = pair else { return };
    let (client, feeding): (Stream, _) = if shared.is_on_a_socket {
        let (client, feeding) = hide_authority(client);
        (Box::new(client), feeding.left_future())
    } else {
        (client, future::pending().right_future())
    };
    tokio::select! {
        _ = feeding => {}
        () = relay(client, member, link, &shared, is_stopping) => {}
        () = shared.cluster.has_better_than(member) => {}
    }
}

async fn admit(client: Stream, shared: &Shared) -> Option<Stream> {
    let greeted = async {
        let mut client: Stream = match &shared.acceptor {
            Some(acceptor) => Box::new(acceptor.accept(client).await?),
            None => client,
        };
        let mut preface = [0; PREFACE_LEN];
        client.read_exact(&mut preface).await?;
        let (from, to) = tokio::io::split(client);
        Ok(tokio::io::join(Cursor::new(preface).chain(from), to))
    };
    match timeout(HANDSHAKE_TIMEOUT, greeted).await.unwrap_or_else(|late| Err(io::Error::other(late))) {
        Ok(client) => return Some(Box::new(client)),
        // A probe of the port hangs up at once.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
        Err(error) => log(format_args!("refused a client: {}", cause_of(&error.into()))),
    }
    None
}

async fn relay(
    client: Stream,
    member: usize,
    Link { calls, task }: Link,
    shared: &Arc<Shared>,
    is_stopping: IsStopping,
) {
    // Each call holds a receiver until its reply has been handed over.
    let open_calls = watch::Sender::new(());
    let service = service_fn(|request| {
        let is_open = open_calls.subscribe();
        let hold = move |frame| (frame, &is_open).0;
        let response = call::answer(request, calls.clone(), shared.clone(), is_stopping.clone());
        response.map(|response| Ok::<_, Infallible>(response.map(|body| body.map_frame(hold))))
    });
    let connection = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .initial_stream_window_size(CALL_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        // etcd limits neither how many calls a client has open, nor how many it cancels at once.
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service);

    let mut connection = pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        outcome = task => {
            if let Ok(Err(error)) = outcome {
                shared.cluster.log_lost(member, &error.into());
            }
        }
        () = stopped(is_stopping.clone()) => {}
    }
    // Each call that is still open gets its reply or its error first.
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        _ = connection => {}
        () = open_calls.closed().then(|()| sleep(LINGER)) => {}
    }
}
