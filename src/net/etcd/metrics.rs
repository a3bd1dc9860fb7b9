//! etcd's page `/metrics`, which is the only place where it tells its quota before version 3.6.

use std::pin::{Pin, pin};

use futures_util::future::{Either, poll_fn, select};
use hyper::Request;
use hyper::body::Body;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::endpoint::Endpoint;
use super::tls::Tls;
use crate::net::transport::Dial;

/// The page takes about 200 KB.
const MAX_LEN: usize = 16 << 20;

pub(super) struct Metrics(String);

impl Metrics {
    pub(super) async fn fetch(endpoint: &Endpoint) -> Option<Self> {
        let mut endpoint = endpoint.clone();
        endpoint.tls = endpoint.tls.as_ref().map(Tls::for_http_1);
        let (mut sender, connection) =
            http1::handshake(TokioIo::new(endpoint.dial().await.ok()?)).await.ok()?;
        let request = Request::get("/metrics")
            .header("host", endpoint.origin.authority()?.as_str())
            .body(String::new())
            .ok()?;
        let read = async move {
            let (mut body, mut page) = (sender.send_request(request).await.ok()?.into_body(), Vec::new());
            while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
                page.extend(frame.ok().filter(|_| page.len() < MAX_LEN)?.into_data().unwrap_or_default());
            }
            String::from_utf8(page).ok().map(Self)
        };
        match select(pin!(read), connection).await {
            Either::Left((page, _)) => page,
            Either::Right((_, read)) => read.await,
        }
    }

    /// The value of a metric that has no labels, unless it is 0.
    pub(super) fn get(&self, name: &str) -> Option<i64> {
        let value = self
            .0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<f64>().ok())?;
        Some(value as i64).filter(|&value| value != 0)
    }
}
