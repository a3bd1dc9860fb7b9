//! kube-apiserver's metrics of encryption, as Prometheus text.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_enc::{Event, Observer};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

use crate::common::Result;

/// The exporter keeps each sample until it is next scraped or tidied.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Metrics {
    recorder: k8s_enc::metrics::Metrics,
    exporter: PrometheusHandle,
}

impl Metrics {
    /// `rotate run` tells two servers apart by `id` and the time at which they started.
    pub(crate) fn install(id: &str) -> Result<Arc<Self>> {
        let mut builder = PrometheusBuilder::new();
        for (name, buckets) in k8s_enc::metrics::buckets() {
            builder = builder.set_buckets_for_metric(Matcher::Full(name.into()), &buckets)?;
        }
        let exporter = builder.install_recorder()?;
        metrics::gauge!("process_start_time_seconds").set(SystemTime::UNIX_EPOCH.elapsed()?);

        let tidied = exporter.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(UPKEEP_INTERVAL).await;
                tidied.run_upkeep();
            }
        });
        Ok(Arc::new(Self { recorder: k8s_enc::metrics::Metrics::new(id), exporter }))
    }

    pub(crate) fn render(&self) -> String {
        self.exporter.render()
    }
}

impl Observer for Metrics {
    fn observe(&self, event: &Event<'_>) {
        self.recorder.observe(event);
    }
}
