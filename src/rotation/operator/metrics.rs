//! Reading what a server's command prints: Prometheus text, or the sum of a file.

use crate::rotation::plan::ServerState;
use crate::support::text::decode_start;

const CONFIG: &str = "apiserver_encryption_config_controller_last_config_info";
const RELOADS: &str = "apiserver_encryption_config_controller_automatic_reloads_total";
const START_TIME: &str = "process_start_time_seconds";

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
        let samples = |name| text.lines().filter_map(move |line| Sample::parse(line, name));
        // A config that has been replaced may stay, with the value 0.
        let in_force: Vec<_> = samples(CONFIG).filter(|sample| sample.value != 0.0).collect();
        let words = in_force.iter().filter_map(|sample| sample.label("hash"));
        // `sha256sum` prints a sum first, after a backslash if the name has one, and `openssl dgst` prints it last.
        let sums = text.lines().filter_map(|line| {
            line.trim_start_matches('\\').split_whitespace().find(|word| ServerState::new(word).is_ok())
        });
        let mut states: Vec<_> = words.chain(sums).filter_map(|word| ServerState::new(word).ok()).collect();
        states.dedup_by(|a, b| a.hash == b.hash);
        if states.len() > 1 {
            return Err("its command prints several hashes; give each server a command of its own".into());
        }
        let state = states.pop().ok_or_else(|| {
            format!("its metrics have no {CONFIG}; it has no config yet, or is older than Kubernetes 1.34")
        })?;
        // A counter appears when it first counts.
        let count = |status| {
            samples(RELOADS)
                .find(|sample| sample.label("status") == Some(status))
                .map_or(0, |sample| sample.value as u64)
        };
        let host = in_force.first().and_then(|sample| sample.label("apiserver_id_hash"));
        Ok(Self {
            state: state.reloads(count("success"), count("failure")),
            process: host
                .zip(samples(START_TIME).next())
                .map(|(host, start)| format!("{host} {}", start.value)),
        })
    }
}

impl<'a> Sample<'a> {
    /// From `NAME{label="text",…} VALUE`, or `NAME VALUE`.
    fn parse(line: &'a str, name: &str) -> Option<Self> {
        let rest = line.strip_prefix(name)?;
        let (labels, value) = match rest.strip_prefix('{') {
            Some(rest) => rest.rsplit_once('}')?,
            None => ("", rest.strip_prefix(' ')?),
        };
        Some(Self { labels, value: value.split_whitespace().next()?.parse().ok()? })
    }

    fn label(&self, name: &str) -> Option<&'a str> {
        self.labels
            .split(',')
            .find_map(|label| label.trim().strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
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
