//! Asking API servers which config they have loaded.

use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;

use super::shell;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::rotation::scan::summary::incomplete;
use crate::rotation::scan::verdict;

const METRIC: &str = "apiserver_encryption_config_controller_last_config_info";
const COMMAND_LIMIT: Duration = Duration::from_secs(30);

/// The API servers of a cluster, each known by a shell command that prints its metrics, such as
/// `kubectl --server https://10.0.0.1:6443 get --raw /metrics`.
///
/// **Give one command for each server, and aim it at that server**, not at a load balancer. For a
/// server older than Kubernetes 1.34, which has no metric for its config, the command may instead print
/// the SHA-256 of the file that the server was started with, as `sha256sum` does.
///
/// Commands run through the shell as they are typed, side by side, for 30 s at most.
#[derive(Clone)]
pub struct Servers {
    commands: Vec<String>,
}

/// A server's hash, or why there is none.
pub(super) type Answer = Result<String, String>;

impl Servers {
    /// The servers that these commands ask.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if there is none.
    pub fn new(metrics_commands: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let commands: Vec<_> = metrics_commands.into_iter().map(Into::into).collect();
        if commands.is_empty() {
            return Err(Error::invalid_input("each API server needs a command that prints its metrics"));
        }
        Ok(Self { commands })
    }

    /// Whether every server has loaded `config`. Ask before a rewrite.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete), saying what each other server reports.
    pub async fn check_loaded(&self, config: &Config) -> Result<()> {
        let answers = self.ask().await;
        match describe_laggards(config, &answers) {
            None => Ok(()),
            Some(laggards) => Err(not_loaded(
                format_args!("not every server has loaded {}: {laggards}", config.hash()),
                &answers,
            )),
        }
    }

    pub(super) async fn ask(&self) -> Vec<Answer> {
        let outputs =
            join_all(self.commands.iter().map(|command| shell::output(command, COMMAND_LIMIT))).await;
        let answer = |output: Result<Vec<u8>, String>| {
            loaded_hash(&String::from_utf8_lossy(&output.map_err(|how| format!("its command {how}"))?))
        };
        outputs.into_iter().map(answer).collect()
    }
}

/// The commands may hold tokens, so only their number is shown.
impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Servers").field("len", &self.commands.len()).finish()
    }
}

/// What each server says that does not have `config`. Servers are counted from 1.
pub(super) fn describe_laggards(config: &Config, answers: &[Answer]) -> Option<String> {
    let describe = |(number, answer): (usize, &Answer)| match answer {
        Ok(hash) if hash == config.hash() => None,
        Ok(hash) => Some(format!("server {number} has {hash}")),
        Err(why) => Some(format!("server {number} gives no hash ({why})")),
    };
    let laggards: Vec<_> = (1..).zip(answers).filter_map(describe).collect();
    (!laggards.is_empty()).then(|| laggards.join("; "))
}

pub(super) fn not_loaded(message: impl fmt::Display, answers: &[Answer]) -> Error {
    let is_silent = answers.iter().any(Result::is_err);
    incomplete(message).with_verdict(if is_silent { verdict::UNREACHABLE } else { verdict::OUTDATED })
}

/// The hash in Prometheus text, or in what `sha256sum` prints.
fn loaded_hash(output: &str) -> Answer {
    let mut hashes: Vec<_> =
        output.lines().filter_map(|line| hash_in_sample(line).or_else(|| hash_alone(line))).collect();
    hashes.dedup();
    match &hashes[..] {
        [hex] => Ok(format!("sha256:{hex}")),
        [] => Err(format!(
            "its metrics have no {METRIC}; it has no config yet, or is older than Kubernetes 1.34"
        )),
        _ => Err("its command prints several hashes; give each server a command of its own".into()),
    }
}

/// From `METRIC{apiserver_id_hash="…",hash="sha256:…"} 1`. A config that has been replaced may have 0.
fn hash_in_sample(line: &str) -> Option<String> {
    let (labels, value) = line.strip_prefix(METRIC)?.strip_prefix('{')?.rsplit_once('}')?;
    let hash = labels.split(',').find_map(|label| label.trim().strip_prefix("hash=\"")?.strip_suffix('"'))?;
    let is_in_force = value.split_whitespace().next()?.parse::<f64>().ok()? != 0.0;
    hash_alone(hash).filter(|_| is_in_force)
}

fn hash_alone(line: &str) -> Option<String> {
    let word = line.split_whitespace().next()?;
    let hex = word.strip_prefix("sha256:").unwrap_or(word);
    (hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| hex.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_in_force_is_read_from_metrics_or_from_sha256sum() {
        let [a, b, c] = ["a", "b", "c"].map(|digit| digit.repeat(64));
        let sample = |hash: &str, value| {
            format!("{METRIC}{{apiserver_id_hash=\"sha256:{c}\",hash=\"sha256:{hash}\"}} {value}\n")
        };
        let other = sample(&b, "1").replace("encryption", "authentication");
        for output in [
            format!("# HELP {METRIC} words\n{other}{}", sample(&a, "1")),
            sample(&b, "0") + &sample(&a, "1.0 1700000000\r"),
            format!("{}  /etc/kubernetes/encryption.yaml\n", a.to_uppercase()),
            format!("sha256:{a}"),
        ] {
            assert_eq!(loaded_hash(&output), Ok(format!("sha256:{a}")), "{output}");
        }
        for output in ["", &other, &a[1..], &sample("zz", "1"), &sample(&a, "")] {
            assert!(loaded_hash(output).unwrap_err().contains("older than Kubernetes 1.34"), "{output}");
        }
        assert!(loaded_hash(&(sample(&a, "1") + &sample(&b, "1"))).unwrap_err().contains("several hashes"));
    }
}
