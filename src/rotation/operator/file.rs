//! The operator itself.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use super::servers::{Answer, Servers, describe_laggards, not_loaded};
use super::{disk, shell};
use crate::config::{Config, ProviderConfig};
use crate::error::{Error, Result};
use crate::rotation::plan::files::Hashes;
use crate::rotation::plan::{Operator, Plan, Stage};
use crate::rotation::scan::codec::MAX_STATE_LEN;
use crate::rotation::scan::summary::incomplete;
use crate::rotation::scan::{Summary, json, verdict};

/// An [`Operator`] for API servers that read their config from a file.
///
/// It saves the plan in a state file that only its owner can read, replaces the config by renaming a
/// whole file over it, and writes the old keys to an [archive](Self::archive_path) before it drops
/// them. While it exists, no other `FileOperator` can use that state file.
///
/// ```no_run
/// use k8s_enc::config::Loader;
/// use k8s_enc::rotation::{FileOperator, RewriteOptions, Scan, Servers, Store};
///
/// async fn rotate(store: &impl Store) -> k8s_enc::Result<()> {
///     let servers = Servers::new(["kubectl get --raw /metrics"])?;
///     let mut operator = FileOperator::new("encryption.yaml", "rotation.json", servers, "./take-snapshot")?
///         .on_status(|status| eprintln!("{status}"));
///     let mut plan = operator.plan_new_key("key2")?;
///     plan.run(&Scan::new(store), &Loader::new(), RewriteOptions::new(), &mut operator).await
/// }
/// ```
pub struct FileOperator {
    config: PathBuf,
    state: PathBuf,
    /// The system releases it when this process ends, however it ends.
    _lock: File,
    servers: Servers,
    snapshot_command: String,
    roll_out_command: Option<String>,
    timeout: Duration,
    on_status: Box<dyn Fn(&str) + Send + Sync>,
    last_status: String,
    saved: Option<Plan>,
    answers: Vec<Answer>,
    last_scan: Option<Summary>,
}

impl FileOperator {
    /// An operator for the live config at `config`, which keeps its plan at `state`.
    ///
    /// `snapshot_command` runs through the shell, once every value has been rewritten. It should
    /// compact and defragment etcd, and then back it up.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the config is missing, if the state cannot be
    /// read, or if another operator is using it.
    pub fn new(
        config: impl AsRef<Path>,
        state: impl Into<PathBuf>,
        servers: Servers,
        snapshot_command: impl Into<String>,
    ) -> Result<Self> {
        let (config, state) = (config.as_ref(), state.into());
        // To rename over a symbolic link would replace the link, and not the file.
        let config = fs::canonicalize(config).map_err(|error| disk::failed("find", config, &error))?;
        let lock = lock(&state)?;
        let bytes =
            disk::read(&state, MAX_STATE_LEN).map_err(|error| disk::failed("read", &state, &error))?;
        let saved = bytes.map(|bytes| Plan::from_bytes(&bytes)).transpose();
        Ok(Self {
            saved: saved.map_err(|error| error.context(disk::shown(&state)))?,
            config,
            state,
            _lock: lock,
            servers,
            snapshot_command: snapshot_command.into(),
            roll_out_command: None,
            timeout: Duration::from_secs(600),
            on_status: Box::new(|_| {}),
            last_status: String::new(),
            answers: Vec::new(),
            last_scan: None,
        })
    }

    /// Runs `command` through the shell each time the config has been replaced. Use it to copy the file to
    /// other machines, or to restart servers that do not reload it. After a crash it may run again.
    #[must_use]
    pub fn roll_out_command(mut self, command: impl Into<String>) -> Self {
        self.roll_out_command = Some(command.into());
        self
    }

    /// How long to wait for the roll-out command, and then for the servers to load a file, before giving
    /// up: 10 minutes by default. The snapshot command may take any time.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Calls `report` with a line for the user: when a stage begins, and when it waits for a server.
    #[must_use]
    pub fn on_status(mut self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_status = Box::new(report);
        self
    }

    /// The saved plan if it is this very rotation, or else [`Plan::new_key`] from the live config.
    ///
    /// # Errors
    ///
    /// As for [`Plan::new_key`], or [`InvalidInput`](crate::ErrorKind::InvalidInput) if the state file holds
    /// another rotation that is not finished.
    pub fn plan_new_key(&self, name: &str) -> Result<Plan> {
        let writes_with_it = |target: &Config| {
            let local = target
                .rules()
                .iter()
                .filter_map(|rule| rule.providers.first().and_then(ProviderConfig::local));
            let names: Vec<_> = local.filter_map(|(_, keys)| Some(keys.first()?.name())).collect();
            !names.is_empty() && names.iter().all(|&first| first == name)
        };
        self.saved_or(writes_with_it, |live| Plan::new_key(live, name))
    }

    /// The saved plan if it is this very rotation, or else a plan from the live config to `target`.
    ///
    /// If the live config says the same as `target` already, the plan is done from the start. That says
    /// nothing of the stored values.
    ///
    /// # Errors
    ///
    /// As for [`Plan::new`] and [`plan_new_key`](Self::plan_new_key).
    pub fn plan_target(&self, target: &Config) -> Result<Plan> {
        let new = |live: &Config| {
            if live.rules() == target.rules() { Plan::finished(live) } else { Plan::new(live, target) }
        };
        self.saved_or(|saved| saved.rules() == target.rules(), new)
    }

