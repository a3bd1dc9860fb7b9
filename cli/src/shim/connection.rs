//! One client's connection, paired with a connection to etcd of its own.
//!
//! So a client that reads slowly holds up no other, and all that it had open in etcd ends when it
//! leaves. When etcd is gone the client's connection closes too, which makes it try its other endpoints.

use std::convert::Infallible;
use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper::{client, server};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use k8s_enc::config::ByKey;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::call;
use crate::common::output::log;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Pings find a peer that has vanished without closing its connection.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// How much a peer may send on one call before the shim has read it. This bounds what a stalled watch holds.
const CALL_WINDOW: u32 = 1 << 20;

/// The same for all calls together. It is HTTP/2's largest, so that stalled calls leave room for the rest.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

pub(crate) async fn serve(client: TcpStream, etcd_address: String, by_key: ByKey) {
    if let Err(error) = relay(client, &etcd_address, by_key).await {
        log(format_args!("no connection to etcd at {etcd_address}: {error}"));
    }
}

async fn relay(
    client: TcpStream,
    etcd_address: &str,
    by_key: ByKey,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let etcd = timeout(CONNECT_TIMEOUT, TcpStream::connect(etcd_address)).await??;
    etcd.set_nodelay(true)?;
    // This fails only if the client has left already.
    _ = client.set_nodelay(true);

    let (etcd, etcd_connection) = client::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .initial_stream_window_size(CALL_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(TokioIo::new(etcd))
        .await?;

    let service = service_fn(move |request| {
        call::answer(request, etcd.clone(), by_key.clone()).map(Ok::<_, Infallible>)
    });
    let client_connection = server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .initial_stream_window_size(CALL_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        // etcd limits neither how many calls a client has open, nor how many it cancels at once.
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service);

    let mut client_connection = pin!(client_connection);
    tokio::select! {
        _ = &mut client_connection => Ok(()),
        outcome = etcd_connection => {
            // Each call that is still open gets its reply or its error first.
            client_connection.as_mut().graceful_shutdown();
            _ = client_connection.await;
            Ok(outcome?)
        }
    }
}
