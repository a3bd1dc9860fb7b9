//! Asking API servers which config they have loaded.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::metrics::Metrics;
use super::shell;
use crate::config::Registry;
use crate::error::{Error, Result, Risk};
use crate::op::Op;
use crate::rotation::plan::{ClusterState, Leases, RealTime, ServerState, check_one_store};
use crate::rotation::scan::{Cancel, Scan};
use crate::rotation::store::Store;

const COMMAND_LIMIT: Duration = Duration::from_secs(30);
const METRICS: &str = "/metrics";
const READINESS: &str = "/readyz?verbose";

/// The API servers of a cluster, each known by a shell command that prints its metrics, such as
/// `kubectl --server https://10.0.0.1:6443 get --raw /metrics`.
///
/// **Give one command for each server, and aim it at that server**, not at a load balancer. For a
/// server older than Kubernetes 1.34, which has no metric for its config, the command may instead print
/// the SHA-256 of the file that the server was started with, as `sha256sum` does. A run then needs a
/// [roll-out command](super::FileOperator::roll_out_command) that restarts the server.
///
/// Commands run through the shell as they are typed, side by side, for 30 s at most. A program with an HTTP client
/// uses [`fetching`](Self::fetching) instead.
#[derive(Clone)]
pub struct Servers(Way);

#[derive(Clone)]
enum Way {
    /// There is a readiness command for each server, or none.
    Commands {
        metrics: Vec<String>,
        ready: Vec<String>,
    },
    Fetching(usize, Arc<dyn Fn(usize, &'static str) -> Op<String> + Send + Sync>),
}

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
        Ok(Self(Way::Commands { metrics: commands, ready: Vec::new() }))
    }

    /// `count` servers, of which `fetch` gets a page, by the server's position and a path such as `/metrics`. It keeps its own
    /// deadline, and fails unless the status is 200.
    pub fn fetching(
        count: usize,
        fetch: impl Fn(usize, &'static str) -> Op<String> + Send + Sync + 'static,
    ) -> Self {
        Self(Way::Fetching(count, Arc::new(fetch)))
    }

    /// Gives each server, in the same order, a command that succeeds only while it is ready, such as
    /// `kubectl --server https://10.0.0.1:6443 get --raw '/readyz?verbose'`.
    ///
    /// Its answer also tells whether the server has a second etcd.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless there is one for each server.
    pub fn ready_commands(self, commands: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let Way::Commands { metrics, .. } = self.0 else {
            return Err(Error::invalid_input("servers whose pages are fetched need no readiness command"));
        };
        let ready: Vec<_> = commands.into_iter().map(Into::into).collect();
        let (given, servers) = (ready.len(), metrics.len());
        if given != servers {
            return Err(Error::invalid_input(format_args!(
                "each server needs a readiness command of its own: there are {given} for {servers}"
            )));
        }
        Ok(Self(Way::Commands { metrics, ready }))
    }

    fn len(&self) -> usize {
        match &self.0 {
            Way::Commands { metrics, .. } => metrics.len(),
            Way::Fetching(count, _) => *count,
        }
    }

    pub(super) async fn ask(&self, cancel: &Cancel) -> Result<ClusterState> {
        if let Way::Commands { metrics, .. } = &self.0 {
            check_distinct(metrics.iter().map(Some))?;
        }
        let answers = join_all((0..self.len()).map(|server| self.ask_one(server, cancel))).await;
        check_distinct(answers.iter().map(|(_, process)| process.as_ref()))?;
        Ok(ClusterState::new(answers.into_iter().map(|(state, _)| state).collect()))
    }

    /// The server's state, and what tells its process from others. It is asked whether it is ready after it
    /// is asked for its config, so that the answer is not that of an earlier process.
    async fn ask_one(&self, server: usize, cancel: &Cancel) -> (ServerState, Option<String>) {
        let output = self.page(server, METRICS, cancel).await.unwrap_or(Ok(Vec::new()));
        let Metrics { state, process } = match output.and_then(|output| Metrics::parse(&output)) {
            Ok(metrics) => metrics,
            Err(why) => return (ServerState::silent(why), None),
        };
        let state = match self.page(server, READINESS, cancel).await {
            Some(Ok(answer)) => state.ready(&String::from_utf8_lossy(&answer)),
            Some(Err(why)) => state.ready("").not_ready(why),
            None => state,
        };
        (state, process)
    }

    /// `None` if there is no command for it.
    async fn page(
        &self,
        server: usize,
        path: &'static str,
        cancel: &Cancel,
    ) -> Option<Result<Vec<u8>, String>> {
        let (commands, name) = match &self.0 {
            Way::Commands { metrics, .. } if path == METRICS => (metrics, "command"),
            Way::Commands { ready, .. } => (ready, "readiness command"),
            Way::Fetching(_, fetch) => {
                return Some(
                    fetch(server, path).await.map(String::into_bytes).map_err(|error| error.to_string()),
                );
            }
        };
        let output = shell::output(commands.get(server)?, COMMAND_LIMIT, cancel).await;
        Some(output.map_err(|how| format!("its {name} {how}")))
    }
}

impl<S: Store> Scan<'_, S> {
    /// Checks that a write under `registry` would be readable by every API server that lives on this store. Call it before a
    /// [rewrite](Self::rewrite) or a repair; a plan makes the same checks by itself.
    ///
    /// Each of `servers` must have loaded that config, and must renew its Lease in this store, which must be its only one. No other
    /// server may be alive. With `None`, no server at all may be. Watching the leases can take 20 s.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete), saying what each other server reports or naming a [`Risk`];
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if two commands ask one server; or the store's error.
    pub async fn check_servers(&self, registry: &Registry, servers: Option<&Servers>) -> Result<()> {
        let (config, mut leases) = (registry.config(), Leases::default());
        let look = || async move {
            let Some(servers) = servers else { return Ok(ClusterState::new(Vec::new())) };
            let mut seen = servers.ask(&self.cancel).await?;
            seen.note_unreached_kms(|_| (!self.allows(Risk::UnconfirmedKms)).then_some(config));
            let Some(laggards) = seen.laggards(|hash| hash == config.hash()) else { return Ok(seen) };
            Err(seen.not_loaded(format_args!("not every server has loaded {}: {laggards}", config.hash())))
        };
        let seen = look().await?;
        self.store.identify().await?;
        leases.check(self, registry, &seen, true, &RealTime).await?;
        check_one_store(self, config, &seen).await?;
        leases.check_followed(self, &look().await?)
    }
}

fn check_distinct<'a>(marks: impl Iterator<Item = Option<&'a String>>) -> Result<()> {
    let mut numbers = HashMap::new();
    for (number, mark) in (1..).zip(marks) {
        if let Some(earlier) = mark.and_then(|mark| numbers.insert(mark, number)) {
            return Err(Error::invalid_input(format_args!(
                "servers {earlier} and {number} are one and the same; name each server once, by its own address"
            )));
        }
    }
    Ok(())
}

/// The commands may hold tokens, so only their number is shown.
impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Servers").field("len", &self.len()).finish()
    }
}
