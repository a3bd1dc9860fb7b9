//! kube-apiserver's metrics, under its names and labels, through the `metrics` facade.
//!
//! ```
//! # #[cfg(feature = "config")] {
//! use std::sync::Arc;
//! use k8s_enc::{config::Loader, metrics::Metrics};
//!
//! let loader = Loader::new().observer(Arc::new(Metrics::new("apiserver-1")));
//! # }
//! ```
//!
//! Before the first read, install a recorder for version 0.25 of `metrics`, and give it the
//! [`buckets`]. This feature stays with that version, since another would not reach your recorder.
//!
//! | Prefix | Names |
//! |---|---|
//! | `apiserver_storage_` | `transformation_operations_total`, `transformation_duration_seconds`, `envelope_transformation_cache_misses_total`, `data_key_generation_duration_seconds`, `data_key_generation_failures_total` |
//! | `apiserver_envelope_encryption_` | `kms_operations_latency_seconds`, `key_id_hash_total`, `key_id_hash_last_timestamp_seconds`, `key_id_hash_status_last_timestamp_seconds`, `invalid_key_id_from_status_total`, `dek_source_cache_size`, `dek_cache_fill_percent`, `dek_cache_inter_arrival_time_seconds` |
//! | `apiserver_encryption_config_controller_` | `automatic_reloads_total`, `automatic_reload_last_timestamp_seconds`, `last_config_info` |
//!
//! As upstream does, a local provider counts each call twice: under `k8s:enc:aesgcm:v1:`, and under `key1:`.
//!
//! The names of compression's series start with `apiserver_storage_compression_`.
//!
//! | Name | Labels |
//! |---|---|
//! | `operations_total` | `resource`, `operation` and `outcome`. A value with no frame counts only if its resource is compressed. |
//! | `duration_seconds` | `operation` |
//! | `format_errors_total`, `unsupported_algorithm_total` | `resource` |
//! | `rewrites_needed_total` | `resource` and `direction` |
//! | `inflation_wait_seconds` | It has none, and always records 0. Upstream makes values queue, while here each is inflated on its caller's thread. |

mod compression;
mod handles;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::SystemTime;

use crossbeam_utils::sync::ShardedLock;
use metrics::{Counter, Gauge, Histogram, SharedString, counter, gauge, histogram};

use self::compression::Compression;
use self::handles::Handles;
use crate::error::Error;
use crate::observe::{Direction, Event, Observer};
use crate::support::clock::{HAS_CLOCK, Moment, SystemClock};
use crate::support::hash::sha256;
use crate::support::sync::locked;

const OPERATIONS: &str = "apiserver_storage_transformation_operations_total";
const DURATION: &str = "apiserver_storage_transformation_duration_seconds";
const CACHE_MISSES: &str = "apiserver_storage_envelope_transformation_cache_misses_total";
const KEY_GENERATION: &str = "apiserver_storage_data_key_generation_duration_seconds";
const KEY_GENERATION_FAILURES: &str = "apiserver_storage_data_key_generation_failures_total";
const KMS_LATENCY: &str = "apiserver_envelope_encryption_kms_operations_latency_seconds";
const KEY_ID_USES: &str = "apiserver_envelope_encryption_key_id_hash_total";
const KEY_ID_LAST_USE: &str = "apiserver_envelope_encryption_key_id_hash_last_timestamp_seconds";
const KEY_ID_LAST_STATUS: &str = "apiserver_envelope_encryption_key_id_hash_status_last_timestamp_seconds";
const INVALID_KEY_IDS: &str = "apiserver_envelope_encryption_invalid_key_id_from_status_total";
const SEED_CACHE_SIZE: &str = "apiserver_envelope_encryption_dek_source_cache_size";
const KEY_CACHE_FILL: &str = "apiserver_envelope_encryption_dek_cache_fill_percent";
const INTER_ARRIVAL: &str = "apiserver_envelope_encryption_dek_cache_inter_arrival_time_seconds";
const RELOADS: &str = "apiserver_encryption_config_controller_automatic_reloads_total";
const LAST_RELOAD: &str = "apiserver_encryption_config_controller_automatic_reload_last_timestamp_seconds";
const LAST_CONFIG: &str = "apiserver_encryption_config_controller_last_config_info";

const MAX_KEY_IDS: usize = 100;

