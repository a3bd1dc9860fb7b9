//! A whole rotation.

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args};
use k8s_enc::config::Config;
use k8s_enc::rotation::{FileOperator, Plan, RewriteOptions, Risk, SavedRun, ServerState, Stage, Summary};
use serde::Serialize;

use super::operator::Attended;
use super::plans::{Goal, PlanJson};
use super::progress::{print_stages_left, stages_left, state_beside};
use super::servers::ServerFlags;
use super::snapshots::{Snapshot, Snapshots};
use crate::cluster::api::{ApiServer, Page};
use crate::cluster::{Cluster, StoreFlags};
use crate::common::json::{self, join};
use crate::common::k3s::Managed;
use crate::common::keys::{Usage, usages};
use crate::common::output::{counted, note, say, shell_word, warn};
use crate::common::progress::was_interrupted;
use crate::common::report::{Output, note_findings};
use crate::common::risks::{RISKS, ValueRisks, chosen};
use crate::common::{Result, loader};

const SNAPSHOTS: &str = "Snapshots (choose one)";
const COMMANDS: &str = "Commands, for what the run cannot do by itself";

/// A server that follows its file has this among its checks of readiness.
const RELOAD_HOOK: &str = "poststarthook/start-encryption-provider-config-automatic-reload";

#[derive(Args)]
#[command(group(ArgGroup::new("named").required(true).args(["kubeconfig", "metrics_cmd"])))]
#[command(group(ArgGroup::new("snapshots").required(true).args(["snapshot_dir", "snapshot_cmd", "no_snapshot"])))]
pub(crate) struct Run {
    /// The file that the API servers read. It is replaced three times
    #[arg(long, value_name = "LIVE_FILE", required_unless_present = "manifest")]
    config: Option<PathBuf>,
    #[command(flatten)]
    goal: Goal,
    /// Keep progress in this file, which holds the keys. The default is the config's path and .rotation.json
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Make the checks, print the stages and the number of values to rewrite, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// At most this many writes a second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Let writes under the old key land for this long after the last server has the new one; 0 turns that off
    #[arg(long, value_name = "SECONDS", default_value_t = 45)]
    drain: u64,
    /// Give up on the roll-out command, or on the servers' loading a file, after this long. The default is 600, or 180
    /// with --kubeconfig and no --roll-out-cmd
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Save a snapshot here before the rotation, and a compacted and defragmented one before the old keys go
    #[arg(long, value_name = "DIR", help_heading = SNAPSHOTS)]
    snapshot_dir: Option<PathBuf>,
    /// A command that compacts, defragments and backs the store up, before the old keys go
    #[arg(long, value_name = "CMD", help_heading = SNAPSHOTS)]
    snapshot_cmd: Option<String>,
    /// Take none, and leave the old values in the store's history
    #[arg(long, help_heading = SNAPSHOTS)]
    no_snapshot: bool,
    /// A command to run each time the file has been replaced, to copy it or to restart servers
    #[arg(long, value_name = "CMD", help_heading = COMMANDS)]
    roll_out_cmd: Option<String>,
    /// A command that rewrites every encrypted object through the API, in place of the run's own writes
    #[arg(long, value_name = "CMD", conflicts_with = "rate", help_heading = COMMANDS)]
    rewrite_cmd: Option<String>,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    servers: ServerFlags,
    #[command(flatten)]
    managed: Managed,
    #[command(flatten)]
    risks: ValueRisks,
    /// Go on although the rotation began at other endpoints. These must be the store that the servers use
    #[arg(long, help_heading = RISKS)]
    forget_store: bool,
    /// Begin although a server does not answer, or is not ready
    #[arg(long, help_heading = RISKS)]
    allow_silent_servers: bool,
    /// Believe a --metrics-cmd that prints the sum of a file, although there is no --roll-out-cmd
    #[arg(long, help_heading = RISKS)]
    allow_file_sums: bool,
}

#[derive(Serialize)]
struct RunJson<'a> {
    archive: Option<String>,
    snapshots: &'a [Snapshot],
    scan: Option<json::Summary<'a>>,
    #[serde(flatten)]
    dry_run: Option<DryRunJson>,
}

