//! The commands that work on config files alone: plan and compare.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use k8s_enc::config::{self, Config};
use k8s_enc::rotation::{Plan, Verdict};
use serde::Serialize;

use crate::common::json::join;
use crate::common::output::{say, shell_word, shorten_hashes};
use crate::common::report::Output;
use crate::common::{Result, timestamp};

#[derive(Args)]
#[group(multiple = false)]
pub(crate) struct Goal {
    /// Replace each local write key with a fresh one, and drop the other local keys. That is the default, with the time as its name
    #[arg(long, value_name = "NAME")]
    pub(crate) new_key: Option<String>,
    /// End with this config
    #[arg(long, value_name = "FILE")]
    pub(crate) target: Option<PathBuf>,
}

impl Goal {
    pub(crate) fn key_name(&self) -> String {
        self.new_key.clone().unwrap_or_else(|| format!("key-{}", timestamp()))
    }
}

#[derive(Args)]
pub(crate) struct WriteFiles {
    /// The config that the API servers have
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The folder to write the files in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    goal: Goal,
}

/// A plan as JSON. It holds no key.
#[derive(Serialize)]
pub(crate) struct PlanJson<'a> {
    stage: String,
    hashes: Hashes<'a>,
}

#[derive(Serialize)]
struct Hashes<'a> {
    current: Option<&'a str>,
    added: &'a str,
    promoted: &'a str,
    target: &'a str,
}

impl<'a> PlanJson<'a> {
    pub(crate) fn new(plan: &'a Plan) -> Self {
        let [added, promoted, target] = [plan.added(), plan.archive(), plan.target()].map(Config::hash);
        Self {
            stage: plan.stage().to_string(),
            hashes: Hashes { current: plan.current_hash(), added, promoted, target },
        }
    }
}

#[derive(Serialize)]
struct FilesJson<'a> {
    files: &'a [String],
}

#[derive(Serialize)]
struct CompareJson<'a> {
    hazards: Vec<HazardJson<'a>>,
    advice: Option<&'a str>,
}

#[derive(Serialize)]
struct HazardJson<'a> {
    kind: String,
    resources: &'a [String],
    message: &'a str,
}

pub(crate) fn write_files(args: &WriteFiles, output: &mut Output) -> Result {
    let current = output.load_config(&args.config)?;
    let plan = match &args.goal.target {
        Some(target) => Plan::new(&current, &output.load_config(target)?)?,
        None => Plan::new_key(&current, &args.goal.key_name())?,
    };
    let mut files = vec![
        ("1-add.yaml", plan.added()),
        ("2-promote.yaml", plan.archive()),
        ("3-final.yaml", plan.target()),
    ];
    if current.rules() == plan.target().rules() {
        files.clear();
    }
    // A second run would make another key, and the first may be in use by then.
    if let Some(path) = files.iter().map(|(name, _)| args.out.join(name)).find(|path| path.exists()) {
        return Err(
            format!("{path:?} exists, and may hold the only copy of a key; go on with those files, or choose another --out for a new rotation").into()
        );
    }
    let mut paths = Vec::new();
    for (name, config) in &files {
        let path = args.out.join(name);
        fs::create_dir_all(&args.out).map_err(|error| format!("cannot create {:?}: {error}", args.out))?;
        config.save_new(&path)?;
        paths.push(path.display().to_string());
    }
    let text = || {
        if files.is_empty() {
            return say("There is nothing to do: the two configs say the same.");
        }
        paths.iter().zip(&files).try_for_each(|(path, (_, config))| {
            say(format_args!("{}  {path}", shorten_hashes(config.hash())))
        })
    };
    output.print(&Ok(()), join(PlanJson::new(&plan), FilesJson { files: &paths }), text)
}

pub(crate) fn compare(old_path: &Path, new_path: &Path, output: &mut Output) -> Result {
    let (old, new) = (output.load_config(old_path)?, output.load_config(new_path)?);
    let hazards = config::compare(&old, &new)?;
    // Only a rotation that would be accepted is advised.
    let advice = hazards.first().map(|_| match Plan::new(&old, &new) {
        Ok(_) => format!(
            "`k8s-enc rotate run --target {}` makes it in safe stages",
            shell_word(&new_path.to_string_lossy())
        ),
        Err(refusal) => format!("It cannot be made in stages either, as it stands: {refusal}"),
    });
    let text = || {
        let Some(advice) = &advice else { return say("The new config can replace the old one in one step.") };
        say("This change is not safe in one step.")?;
        hazards.iter().try_for_each(|hazard| say(format_args!("  {hazard}")))?;
        say(format_args!("{advice}."))
    };
    let json = hazards.iter().map(|hazard| HazardJson {
        kind: format!("{:?}", hazard.kind()),
        resources: hazard.resources(),
        message: hazard.message(),
    });
    if let Some(first) = hazards.first() {
        output.fail(Verdict::Unsafe, first.to_string());
        output.explains_itself();
    }
    output.print(&Ok(()), CompareJson { hazards: json.collect(), advice: advice.as_deref() }, text)
}
