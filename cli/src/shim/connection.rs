//! One client's connection, paired with a connection to etcd of its own.
//!
//! So a client that reads slowly holds up no other, and all that it had open in etcd ends when it
//! leaves. When its member of etcd is gone the client's connection closes too, which makes it connect again.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, future};
use http_body_util::BodyExt;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use k8s_enc::config::ByKey;
use k8s_enc::internal::hide_authority;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::call::{self, IsStopping, stopped};
use super::cluster::{Cluster, Link};
use super::framing::{CALL_WINDOW, CONNECTION_WINDOW, PING_INTERVAL};
use super::stream::{Stream, cause_of};
use crate::common::output::log;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a client that has no call open gets to take its last bytes and to hang up.
const LINGER: Duration = Duration::from_secs(5);

/// What all connections use.
pub(crate) struct Shared {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) acceptor: Option<TlsAcceptor>,
    pub(crate) by_key: ByKey,
    pub(crate) is_on_a_socket: bool,
}

pub(crate) async fn serve(client: Stream, shared: Arc<Shared>, is_stopping: IsStopping) {
    // etcd is not troubled for a client that has no right to it.
    let pair = async { Some((admit(client, &shared).await?, shared.cluster.connect().await?)) };
    let pair = tokio::select! {
        pair = pair => pair,
        () = stopped(is_stopping.clone()) => None,
    };
    let Some((client, link)) = pair else { return };
    let (client, feeding): (Stream, _) = if shared.is_on_a_socket {
        let (client, feeding) = hide_authority(client);
        (Box::new(client), feeding.left_future())
    } else {
        (client, future::pending().right_future())
    };
    let member = link.member;
    tokio::select! {
        _ = feeding => {}
        () = relay(client, link, &shared, is_stopping) => {}
        () = shared.cluster.has_better_than(member) => {}
    }
}

async fn admit(client: Stream, shared: &Shared) -> Option<Stream> {
    let Some(acceptor) = &shared.acceptor else { return Some(client) };
    let admitted = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(client)).await;
    match admitted.unwrap_or_else(|late| Err(io::Error::other(late))) {
        Ok(client) => return Some(Box::new(client)),
        Err(error) => log(format_args!("refused a client: {}", cause_of(&error.into()))),
    }
    None
}

async fn relay(client: Stream, Link { member, calls, task }: Link, shared: &Shared, is_stopping: IsStopping) {
    // Each call holds a receiver until its reply has been handed over.
    let open_calls = watch::Sender::new(());
    let service = service_fn(|request| {
        let is_open = open_calls.subscribe();
        let hold = move |frame| (frame, &is_open).0;
        let response = call::answer(request, calls.clone(), shared.by_key.clone(), is_stopping.clone());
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
