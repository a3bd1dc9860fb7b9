//! The commands that go from one config to another: run, plan and compare.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use k8s_enc::rotation::{self, FileOperator, Plan, RewriteOptions, Servers, Stage};

use crate::common::output::{Output, note, note_findings, say};
use crate::common::{Result, load_config, loader};
use crate::scans::Etcd;

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Goal {
    /// Replace each local write key with a fresh one of this name, and drop the other local keys
    #[arg(long, value_name = "NAME")]
    new_key: Option<String>,
    /// End with this config
    #[arg(long, value_name = "FILE")]
    target: Option<PathBuf>,
}

#[derive(Args)]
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
    /// A command that prints one API server's metrics; give it once for each server
    #[arg(long, value_name = "CMD", required = true)]
    metrics_cmd: Vec<String>,
    /// A command that compacts, defragments and backs etcd up, before the old keys go
    #[arg(long, value_name = "CMD")]
    snapshot_cmd: String,
    /// A command to run each time the file has been replaced, to copy it or to restart servers
    #[arg(long, value_name = "CMD")]
    roll_out_cmd: Option<String>,
    /// At most this many writes a second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Give up when the roll-out command has not ended, or the servers have not loaded a file, after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u64,
    /// Go on although the rotation began at other endpoints. These must be the store that the servers use
    #[arg(long)]
    forget_store: bool,
}

#[derive(Args)]
pub(crate) struct WriteFiles {
    /// The config that the API servers have
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    goal: Goal,
    /// The folder to write the files in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(crate) async fn run(args: &Run, output: &mut Output) -> Result {
    let store = args.etcd.connection.connect()?;
    let scan = args.etcd.scan(&store, |_| {})?;
    let mut operator =
        FileOperator::new(&args.config, &args.state, Servers::new(&args.metrics_cmd)?, &args.snapshot_cmd)?
            .timeout(Duration::from_secs(args.timeout))
            .on_status(|status| note(status));
    if let Some(command) = &args.roll_out_cmd {
        operator = operator.roll_out_command(command);
    }
    let mut plan = match &args.goal.target {
        Some(target) => operator.plan_target(&load_config(target)?)?,
        None => operator.plan_new_key(args.goal.new_key.as_deref().unwrap_or_default())?,
    };
    if args.forget_store {
        plan.forget_store();
    }

    let (mut ending, options) = (Ok(()), RewriteOptions::new().rate_limit(args.rate.unwrap_or(0)));
    if plan.stage() != Stage::Done {
        ending = plan.run(&scan, &loader(), options, &mut operator).await;
    }
    if let Some(summary) = operator.last_scan() {
        note_findings(summary);
    }
    let text = || if ending.is_ok() { print_success(&plan, &operator) } else { Ok(()) };
    output.print(|| operator.to_json(&plan, &ending), text)?;
    Ok(ending?)
}

fn print_success(plan: &Plan, operator: &FileOperator) -> Result {
    match operator.last_scan() {
        Some(_) => {
            say(format_args!("The rotation is done, and every server has loaded {}.", plan.target().hash()))?
        }
        None => say("There is nothing to do: the file holds this config already. The store was not read.")?,
    }
    match operator.archive_path(plan) {
        Some(archive) => say(format_args!(
            "The old keys are in {archive:?}. Keep that file with the backups that need them."
        )),
        None => Ok(()),
    }
}

pub(crate) fn write_files(args: &WriteFiles, output: &mut Output) -> Result {
    let current = load_config(&args.config)?;
    let plan = match &args.goal.target {
        Some(target) => Plan::new(&current, &load_config(target)?)?,
        None => Plan::new_key(&current, args.goal.new_key.as_deref().unwrap_or_default())?,
    };
    let mut files = vec![
        ("1-add.yaml", plan.config()),
        ("2-promote.yaml", plan.archive()),
        ("3-final.yaml", plan.target()),
    ];
    if current.rules() == plan.target().rules() {
        files.clear();
    }
    // A second run would make another key, and the first may be in use by then.
    if let Some(path) = files.iter().map(|(name, _)| args.out.join(name)).find(|path| path.exists()) {
        return Err(
            format!("{path:?} exists, and may hold the only copy of a key; choose another --out").into()
        );
    }
    let mut paths = Vec::new();
    for (name, config) in &files {
        let path = args.out.join(name);
        write_private(&path, config.file()).map_err(|error| format!("cannot write {path:?}: {error}"))?;
        paths.push(path.display().to_string());
    }
    let text = || {
        if files.is_empty() {
            return say("There is nothing to do: the two configs say the same.");
        }
        paths
            .iter()
            .zip(&files)
            .try_for_each(|(path, (_, config))| say(format_args!("{}  {path}", config.hash())))
    };
    output.print(|| with_field(&plan.to_json(), "files", paths.clone()), text)
}

pub(crate) fn compare(old: &Path, new: &Path, output: &mut Output) -> Result {
    let hazards = rotation::compare(&load_config(old)?, &load_config(new)?)?;
    let text = || match &hazards[..] {
        [] => say("The new config can replace the old one in one step."),
        hazards => hazards.iter().try_for_each(say),
    };
    output.print(|| rotation::hazards_to_json(&hazards), text)?;
    if hazards.is_empty() {
        Ok(())
    } else {
        Err("this change is not safe in one step; `rotate run` makes it in stages".into())
    }
}

fn write_private(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

fn with_field(object: &str, name: &str, value: impl Into<serde_json::Value>) -> String {
    let mut object: serde_json::Value = serde_json::from_str(object).expect("the library writes valid JSON");
    object[name] = value.into();
    object.to_string()
}
