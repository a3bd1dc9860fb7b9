//! A whole rotation, and where one stands: run and status.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args};
use k8s_enc::rotation::{FileOperator, Plan, RewriteOptions, Risk, SavedRun, Stage, Summary};
use serde::Serialize;

use super::plans::{Goal, PlanJson};
use super::scans::Etcd;
use super::servers::ServerFlags;
use crate::common::json::{self, join};
use crate::common::k3s::Managed;
use crate::common::output::{note, say, shorten_hashes};
use crate::common::report::{Output, note_findings};
use crate::common::risks::{ValueRisks, chosen};
use crate::common::table::print_table;
use crate::common::{Result, load_config, loader};

#[derive(Args)]
#[command(group(ArgGroup::new("named").required(true).arg("metrics_cmd")))]
pub(crate) struct Run {
    #[command(flatten)]
    etcd: Etcd,
    /// The file that the API servers read. It is replaced three times
    #[arg(long, value_name = "LIVE_FILE")]
    config: PathBuf,
    #[command(flatten)]
    goal: Goal,
    /// Keep progress in this file, and resume from it. It holds the keys
    #[arg(long, value_name = "FILE")]
    state: PathBuf,
    #[command(flatten)]
    servers: ServerFlags,
    /// A command that compacts, defragments and backs etcd up, before the old keys go
    #[arg(long, value_name = "CMD")]
    snapshot_cmd: String,
    /// A command to run each time the file has been replaced, to copy it or to restart servers
    #[arg(long, value_name = "CMD")]
    roll_out_cmd: Option<String>,
    /// A command that rewrites every encrypted object through the API. Then etcd is only read
    #[arg(long, value_name = "CMD", conflicts_with = "rate")]
    rewrite_cmd: Option<String>,
    /// Let writes under the old key land for this long after the last server has the new one; 0 turns that off
    #[arg(long, value_name = "SECONDS", default_value_t = 45)]
    drain: u64,
    /// Make the checks, print the stages and the number of values to rewrite, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// At most this many writes a second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Give up when the roll-out command has not ended, or the servers have not loaded a file, after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u64,
    /// Go on although the rotation began at other endpoints. These must be the store that the servers use
    #[arg(long)]
    forget_store: bool,
    /// Begin although a server does not answer, or is not ready
    #[arg(long)]
    allow_silent_servers: bool,
    /// Believe a --metrics-cmd that prints the sum of a file, although there is no --roll-out-cmd
    #[arg(long)]
    allow_file_sums: bool,
    #[command(flatten)]
    managed: Managed,
    #[command(flatten)]
    risks: ValueRisks,
}

#[derive(Serialize)]
struct RunJson<'a> {
    archive: Option<String>,
    scan: Option<json::Summary<'a>>,
    #[serde(flatten)]
    dry_run: Option<DryRunJson>,
}

#[derive(Serialize)]
struct DryRunJson {
    stages: Vec<String>,
    to_rewrite: u64,
}

#[derive(Serialize)]
struct StatusJson {
    archive: Option<String>,
    running: bool,
}

