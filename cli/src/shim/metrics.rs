//! kube-apiserver's metrics of encryption, as Prometheus text.

use std::time::{Duration, SystemTime};

use k8s_enc::metrics::{Metrics, buckets};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

use crate::common::Result;

/// The exporter keeps each sample until it is next scraped or tidied.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Gives what records the metrics, and what renders them. `rotate run` tells two servers apart by `id` and the
/// time at which they started.
pub(crate) fn install(id: &str) -> Result<(Metrics, PrometheusHandle)> {
    let mut builder = PrometheusBuilder::new();
    for (name, buckets) in buckets() {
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
    Ok((Metrics::new(id), exporter))
}
