//! Where a rotation stands: `rotate status`, and the stages that a dry run lists.

use std::path::{Path, PathBuf};

use clap::Args;
use k8s_enc::Error;
use k8s_enc::config::Config;
use k8s_enc::rotation::{Plan, SavedRun, Stage};
use serde::Serialize;

use super::plans::PlanJson;
use crate::common::Result;
use crate::common::json::join;
use crate::common::output::{say, shorten_hashes};
use crate::common::report::Output;
use crate::common::table::print_table;

#[derive(Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Status {
    /// The run's --config
    #[arg(long, value_name = "LIVE_FILE")]
    config: Option<PathBuf>,
    /// The run's --state, if it had one
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

#[derive(Serialize)]
struct StatusJson {
    archive: Option<String>,
    running: bool,
}

pub(super) fn stages_left(plan: &Plan) -> impl Iterator<Item = Stage> {
    Stage::ALL
        .iter()
        .copied()
        .skip_while(|&stage| stage != plan.stage())
        .filter(|&stage| stage != Stage::Done && (plan.changes_the_file() || !stage.rolls_out()))
}

/// Where a run keeps its state unless a flag says.
pub(super) fn state_beside(config: &Path) -> PathBuf {
    let mut path = config.as_os_str().to_owned();
    path.push(".rotation.json");
    path.into()
}

pub(super) fn print_stages_left(plan: &Plan) -> Result {
    let rows = stages_left(plan).map(|stage| [stage.to_string(), stage.description().into()]);
    print_table(["STAGE TO COME", "WHAT HAPPENS"], 2, rows)
}

pub(crate) fn status(Status { config, state }: &Status, output: &mut Output) -> Result {
    let state = state.clone().or(config.as_deref().map(state_beside)).ok_or("give --config or --state")?;
    let saved = SavedRun::read(&state).map_err(|error| match Config::load(&state) {
        Ok(_) => Error::new(error.kind(), format_args!("{state:?} is a config, so give it as --config")),
        Err(_) => error,
    })?;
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