/// Each histogram's name and upstream's bucket bounds. The facade leaves buckets to the exporter.
pub fn buckets() -> impl Iterator<Item = (&'static str, Vec<f64>)> {
    [(DURATION, 5e-6, 25), (KEY_GENERATION, 5e-6, 14), (KMS_LATENCY, 1e-4, 20), (INTER_ARRIVAL, 60.0, 10)]
        .into_iter()
        .map(|(name, first, count)| (name, first, 2_u32, count))
        .chain(compression::HISTOGRAMS)
        .map(|(name, first, factor, count)| {
            (name, (0..count).map(|i| first * f64::from(factor.pow(i))).collect())
        })
}

/// An [`Observer`] that records upstream's metrics.
///
/// The facade cannot delete a series. So the first 100 KMS key IDs get labels of their own and
/// later ones share `other`, and a replaced config's `last_config_info` is set to 0.
#[derive(Debug, Default)]
pub struct Metrics {
    server: SharedString,
    transformations: Handles<Vec<(Counter, Histogram)>>,
    compression: Compression,
    key_uses: Handles<(Counter, Gauge)>,
    key_id_hashes: ShardedLock<HashMap<String, SharedString>>,
    last_arrivals: Mutex<HashMap<Direction, Moment>>,
    config_hash: Mutex<Option<String>>,
}

impl Metrics {
    /// Metrics whose `apiserver_id_hash` label is the hash of `apiserver_id`.
    pub fn new(apiserver_id: &str) -> Self {
        Self { server: hash_label(apiserver_id), ..Self::default() }
    }

    fn key_id_hash(&self, key_id: &str) -> SharedString {
        let known = locked(self.key_id_hashes.read()).get(key_id).cloned();
        known.unwrap_or_else(|| match &mut *locked(self.key_id_hashes.write()) {
            full if full.len() >= MAX_KEY_IDS => "other".into(),
            hashes => hashes.entry(key_id.into()).or_insert_with(|| hash_label(key_id)).clone(),
        })
    }