    /// The file beside the state that gets [`Plan::archive`], the last config with the old keys. Keep it
    /// with the backups that need them. `None` if the plan changes no file.
    pub fn archive_path(&self, plan: &Plan) -> Option<PathBuf> {
        let hex = plan.archive().hash().trim_start_matches("sha256:");
        plan.changes_the_file().then(|| disk::beside(&self.state, &format!(".archive-{}.yaml", &hex[..12])))
    }

    /// What the latest rewrite or verification found. `None` if this operator has not read the store.
    pub fn last_scan(&self) -> Option<&Summary> {
        self.last_scan.as_ref()
    }

    /// [`Plan::to_json`], with the `archive`, the last `scan`, and the verdict for how a run ended.
    pub fn to_json(&self, plan: &Plan, ending: &Result<()>) -> String {
        let mut fields = plan.json_fields();
        let archive = self.archive_path(plan).filter(|_| matches!(plan.stage(), Stage::Remove | Stage::Done));
        fields["archive"] = archive.map(|path| path.display().to_string()).into();
        fields["scan"] = self.last_scan().map(json::summary).into();
        json::with_verdict(fields, ending)
    }

    fn saved_or(
        &self,
        is_wanted: impl Fn(&Config) -> bool,
        new: impl Fn(&Config) -> Result<Plan>,
    ) -> Result<Plan> {
        let live = Config::load(&self.config)?;
        match &self.saved {
            Some(plan) if plan.stage() != Stage::Done && !is_wanted(plan.target()) => {
                Err(Error::invalid_input(format_args!(
                    "{} holds another rotation, at its {} stage; finish that one first, as it was begun",
                    disk::shown(&self.state),
                    plan.stage()
                )))
            }
            Some(plan) if plan.stage() != Stage::Done => Ok(plan.clone()),
            Some(plan) if is_wanted(plan.target()) && plan.target().hash() == live.hash() => Ok(plan.clone()),
            _ => new(&live),
        }
    }

    /// Says each thing once.
    fn say(&mut self, status: String) {
        if status != self.last_status {
            (self.on_status)(&status);
            self.last_status = status;
        }
    }
}

impl Operator for FileOperator {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        let write = |path: &Path, bytes: &[u8]| {
            disk::replace(path, bytes, None).map_err(|error| disk::failed("write", path, &error))
        };
        if let Some(archive) = self.archive_path(plan).filter(|_| plan.stage() == Stage::Remove) {
            write(&archive, plan.archive().file())?;
        }
        write(&self.state, &plan.to_bytes())?;
        let is_new_stage =
            self.last_status.is_empty() || self.saved.as_ref().map(Plan::stage) != Some(plan.stage());
        if is_new_stage && plan.stage() != Stage::Done {
            self.say(format!("{}: {}", plan.stage(), plan.stage().doing()));
        }
        self.saved = Some(plan.clone());
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        // Someone may have changed the file a moment ago, so that no server reports it yet.
        let (path, live) = (&self.config, Config::load(&self.config)?);
        let fits = self.saved.as_ref().map(|plan| plan.check_safe_to_replace(&Hashes::parse([live.hash()])?));
        if let Some(Err(_)) = fits {
            let why = format!(
                "the plan is outdated: someone else has changed {}; make a new plan from it",
                disk::shown(path)
            );
            return Err(incomplete(why).with_verdict(verdict::OUTDATED));
        }
        let replaced = fs::metadata(path).and_then(|like| disk::replace(path, config.file(), Some(&like)));
        replaced.map_err(|error| disk::failed("replace", path, &error))?;
        match &self.roll_out_command {
            Some(command) => shell::run(command, Some(self.timeout))
                .await
                .map_err(|how| incomplete(format_args!("the roll-out command {how}"))),
            None => Ok(()),
        }
    }

    async fn loaded_hashes(&mut self) -> Result<Vec<String>> {
        self.answers = self.servers.ask().await;
        Ok(self.answers.iter().map(|answer| answer.clone().unwrap_or_default()).collect())
    }

    async fn snapshot(&mut self) -> Result<()> {
        shell::run(&self.snapshot_command, None)
            .await
            .map_err(|how| incomplete(format_args!("the snapshot command {how}")))
    }

    fn waiting(&mut self, config: &Config, _: &[String], waited: Duration) -> Result<()> {
        let (limit, wanted) = (self.timeout.as_secs(), config.hash());
        let laggards = describe_laggards(config, &self.answers).unwrap_or_default();
        if waited >= self.timeout {
            let message = format_args!(
                "gave up after {limit} s of waiting for every server to load {wanted}: {laggards}; a server that \
                 does not reload its config has to be restarted"
            );
            return Err(not_loaded(message, &self.answers));
        }
        self.say(format!("waiting up to {limit} s for every server to load {wanted}: {laggards}"));
        Ok(())
    }

    fn scanned(&mut self, summary: &Summary) {
        self.last_scan = Some(summary.clone());
    }
}

/// The commands may hold tokens, so they are not shown.
impl fmt::Debug for FileOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileOperator")
            .field("config", &self.config)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}

/// The state file itself cannot carry the lock, since each save replaces it.
fn lock(state: &Path) -> Result<File> {
    let path = disk::beside(state, ".lock");
    let failed = |error: io::Error| disk::failed("lock", &path, &error);
    let file = disk::private().create(true).open(&path).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::invalid_input(format_args!(
            "another rotation is running with the state {}",
            disk::shown(state)
        ))),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}
