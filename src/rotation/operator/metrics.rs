//! Reading what a server tells: Prometheus text or the sum of a file, and its readiness.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::rotation::plan::{ServerState, Signs};
use crate::support::text::decode_start;

const CONFIG: &str = "apiserver_encryption_config_controller_last_config_info";
const RELOADS: &str = "apiserver_encryption_config_controller_automatic_reloads_total";
const KMS_CALLS: &str = "apiserver_envelope_encryption_kms_operations_latency_seconds_count";
const TRANSFORMATIONS: &str = "apiserver_storage_transformation_operations_total";
const START_TIME: &str = "process_start_time_seconds";

impl ServerState {
    /// A server whose page `/metrics` is `metrics`. That tells its config and its reloads, which store is its own, and whether it
    /// reaches its KMS plugins.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless the page has one config's hash, as from Kubernetes 1.34 on.
    pub fn from_metrics(metrics: &str) -> Result<Self> {
        Metrics::parse(metrics.as_bytes()).map(|metrics| metrics.state).map_err(Error::invalid_input)
    }

    /// It is ready, and has answered `/readyz?verbose` with `answer`. That tells whether it has a second etcd.
    pub fn ready(mut self, answer: &str) -> Self {
        self.signs.tells_readiness = true;
        self.signs.has_second_store =
            answer.contains("[+]etcd ok").then(|| answer.contains("]etcd-override-"));
        self
    }
}

pub(super) struct Metrics {
    pub(super) state: ServerState,
    /// The server's host and the time at which it started.
    pub(super) process: Option<String>,
}

struct Sample<'a> {
    labels: &'a str,
    value: f64,
}

impl Metrics {
    /// The error says why there is no hash.
    pub(super) fn parse(output: &[u8]) -> Result<Self, String> {
        let text = decode_start(output).0;
        // A config that has been replaced may stay, with the value 0.
        let in_force = Vec::from_iter(samples(&text, CONFIG).filter(|sample| sample.value != 0.0));
        let words = in_force.iter().filter_map(|sample| sample.label("hash"));
        // `sha256sum` prints a sum first, after a backslash if the name has one, and `openssl dgst` prints it last.
        let sums = text.lines().filter_map(|line| {
            line.trim_start_matches('\\').split_whitespace().find(|word| ServerState::new(word).is_ok())
        });
        let mut states = Vec::from_iter(
            words.chain(sums.map(String::from)).filter_map(|word| ServerState::new(&word).ok()),
        );
        states.dedup_by(|a, b| a.hash == b.hash);
        if states.len() > 1 {
            return Err("its command prints several hashes; give each server a command of its own".into());
        }
        let mut state = states.pop().ok_or_else(|| {
            format!("its metrics have no {CONFIG}; it has no config yet, or is older than Kubernetes 1.34")
        })?;
        // A counter appears when it first counts.
        let count = |status| {
            samples(&text, RELOADS)
                .find(|sample| sample.has("status", status))
                .map_or(0, |sample| sample.value as u64)
        };
        let host = in_force.first().and_then(|sample| sample.label("apiserver_id_hash"));
        state.signs = Signs { is_file_sum: in_force.is_empty(), ..signs(&text, host.clone()) };
        Ok(Self {
            state: state.reloads(count("success"), count("failure")),
            process: host
                .zip(samples(&text, START_TIME).next())
                .map(|(host, start)| format!("{host} {}", start.value)),
        })
    }
}

fn signs(text: &str, id_hash: Option<String>) -> Signs {
    let is_kubernetes = samples(text, "kubernetes_build_info").next().is_some();
    // An aggregated API server has the feature too, and stores no Lease.
    let of_leases = |name| {
        samples(text, name)
            .find(|sample| sample.has("group", "coordination.k8s.io") && sample.has("resource", "leases"))
    };
    let has_identity = samples(text, "kubernetes_feature_enabled")
        .any(|sample| sample.has("name", "APIServerIdentity") && sample.value != 0.0);
    // Kubernetes wraps a key with each KMS v2 as soon as it can.
    let has_worked = |call: &Sample<'_>| {
        call.has("grpc_status_code", "OK")
            && (!is_kubernetes || call.has("method_name", "/v2.KeyManagementService/Encrypt"))
    };
    let providers = |is_wanted: &dyn Fn(&Sample<'_>) -> bool| {
        BTreeSet::from_iter(
            samples(text, KMS_CALLS).filter(is_wanted).filter_map(|call| call.label("provider_name")),
        )
    };
    let reads =
        samples(text, TRANSFORMATIONS).filter(|sample| sample.has("transformation_type", "from_storage"));
    Signs {
        is_kubernetes,
        lease: id_hash.filter(|_| has_identity && of_leases("etcd_requests_total").is_some()),
        revision: of_leases("apiserver_watch_cache_resource_version").map(|sample| sample.value as i64),
        resources: reads.filter_map(|sample| sample.label("resource")).collect(),
        unreached_kms: &providers(&|_| true) - &providers(&has_worked),
        ..Signs::default()
    }
}

/// From each line `NAME{label="text",…} VALUE`, or `NAME VALUE`.
fn samples<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = Sample<'a>> {
    text.lines().filter_map(move |line| {
        let rest = line.strip_prefix(name)?;
        let (labels, value) = match rest.strip_prefix('{') {
            Some(rest) => rest.rsplit_once('}')?,
            None => ("", rest.strip_prefix(' ')?),
        };
        Some(Sample { labels, value: value.split_whitespace().next()?.parse().ok()? })
    })
}

impl Sample<'_> {
    /// Prometheus escapes a label's text as JSON would.
    fn label(&self, name: &str) -> Option<String> {
        let mut rest = self.labels;
        loop {
            let (found, after) = rest.split_once('=')?;
            let mut texts = serde_json::Deserializer::from_str(after).into_iter::<String>();
            let text = texts.next()?.ok()?;
            if found.trim_matches([',', ' ']) == name {
                return Some(text);
            }
            rest = &after[texts.byte_offset()..];
        }
    }

    fn has(&self, name: &str, text: &str) -> bool {
        self.label(name).is_some_and(|found| found == text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loaded_hash(output: &str) -> Result<String, String> {
        Metrics::parse(output.as_bytes()).map(|metrics| metrics.state.hash.unwrap())
    }

    #[test]
    fn the_hash_in_force_is_read_from_metrics_or_from_sha256sum() {
        let [a, b, c] = ["a", "b", "c"].map(|digit| digit.repeat(64));
        let sample = |hash: &str, value| {
            format!("{CONFIG}{{apiserver_id_hash=\"sha256:{c}\",hash=\"sha256:{hash}\"}} {value}\n")
        };
        let other = sample(&b, "1").replace("encryption", "authentication");
        for output in [
            format!("# HELP {CONFIG} words\n{other}{}", sample(&a, "1")),
            sample(&b, "0") + &sample(&a, "1.0 1700000000\r"),
            format!("{}  /etc/kubernetes/encryption.yaml\n", a.to_uppercase()),
            format!("sha256:{a}"),
            format!("\u{feff}SHA2-256(a b.yaml)= {a}\r\n"),
            format!("\\{a}  {b}"),
        ] {
            assert_eq!(loaded_hash(&output), Ok(format!("sha256:{a}")), "{output}");
        }
        for output in ["", &other, &a[1..], &sample("zz", "1"), &sample(&a, "")] {
            assert!(loaded_hash(output).unwrap_err().contains("older than Kubernetes 1.34"), "{output}");
        }
        assert!(loaded_hash(&(sample(&a, "1") + &sample(&b, "1"))).unwrap_err().contains("several hashes"));
    }
}
