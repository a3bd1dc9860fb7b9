//! `system/tests` also compares these series with a real server's.

use std::fs;
use std::sync::Arc;

use k8s_enc::config::{Loader, ProviderConfig};
use k8s_enc::kms::Version;
use k8s_enc::metrics::Metrics;
use k8s_enc::testing::{FakeKms, Fault};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::support::configs::*;
use crate::support::*;

fn scrape(work: impl FnOnce(Loader, &FakeKms)) -> String {
    let (recorder, fake) = (PrometheusBuilder::new().build_recorder(), FakeKms::new());
    metrics::with_local_recorder(&recorder, || {
        work(loader(&fake).observer(Arc::new(Metrics::new(""))), &fake)
    });
    recorder.handle().render()
}

/// The value of the one series whose line has all of `parts`.
#[track_caller]
fn value(page: &str, parts: &[&str]) -> f64 {
    let lines: Vec<_> = page
        .lines()
        .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)))
        .collect();
    assert_eq!(lines.len(), 1, "{parts:?} in\n{page}");
    lines[0].rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn local_reads_and_writes_are_counted_at_both_levels() {
    let page = scrape(|loader, _| {
        let chain =
            loader.build(config("*.*", [gcm("key1", 1), ProviderConfig::Identity])).unwrap().chain("secrets");
        for stored in
            [&write(&chain, OBJECT)[..], OBJECT, b"k8s:enc:aesgcm:v1:key1:damaged", b"k8s:enc:other:v1:"]
        {
            _ = is_stale(&chain, stored);
        }
    });
    for (kind, prefix, status) in [
        ("to", "k8s:enc:aesgcm:v1:", "OK"),
        ("to", "key1:", "OK"),
        ("from", "k8s:enc:aesgcm:v1:", "OK"),
        ("from", "key1:", "unknown-non-grpc"),
        ("from", "identity", "OK"),
        ("from", "unknown", "unknown-non-grpc"),
    ] {
        let labels = format!(
            r#"resource="secrets",transformation_type="{kind}_storage",transformer_prefix="{prefix}",status="{status}""#
        );
        assert_eq!(value(&page, &["apiserver_storage_transformation_operations_total", &labels]), 1.0);
    }
    assert_eq!(value(&page, &["transformation_duration_seconds_count", "from_storage", "key1:"]), 1.0);
}

#[test]
fn kms_calls_caches_and_bad_key_ids_are_counted() {
    let page = scrape(|loader, fake| {
        for version in [Version::V1, Version::V2] {
            let [writer, reader] =
                [0, 1].map(|_| loader.build(config("secrets", [kms(version, "k")])).unwrap());
            assert_eq!(
                is_stale(&reader.chain("secrets"), &write(&writer.chain("secrets"), OBJECT)),
                Ok(false)
            );
            for fault in [Some(Fault::EmptyKeyId), Some(Fault::OversizedKeyId), Some(Fault::Down), None] {
                fake.set_fault(fault);
                _ = reader.kms_providers()[0].poll().wait();
            }
        }
    });
    for (parts, expected) in [
        (&["envelope_transformation_cache_misses_total"][..], 2.0),
        (&["data_key_generation_duration_seconds_count"], 1.0),
        (&["dek_cache_fill_percent"], 0.001),
        (&["dek_cache_inter_arrival_time_seconds_count", "to_storage"], 1.0),
        (&[r#"dek_source_cache_size{provider_name="k"}"#], 1.0),
        (&["invalid_key_id_from_status_total", r#"error="empty""#], 1.0),
        (&["invalid_key_id_from_status_total", r#"error="too_long""#], 1.0),
        (
            &["kms_operations_latency_seconds_count", "/v2.KeyManagementService/Status", "unknown-non-grpc"],
            1.0,
        ),
        (&["key_id_hash_total", "from_storage", "sha256:6ad4ff2bfd375211"], 1.0),
    ] {
        assert_eq!(value(&page, parts), expected, "{parts:?}");
    }
    assert!(value(&page, &["key_id_hash_status_last_timestamp_seconds"]) > 1.7e9);
}

#[test]
fn at_most_100_key_ids_become_labels() {
    let page = scrape(|loader, fake| {
        let registry = loader.build(config("secrets", [kms(Version::V2, "k")])).unwrap();
        for i in 0..150 {
            fake.set_key_id(i.to_string());
            registry.kms_providers()[0].poll().wait().unwrap();
        }
    });
    assert_eq!(
        (page.matches("key_id_hash=\"sha256:").count(), page.matches("key_id_hash=\"other").count()),
        (100, 1)
    );
}

#[test]
fn reloads_are_counted_and_one_hash_is_current() {
    let (old, new) = (config("secrets", [gcm("a", 1)]), config("secrets", [gcm("b", 1)]));
    let page = scrape(|loader, _| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, old.file()).unwrap();
        let reloader = loader.watch(file.path()).unwrap();
        for content in [b"broken", new.file(), new.file()] {
            fs::write(&file, content).unwrap();
            _ = reloader.reload().wait();
        }
    });
    assert_eq!([old, new].map(|config| value(&page, &["last_config_info", config.hash()])), [0.0, 1.0]);
    assert_eq!(
        ["success", "failure"].map(|status| value(&page, &["automatic_reloads_total", status])),
        [1.0, 1.0]
    );
}
