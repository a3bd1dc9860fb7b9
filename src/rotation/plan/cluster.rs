//! One look at the servers and their file.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use crate::config::{Config, ProviderConfig};
use crate::error::{Error, Result, Verdict};
use crate::support::escape::quoted;

/// The result of [`Operator::look`](super::Operator::look).
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterState {
    pub(in crate::rotation) servers: Vec<ServerState>,
    pub(super) live_hash: Option<String>,
    /// How long a server may lag before its file is delivered once more, if that could help.
    pub(in crate::rotation) resend_after: Option<Duration>,
    /// Whether a roll-out does more than replace the live file, if that is known.
    pub(in crate::rotation) has_roll_out_command: Option<bool>,
}

/// What one API server tells.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerState {
    pub(in crate::rotation) hash: Option<String>,
    reloads: Option<u64>,
    refusals: Option<u64>,
    /// Why it gives no hash, or is not ready.
    trouble: Option<String>,
    pub(in crate::rotation) signs: Signs,
}

/// What a server tells beside its config, by which a job checks its arguments.
#[derive(Clone, Debug, Default)]
pub(in crate::rotation) struct Signs {
    /// Its hash is the sum of a file, and not the server's own word.
    pub(in crate::rotation) is_file_sum: bool,
    /// It is built on Kubernetes' own library, and so may have a second store.
    pub(in crate::rotation) is_kubernetes: bool,
    /// The hash of its Lease's name, if it keeps one in its store.
    pub(in crate::rotation) lease: Option<String>,
    /// The revision up to which it has followed its store's Leases.
    pub(in crate::rotation) revision: Option<i64>,
    /// The resources of which it has read a value.
    pub(in crate::rotation) resources: BTreeSet<String>,
    /// The KMS providers that it has called, and never with success.
    pub(in crate::rotation) unreached_kms: BTreeSet<String>,
    /// It was asked whether it is ready.
    pub(in crate::rotation) tells_readiness: bool,
    /// Whether it has a second store, if its readiness says.
    pub(in crate::rotation) has_second_store: Option<bool>,
}

/// A place that has a config.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    LiveFile,
    /// Counted from 1.
    Server(usize),
}

impl ClusterState {
    /// One state for **each** server, always in the same order.
    pub fn new(servers: Vec<ServerState>) -> Self {
        Self { servers, live_hash: None, resend_after: None, has_roll_out_command: None }
    }

    /// The hash that **each** server has loaded, as [`ServerState::new`] takes it, always in the same order.
    ///
    /// # Errors
    ///
    /// As for [`ServerState::new`].
    pub fn of_hashes(hashes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        hashes.into_iter().map(|hash| ServerState::new(hash.as_ref())).collect::<Result<_>>().map(Self::new)
    }

    /// The config that the servers will load when they next look or start.
    pub fn live_file(self, config: &Config) -> Self {
        Self { live_hash: Some(config.hash().into()), ..self }
    }

    /// Each place whose config is known, with its hash.
    pub(super) fn holders(&self) -> impl Iterator<Item = (Holder, &str)> {
        let servers = (1..).zip(&self.servers).map(|(number, server)| (Holder::Server(number), &server.hash));
        let all = servers.chain([(Holder::LiveFile, &self.live_hash)]);
        all.filter_map(|(holder, hash)| Some((holder, hash.as_deref()?)))
    }

    /// Whether there are servers, and each reports a hash that `fits`.
    pub(super) fn all_servers(&self, fits: impl Fn(&str) -> bool) -> bool {
        !self.servers.is_empty()
            && self.servers.iter().all(|server| server.hash.as_deref().is_some_and(&fits))
    }

    pub(super) fn are_all_up(&self) -> bool {
        !self.servers.is_empty() && self.servers.iter().all(ServerState::is_up)
    }

    /// The number of the first server that `fits`.
    pub(super) fn find(&self, fits: impl Fn(&Signs) -> bool) -> Option<usize> {
        self.servers.iter().position(|server| fits(&server.signs)).map(|position| position + 1)
    }