#[derive(Serialize)]
struct DryRunJson {
    stages: Vec<String>,
    to_rewrite: u64,
}

impl Run {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let cluster = self.store.connect()?;
        let (live, found) = (cluster.config_path(self.config.as_deref())?, self.servers.find().await?);
        let state = self.state.clone().unwrap_or_else(|| state_beside(&live));
        let file = self.operator(&live, &state, &found)?;
        let unfinished =
            SavedRun::read(&state).ok().map(|saved| saved.plan).filter(|plan| plan.stage() != Stage::Done);
        let mut plan = self.plan(&file, unfinished.as_ref(), output)?;
        output.load_config(&live)?;
        let has_begun = unfinished.is_some_and(|saved| saved.target().hash() == plan.target().hash());
        if !has_begun && !self.allow_silent_servers {
            check_servers_have_a_config(&found, &live).await?;
        }
        if self.roll_out_cmd.is_none() && plan.changes_the_file() {
            check_servers_reload(&cluster, &found).await?;
        }
        for resource in plan.added().rules().iter().flat_map(|rule| &rule.resources) {
            if plan.added().writes_encrypted(resource) && !plan.target().writes_encrypted(resource) {
                warn(format_args!("the target stores {resource:?} in plaintext"));
            }
        }

        let own = chosen([
            (Risk::SilentServers, self.allow_silent_servers),
            (Risk::FileSums, self.allow_file_sums),
        ]);
        let mut allowed = [own, self.servers.allowed(), self.risks.allowed()].concat();
        allowed.extend(self.managed.allowed(&cluster.store, plan.target(), plan.current_hash()).await?);
        // Lists say which resources are in a second etcd, where a server's readiness says only that it has one.
        let listing =
            if self.store.layout.kcp || allowed.contains(&Risk::SecondStore) { &[] } else { &found[..] };
        allowed.extend((!listing.is_empty()).then_some(Risk::SecondStore));
        let snapshots = match &self.snapshot_dir {
            Some(folder) => Some(Snapshots::new(&cluster, folder, &allowed).await?),
            None => None,
        };
        let mut operator =
            Attended { file, snapshots, cluster: &cluster, listing, plan: plan.clone(), has_begun };

        let scan = cluster.scan(|_| {}).allow(allowed.clone());
        let options =
            RewriteOptions::new().rate_limit(self.rate.unwrap_or(0)).drain(Duration::from_secs(self.drain));
        let ending = match self.dry_run {
            true => match plan.rehearse(&scan, &loader(), options, &mut operator).await {
                Ok(summary) => operator.check_lists().await.map(|()| Some(summary)),
                Err(error) => Err(error),
            },
            false => plan.run(&scan, &loader(), options, &mut operator).await.map(|()| None),
        };
        report(&plan, &operator, ending, output)
    }

    fn operator(&self, live: &Path, state: &Path, found: &[ApiServer]) -> Result<FileOperator> {
        let servers = self.servers.servers(found, true)?.ok_or("give --kubeconfig or --metrics-cmd")?;
        // A server that shares the file looks at it once a minute.
        let timeout =
            self.timeout.unwrap_or(if found.is_empty() || self.roll_out_cmd.is_some() { 600 } else { 180 });
        let operator =
            FileOperator::new(live, state, servers, self.snapshot_cmd.as_deref().unwrap_or("true"))?
                .timeout(Duration::from_secs(timeout))
                .on_status(|status| note(status));
        let operator = self.roll_out_cmd.iter().fold(operator, FileOperator::roll_out_command);
        Ok(self.rewrite_cmd.iter().fold(operator, FileOperator::rewrite_command))
    }

    fn plan(&self, operator: &FileOperator, unfinished: Option<&Plan>, output: &mut Output) -> Result<Plan> {
        let mut plan = match (&self.goal, unfinished) {
            (Goal { target: Some(target), .. }, _) => operator.plan_target(&output.load_config(target)?)?,
            (Goal { new_key: None, .. }, Some(unfinished)) => {
                note("going on with the rotation that was interrupted");
                operator.plan_target(unfinished.target())?
            }
            (goal, _) => operator.plan_new_key(&goal.key_name())?,
        };
        if self.forget_store {
            plan.forget_store();
        }
        Ok(plan)
    }
}

