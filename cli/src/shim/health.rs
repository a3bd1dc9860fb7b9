//! `/livez`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use k8s_enc::config::Reloader;
use k8s_enc::kms::Kms;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::sync::watch;

use super::cluster::Cluster;
use super::listener::Listener;

#[derive(Clone)]
pub(crate) struct Health {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) reloader: Reloader,
    pub(crate) metrics: PrometheusHandle,
    pub(crate) is_stopping: watch::Sender<bool>,
}

impl Health {
    pub(crate) async fn serve(self, listener: Listener) -> Infallible {
        loop {
            let (client, this) = (TokioIo::new(listener.accept().await), self.clone());
            let service = service_fn(move |request| this.clone().answer(request));
            // The timer ends a connection that sends no request.
            tokio::spawn(Builder::new().timer(TokioTimer::new()).serve_connection(client, service));
        }
    }

    async fn answer(self, request: Request<Incoming>) -> hyper::http::Result<Response<Full<Bytes>>> {
        let (status, text) = match request.uri().path() {
            "/livez" => (StatusCode::OK, "ok\n".into()),
            "/readyz" => match self.faults().await.join("\n") {
                faults if faults.is_empty() => (StatusCode::OK, "ok\n".into()),
                faults => (StatusCode::SERVICE_UNAVAILABLE, faults + "\n"),
            },
            "/metrics" => (StatusCode::OK, self.metrics.render()),
            _ => (StatusCode::NOT_FOUND, "there are /livez, /readyz and /metrics\n".into()),
        };
        Response::builder().status(status).header(CONTENT_TYPE, "text/plain; charset=utf-8").body(text.into())
    }

    /// Each KMS is asked afresh, since its own health check would repeat a good answer for 20 s.
    async fn faults(&self) -> Vec<String> {
        let polls = Vec::from_iter(self.reloader.current().kms_providers().iter().map(Kms::poll));
        let mut faults = Vec::from_iter(
            join_all(polls).await.into_iter().filter_map(|poll| Some(poll.err()?.to_string())),
        );
        faults.extend(self.cluster.check_health().err());
        faults.extend(self.is_stopping.borrow().then(|| "the shim is stopping".into()));
        faults
    }
}
