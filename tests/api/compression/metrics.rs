//! Upstream's series.

use std::sync::Arc;

use k8s_enc::Chain;
use k8s_enc::compression::{Compressed, MAX_INFLATED_LEN, Rule};
use k8s_enc::metrics::Metrics;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::support::frames::*;
use crate::support::*;

#[test]
fn each_outcome_is_counted_under_upstreams_name() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let [pods, nodes] = [("pods", Rule::deflate(100).unwrap()), ("nodes", Rule::NONE)].map(|(name, rule)| {
        Compressed::new(Chain::identity(), name, rule).observer(Arc::new(Metrics::new("")))
    });
    let (long, longest) = (OBJECT.repeat(9), vec![b'a'; MAX_INFLATED_LEN + 1]);
    for plain in [&long[..], OBJECT, &longest, b"\0"] {
        pods.transform_to_storage(plain, &cx()).now().unwrap();
    }
    for stored in [&long[..], &frame(&long), b"\0", &forged(frame(&long), 1, 0), &forged(frame(&long), 4, 9)]
    {
        _ = pods.transform_from_storage(stored, &cx()).now();
    }
    for stored in [&long, &frame(&long)] {
        nodes.transform_from_storage(stored, &cx()).now().unwrap();
    }

    let page = recorder.handle().render();
    let series = page.lines().filter_map(|line| line.strip_prefix("apiserver_storage_compression_"));
    let mut counts = Vec::from_iter(series.filter(|line| line.contains("_total") || line.contains("_count")));
    counts.sort_unstable();
    assert_eq!(
        counts,
        [
            r#"duration_seconds_count{operation="from_storage"} 2"#,
            r#"duration_seconds_count{operation="to_storage"} 1"#,
            r#"format_errors_total{resource="pods"} 2"#,
            r#"inflation_wait_seconds_count 2"#,
            r#"operations_total{resource="nodes",operation="from_storage",outcome="deflate"} 1"#,
            r#"operations_total{resource="pods",operation="from_storage",outcome="deflate"} 1"#,
            r#"operations_total{resource="pods",operation="from_storage",outcome="unframed_legacy"} 1"#,
            r#"operations_total{resource="pods",operation="to_storage",outcome="deflate"} 1"#,
            r#"operations_total{resource="pods",operation="to_storage",outcome="stored"} 1"#,
            r#"operations_total{resource="pods",operation="to_storage",outcome="unframed_above_max"} 1"#,
            r#"operations_total{resource="pods",operation="to_storage",outcome="unframed_below_threshold"} 1"#,
            r#"rewrites_needed_total{resource="nodes",direction="to_unframed"} 1"#,
            r#"rewrites_needed_total{resource="pods",direction="to_framed"} 1"#,
            r#"unsupported_algorithm_total{resource="pods"} 1"#,
        ]
    );
}