/// Here and below, a server that does not answer is left to the run's own checks.
async fn check_servers_have_a_config(servers: &[ApiServer], live: &Path) -> Result {
    for server in servers {
        let metrics = server.page("/metrics").await.and_then(Page::if_ok);
        if metrics.is_ok_and(|metrics| ServerState::from_metrics(&metrics).is_err()) {
            return Err(format!(
                "nothing was changed: {} tells of no config; restart it with --encryption-provider-config={}, or if it is older than \
                 Kubernetes 1.34, give --metrics-cmd",
                server.url,
                shell_word(&path::absolute(live)?.to_string_lossy())
            )
            .into());
        }
    }
    Ok(())
}

async fn check_servers_reload(cluster: &Cluster, servers: &[ApiServer]) -> Result {
    let mut why = cluster.pod.as_ref().and_then(|pod| pod.why_it_would_not_reload());
    for server in servers {
        if server
            .page("/readyz?verbose")
            .await
            .and_then(Page::if_ok)
            .is_ok_and(|text| !text.contains(RELOAD_HOOK))
        {
            why.get_or_insert(format!(
                "{} runs without --encryption-provider-config-automatic-reload",
                server.url
            ));
        }
    }
    if why.is_none() && servers.len() > 1 {
        note("unless the servers share this very file, a --roll-out-cmd is needed, which copies it to each");
    }
    let advice = "so a --roll-out-cmd is needed, which restarts the servers one at a time";
    why.map_or(Ok(()), |why| Err(format!("nothing was changed: {why}, {advice}").into()))
}

fn report(
    plan: &Plan,
    operator: &Attended<'_>,
    ending: k8s_enc::Result<Option<Summary>>,
    output: &mut Output,
) -> Result {
    let (rehearsal, ending) = (ending.clone().ok().flatten(), ending.map(drop));
    let snapshots = operator.snapshots.as_ref().map_or(&[][..], |snapshots| &snapshots.taken);
    let (archive, scan) =
        (operator.file.archive_path(plan).filter(|path| path.exists()), operator.file.last_scan());
    let success = match &rehearsal {
        Some(summary) => format!(
            "The checks pass, and {} would be rewritten. Nothing was changed.",
            counted(summary.stale, "value")
        ),
        None => format!(
            "The rotation is done: every server has loaded {}, and no value is stale.",
            plan.target().hash()
        ),
    };
    output.lead(&ending, success)?;
    scan.into_iter().for_each(note_findings);
    let fields = RunJson {
        archive: archive.as_ref().map(|path| path.display().to_string()),
        snapshots,
        scan: scan.map(json::Summary),
        dry_run: rehearsal.as_ref().map(|summary| DryRunJson {
            stages: stages_left(plan).map(|stage| stage.to_string()).collect(),
            to_rewrite: summary.stale,
        }),
    };
    let text = || {
        if rehearsal.is_some() {
            return say("").and_then(|()| print_stages_left(plan));
        }
        if ending.is_ok() {
            print_result(plan.target(), archive.as_deref())?;
        } else if was_interrupted() {
            say("Run the same command to go on.")?;
        }
        snapshots.iter().try_for_each(|snapshot| say(snapshot.describe()))
    };
    output.print(&ending, join(PlanJson::new(plan), fields), text)?;
    Ok(ending?)
}

fn print_result(config: &Config, archive: Option<&Path>) -> Result {
    for Usage { resources, writer, .. } in usages(config) {
        writer.map_or(Ok(()), |key| say(format_args!("That config writes {resources} with {key}.")))?;
    }
    let has_old_keys =
        |path: &&Path| Config::load(path).is_ok_and(|archive| archive.rules() != config.rules());
    archive.filter(has_old_keys).map_or(Ok(()), |archive| {
        say(format_args!("The old keys are in {archive:?}. Older backups need them, so keep that file, and apart from those."))
    })
}