    fn key_id_labels(&self, provider: &str, hash: SharedString) -> [(&'static str, SharedString); 3] {
        [("provider_name", owned(provider)), ("key_id_hash", hash), self.server_label()]
    }

    fn server_label(&self) -> (&'static str, SharedString) {
        ("apiserver_id_hash", self.server.clone())
    }
}

impl Observer for Metrics {
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Transformed { resource, direction, prefix, key_name, elapsed, error, .. } => {
                let (kind, status) = (type_label(direction), status(error));
                let register = |prefix: &str| {
                    let (kind, prefix) = (kind.clone(), ("transformer_prefix", owned(prefix)));
                    let duration =
                        error.is_none().then(|| histogram!(DURATION, &[kind.clone(), prefix.clone()]));
                    let labels = [("resource", owned(resource)), kind, prefix, ("status", status.clone())];
                    (counter!(OPERATIONS, &labels), duration.unwrap_or_else(Histogram::noop))
                };
                let prefixes = prefix_labels(direction, prefix, key_name);
                let [outer, inner] = prefixes.map(Option::unwrap_or_default);
                self.transformations.with(
                    &[resource, &kind.1, &status, outer, inner],
                    || prefixes.into_iter().flatten().map(register).collect(),
                    |levels| {
                        for (operations, duration) in levels {
                            operations.increment(1);
                            duration.record(elapsed);
                        }
                    },
                );
            }
            Event::Framed { resource, direction, framing, stale, elapsed, .. } => {
                self.compression.record(resource, direction, framing, stale, elapsed);
            }
            Event::FrameRefused { resource, error, .. } => compression::record_refusal(resource, error),
            Event::KmsCalled { provider, method, elapsed, error } if method.starts_with("/v2.") => {
                let (provider, code) = (owned(provider), status(error));
                histogram!(KMS_LATENCY, "provider_name" => provider, "method_name" => method, "grpc_status_code" => code)
                    .record(elapsed);
            }
            Event::KmsCalled { .. } => {}
            Event::KmsUsed { provider, direction, key_id: Some(key_id) } => {
                let (kind, hash) = (type_label(direction), self.key_id_hash(key_id));
                let register = || {
                    let [provider, hash, server] = self.key_id_labels(provider, hash.clone());
                    let labels = [kind.clone(), provider, hash, server];
                    (counter!(KEY_ID_USES, &labels), gauge!(KEY_ID_LAST_USE, &labels))
                };
                self.key_uses.with(&[provider, &kind.1, &hash], register, |(uses, last_use)| {
                    uses.increment(1);
                    last_use.set(unix_time());
                });
            }
            Event::KmsUsed { direction, key_id: None, .. } => {
                let now = Moment::now(&SystemClock);
                let last = locked(self.last_arrivals.lock()).insert(direction, now).unwrap_or(now);
                histogram!(INTER_ARRIVAL, &[type_label(direction)])
                    .record(now.since(last).unwrap_or_default());
            }
            Event::KmsStatus { provider, key_id, valid: true } => {
                gauge!(KEY_ID_LAST_STATUS, &self.key_id_labels(provider, self.key_id_hash(key_id)))
                    .set(unix_time());
            }
            Event::KmsStatus { provider, key_id, valid: false } => {
                let why = if key_id.is_empty() { "empty" } else { "too_long" };
                counter!(INVALID_KEY_IDS, "provider_name" => owned(provider), "error" => why).increment(1);
            }
            Event::KmsCacheMissed { .. } => counter!(CACHE_MISSES).increment(1),
            Event::KmsCacheChanged { provider, seeds: true, len, .. } => {
                gauge!(SEED_CACHE_SIZE, "provider_name" => owned(provider)).set(len as f64);
            }
            // A fraction, despite its name, as upstream's is.
            Event::KmsCacheChanged { len, capacity, .. } => {
                gauge!(KEY_CACHE_FILL).set(len as f64 / capacity.max(1) as f64)
            }
            Event::DataKeyGenerated { elapsed, error: None } => histogram!(KEY_GENERATION).record(elapsed),
            Event::DataKeyGenerated { .. } => counter!(KEY_GENERATION_FAILURES).increment(1),
            Event::ConfigLoaded { hash, .. } => {
                let info = |hash: &str| gauge!(LAST_CONFIG, &[self.server_label(), ("hash", owned(hash))]);
                let mut last = locked(self.config_hash.lock());
                if let Some(replaced) = &*last {
                    info(replaced).set(0);
                }
                *last = Some(hash.into());
                info(hash).set(1);
            }
            Event::Reloaded { error } => {
                let labels = [
                    ("status", if error.is_none() { "success" } else { "failure" }.into()),
                    self.server_label(),
                ];
                counter!(RELOADS, &labels).increment(1);
                gauge!(LAST_RELOAD, &labels).set(unix_time());
            }
        }
    }
}

/// Upstream nests a local provider's keys in a chain of their own, and counts both levels.
fn prefix_labels<'a>(
    direction: Direction,
    prefix: Option<&'a str>,
    key_name: Option<&str>,
) -> [Option<&'a str>; 2] {
    let provider_len = |prefix: &str, name: &str| prefix.len().checked_sub(name.len() + 1);
    match (prefix, direction) {
        (None, _) => [Some("unknown"), None],
        (Some(""), Direction::FromStorage) => [Some("identity"), None],
        (Some(prefix), _) => {
            match key_name.and_then(|name| prefix.split_at_checked(provider_len(prefix, name)?)) {
                Some((provider, key)) => [Some(provider), Some(key)],
                None => [Some(prefix), None],
            }
        }
    }
}

fn direction_name(direction: Direction) -> &'static str {
    match direction {
        Direction::FromStorage => "from_storage",
        Direction::ToStorage => "to_storage",
    }
}

fn type_label(direction: Direction) -> (&'static str, SharedString) {
    ("transformation_type", direction_name(direction).into())
}

/// A gRPC code's name here is Go's.
fn status(error: Option<&Error>) -> SharedString {
    let name = |error: &Error| {
        error.grpc_code().map_or("unknown-non-grpc".into(), |code| format!("{code:?}").into())
    };
    error.map_or("OK".into(), name)
}

fn hash_label(text: &str) -> SharedString {
    if text.is_empty() { "".into() } else { SharedString::from_shared(sha256(text.as_bytes()).into()) }
}

fn owned(text: &str) -> SharedString {
    text.to_owned().into()
}

fn unix_time() -> f64 {
    if HAS_CLOCK { SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() } else { 0.0 }
}