pub(crate) async fn run(args: &Run, output: &mut Output) -> Result {
    let store = args.etcd.connection.connect()?;
    let mut operator = args.operator()?;
    let mut plan = match &args.goal.target {
        Some(target) => operator.plan_target(&load_config(target)?)?,
        None => operator.plan_new_key(args.goal.new_key.as_deref().unwrap_or_default())?,
    };
    if args.forget_store {
        plan.forget_store();
    }

    let own =
        chosen([(Risk::SilentServers, args.allow_silent_servers), (Risk::FileSums, args.allow_file_sums)]);
    let scan =
        args.etcd.scan(&store, |_| {})?.allow([own, args.servers.allowed(), args.risks.allowed()].concat());
    let scan = scan.allow(args.managed.allowed(&store, plan.target(), plan.current_hash()).await?);

    let options =
        RewriteOptions::new().rate_limit(args.rate.unwrap_or(0)).drain(Duration::from_secs(args.drain));
    let ending = match args.dry_run {
        true => plan.rehearse(&scan, &loader(), options, &mut operator).await.map(Some),
        false => plan.run(&scan, &loader(), options, &mut operator).await.map(|()| None),
    };
    if let Some(summary) = operator.last_scan() {
        note_findings(summary);
    }
    let rehearsal = ending.as_ref().ok().and_then(Option::as_ref);
    let fields = RunJson {
        archive: operator
            .archive_path(&plan)
            .filter(|path| path.exists())
            .map(|path| path.display().to_string()),
        scan: operator.last_scan().map(json::Summary),
        dry_run: rehearsal.map(|summary| DryRunJson {
            stages: stages_left(&plan).map(|stage| stage.to_string()).collect(),
            to_rewrite: summary.stale,
        }),
    };
    let text = || match &ending {
        Ok(None) => print_success(&plan, &operator),
        Ok(Some(summary)) => print_rehearsal(&plan, summary),
        Err(_) => Ok(()),
    };
    output.print(&ending.clone().map(drop), join(PlanJson::new(&plan), fields), text)?;
    Ok(ending.map(drop)?)
}

impl Run {
    fn operator(&self) -> Result<FileOperator> {
        let servers = self.servers.servers()?.ok_or("give --metrics-cmd")?;
        let mut operator = FileOperator::new(&self.config, &self.state, servers, &self.snapshot_cmd)?
            .timeout(Duration::from_secs(self.timeout))
            .on_status(|status| note(status));
        if let Some(command) = &self.roll_out_cmd {
            operator = operator.roll_out_command(command);
        }
        if let Some(command) = &self.rewrite_cmd {
            operator = operator.rewrite_command(command);
        }
        Ok(operator)
    }
}

fn print_success(plan: &Plan, operator: &FileOperator) -> Result {
    say(format_args!(
        "The rotation is done: every server has loaded {}, and no value is stale.",
        shorten_hashes(plan.target().hash())
    ))?;
    match operator.archive_path(plan) {
        Some(archive) => say(format_args!(
            "The old keys are in {archive:?}. Older backups need them, so keep that file, and apart from those."
        )),
        None => Ok(()),
    }
}

fn print_rehearsal(plan: &Plan, summary: &Summary) -> Result {
    print_stages_left(plan)?;
    say(format_args!(
        "\nThe checks pass, and {} values would be rewritten. Nothing was changed.",
        summary.stale
    ))
}

fn stages_left(plan: &Plan) -> impl Iterator<Item = Stage> {
    Stage::ALL
        .iter()
        .copied()
        .skip_while(|&stage| stage != plan.stage())
        .filter(|&stage| stage != Stage::Done)
}

fn print_stages_left(plan: &Plan) -> Result {
    let rows = stages_left(plan).map(|stage| [stage.to_string(), stage.description().into()]);
    print_table(["STAGE TO COME", "WHAT HAPPENS"], 2, rows)
}

pub(crate) fn status(state: &Path, output: &mut Output) -> Result {
    let saved = SavedRun::read(state)?;
    let archive = saved.archive.as_ref().map(|path| path.display().to_string());
    let fields = join(PlanJson::new(&saved.plan), StatusJson { archive, running: saved.is_running });
    output.print(&Ok(()), fields, || print_status(&saved))
}

fn print_status(SavedRun { plan, archive, is_running, .. }: &SavedRun) -> Result {
    let (stage, hash) = (plan.stage(), shorten_hashes(plan.config().hash()));
    match stage {
        Stage::Done => say(format_args!("The rotation is done. It ended with every server on {hash}."))?,
        _ => {
            let doing = if *is_running { "is running" } else { "has stopped; run the same command to go on" };
            say(format_args!("The rotation {doing}. It is at the {stage} stage, whose config is {hash}.\n"))?;
            print_stages_left(plan)?;
        }
    }
    archive.iter().try_for_each(|archive| say(format_args!("\nThe old keys and the new are in {archive:?}.")))
}
