//! `status`: whether a cluster is encrypted, by which key, and whether its servers agree.

mod servers;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use k8s_enc::rotation::Verdict;
use serde::Serialize;

use self::servers::Server;
use self::values::Values;
use crate::cluster::servers::Kubeconfig;
use crate::cluster::static_pod::CONFIG;
use crate::cluster::{NO_CONFIG, StoreFlags};
use crate::common::Result;
use crate::common::json::{self, join};
use crate::common::output::{say, shorten_hashes};
use crate::common::report::{Output, note_warnings};
use crate::common::risks::{RISKS, ValueRisks, way_on};

/// Says whether a cluster is encrypted, by which key, and whether its servers agree
///
/// It writes nothing. The exit status is 1 for a server that lacks the config, for plaintext in a resource that the config
/// encrypts, and for a value that does not open. Without a config, it is 1 for a Secret in plaintext.
#[derive(Parser)]
#[command(after_help = example!("status --endpoints http://127.0.0.1:2379 --config encryption.yaml --kubeconfig admin.conf"))]
pub(crate) struct Status {
    /// The config that the servers should have. With it, every value is opened
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    risks: ValueRisks,
    /// Do not hold the servers' lists and Leases against the store
    #[arg(long, help_heading = RISKS)]
    allow_unconfirmed_store: bool,
}

/// Something that is not as it should be.
#[derive(Serialize)]
struct Problem {
    verdict: String,
    message: String,
}

impl Problem {
    fn new(verdict: Verdict, message: String) -> Self {
        Self { verdict: verdict.to_string(), message }
    }

    fn of(error: &k8s_enc::Error) -> Self {
        Self::new(error.verdict(), format!("{error}{}", way_on(error)))
    }
}

#[derive(Serialize)]
struct StatusJson<'a> {
    problems: &'a [Problem],
    servers: &'a [Server],
    scan: Option<json::Summary<'a>>,
}

impl Status {
    pub(crate) async fn run(self) -> ExitCode {
        let mut output = Output::new(self.json);
        let result = self.report(&mut output).await;
        output.finish(result)
    }

    async fn report(&self, output: &mut Output) -> Result {
        let cluster = self.store.connect()?;
        let config = cluster.config_if_any(self.config.as_deref(), output)?;
        let values = Values::read(&cluster, config.as_ref(), self.risks.allowed()).await?;
        let (mut problems, mut servers) = (values.problems(), Vec::new());
        let at_stake = |resource: &str| {
            resource == "secrets" || config.as_ref().is_some_and(|config| config.has_key_for(resource))
        };
        if let Some(pod) = &cluster.pod {
            problems.extend(
                pod.flag(CONFIG).is_none().then(|| Problem::new(Verdict::Outdated, NO_CONFIG.into())),
            );
            problems.extend(
                pod.check_one_store(at_stake).err().map(|why| Problem::new(Verdict::Incomplete, why)),
            );
        }
        // What the store holds is worth telling even if no server can be asked.
        match self.kubeconfig.find_servers().await {
            Ok(found) => {
                servers = Server::ask(&found).await;
                problems.extend(servers::disagreements(&servers, config.as_ref()));
                if problems.is_empty() && !self.store.layout.kcp && !self.allow_unconfirmed_store {
                    problems.extend(servers::check_store(&cluster, &found, at_stake).await.err());
                }
            }
            Err(error) => problems.push(Problem::new(Verdict::Unreachable, error.to_string())),
        }

        if let Some(Problem { verdict, message }) = problems.first() {
            output.fail(verdict, message.clone());
            output.explains_itself();
        }
        let json =
            StatusJson { problems: &problems, servers: &servers, scan: values.summary().map(json::Summary) };
        output.print(&values.check_nothing_stale(), join(json::Census::new(&values.census), json), || {
            if problems.is_empty() {
                say(format_args!("{} {}", values.verdict(), servers::verdict(&servers, config.as_ref())))?;
            }
            problems.iter().try_for_each(|problem| {
                say(format_args!("Problem: {}.", shorten_hashes(&problem.message)))
            })?;
            note_warnings(&values.census);
            values.print().and_then(|()| servers::print(&servers))
        })
    }
}