    /// A server that starts on a file whose KMS is down reports that file all the same. It counts as not ready.
    pub(in crate::rotation) fn note_unreached_kms<'c>(&mut self, file: impl Fn(&str) -> Option<&'c Config>) {
        for server in &mut self.servers {
            let Some(config) = server.hash.as_deref().and_then(&file) else { continue };
            for provider in config.rules().iter().flat_map(|rule| &rule.providers) {
                if let ProviderConfig::Kms(kms) = provider
                    && server.signs.unreached_kms.contains(&kms.name)
                {
                    server.trouble =
                        Some(format!("its metrics show that it cannot use the KMS {}", quoted(&kms.name)));
                }
            }
        }
    }

    /// What each server says that is not up with a hash that `fits`.
    pub(in crate::rotation) fn laggards(&self, fits: impl Fn(&str) -> bool) -> Option<String> {
        let lags = |server: &ServerState| !server.is_up() || !server.hash.as_deref().is_some_and(&fits);
        let laggards = (1..).zip(&self.servers).filter(|(_, server)| lags(server));
        let laggards: Vec<_> =
            laggards.map(|(number, server)| format!("server {number} {}", server.describe())).collect();
        (!laggards.is_empty()).then(|| laggards.join("; "))
    }

    /// Gives up on the servers that have not loaded `config`, once they have had `timeout` to.
    pub(in crate::rotation) fn check_timeout(
        &self,
        config: &Config,
        waited: Duration,
        timeout: Duration,
    ) -> Result<()> {
        if waited < timeout {
            return Ok(());
        }
        let (limit, wanted) = (timeout.as_secs(), config.hash());
        let laggards = self.laggards(|hash| hash == wanted).unwrap_or_default();
        let message =
            format!("gave up after {limit} s of waiting for every server to load {wanted}: {laggards}");
        let hint = "check that the servers read the file that was replaced; one that has a file of its own, or does not reload it, needs a roll-out command";
        Err(self.not_loaded(message).with_hint(hint))
    }

    /// The error for servers that lag.
    pub(in crate::rotation) fn not_loaded(&self, message: impl fmt::Display) -> Error {
        Error::incomplete(message).with_verdict(if self.are_all_up() {
            Verdict::Outdated
        } else {
            Verdict::Unreachable
        })
    }
}

impl ServerState {
    /// A server that has loaded the config with this hash, which is in its metric `last_config_info`. For a server
    /// that does not answer, give an empty one.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless it is 64 hex digits, with or without
    /// `sha256:`, or empty.
    pub fn new(hash: &str) -> Result<Self> {
        Ok(Self {
            hash: parse_hash(hash)?,
            reloads: None,
            refusals: None,
            trouble: None,
            signs: Signs::default(),
        })
    }

    /// The hash of its config, as [`Config::hash`] gives it.
    pub fn config_hash(&self) -> Option<&str> {
        self.hash.as_deref()
    }

    pub(in crate::rotation) fn silent(why: String) -> Self {
        Self { hash: None, reloads: None, refusals: None, trouble: Some(why), signs: Signs::default() }
    }

    /// How often it has loaded a new file, and how often it has refused one: its metric
    /// `automatic_reloads_total`, with the status `success` and `failure`.
    pub fn reloads(self, loaded: u64, refused: u64) -> Self {
        Self { reloads: Some(loaded), refusals: Some(refused), ..self }
    }

    /// It is not ready to serve, or does not answer, for this reason. A run waits for it.
    pub fn not_ready(self, why: impl Into<String>) -> Self {
        Self { trouble: Some(why.into()), ..self }
    }

    pub(super) fn has_refused_since(&self, earlier: &Self) -> bool {
        self.refusals.zip(earlier.refusals).is_some_and(|(now, before)| now > before)
    }

    /// Whether it has had a file between the two that it reported.
    pub(super) fn has_had_another_since(&self, earlier: &Self) -> bool {
        let seen = u64::from(self.hash != earlier.hash);
        self.reloads.zip(earlier.reloads).is_some_and(|(now, before)| now.saturating_sub(before) > seen)
    }

    pub(super) fn is_up(&self) -> bool {
        self.hash.is_some() && self.trouble.is_none()
    }

    /// The rest of a sentence about the server.
    fn describe(&self) -> String {
        match (&self.hash, &self.trouble) {
            (Some(hash), None) => format!("has {hash}"),
            (Some(_), Some(why)) => format!("is not ready ({why})"),
            (None, Some(why)) => format!("gives no hash ({why})"),
            (None, None) => "gives no hash".into(),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LiveFile => f.write_str("the live file"),
            Self::Server(number) => write!(f, "server {number}"),
        }
    }
}

/// As `sha256:` and lower-case hex, or `None` if it is empty.
fn parse_hash(hash: &str) -> Result<Option<String>> {
    match hash.strip_prefix("sha256:").unwrap_or(hash) {
        "" => Ok(None),
        hex if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Ok(Some(format!("sha256:{}", hex.to_ascii_lowercase())))
        }
        _ => Err(Error::invalid_input("a server's config hash is neither 64 hex digits nor empty")),
    }
}
