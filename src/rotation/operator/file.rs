//! The operator itself.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::servers::Servers;
use super::{disk, shell};
use crate::config::{Config, ProviderConfig};
use crate::error::{Error, Result, Verdict};
use crate::rotation::plan::{ClusterState, Operator, Plan, Stage, USUAL_TIMEOUT};
use crate::rotation::report::Summary;
use crate::rotation::scan::Cancel;
use crate::support::draft::Draft;
use crate::support::escape::quoted_path;

/// A server looks at its file once a minute, and may take as long again to try a new KMS.
const RESEND_AFTER: Duration = Duration::from_secs(150);

/// An [`Operator`] for API servers that read their config from a file.
///
/// It saves the plan in a state file that only its owner can read, and writes the old keys and the new to
/// an [archive](Self::archive_path) before it uses any. It replaces the config by renaming a whole file over
/// it, which has the same owner, mode, ACL and extended attributes. While it exists, no other `FileOperator`
/// can use that state file or that config; it locks them through files whose names end in `.lock`.
///
/// Commands run through the shell as they are typed. Each ends with all its children when it times out, when
/// the run is cancelled, and when this process dies. That needs a process group of its own, so a command cannot
/// ask a question at the terminal.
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
    _locks: [File; 2],
    servers: Servers,
    snapshot_command: String,
    roll_out_command: Option<String>,
    rewrite_command: Option<String>,
    cancel: Cancel,
    timeout: Duration,
    on_status: Box<dyn Fn(&str) + Send + Sync>,
    last_status: String,
    saved: Option<Plan>,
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
    /// read, or if another operator is using either.
    pub fn new(
        config: impl AsRef<Path>,
        state: impl Into<PathBuf>,
        servers: Servers,
        snapshot_command: impl Into<String>,
    ) -> Result<Self> {
        let (config, state) = (config.as_ref(), state.into());
        // To rename over a symbolic link would replace the link, and not the file.
        let config = fs::canonicalize(config).map_err(|error| disk::failed("find", config, error))?;
        Ok(Self {
            _locks: [disk::lock(&state)?, disk::lock(&config)?],
            saved: disk::read_plan(&state)?,
            config,
            state,
            servers,
            snapshot_command: snapshot_command.into(),
            roll_out_command: None,
            rewrite_command: None,
            cancel: Cancel::new(),
            timeout: USUAL_TIMEOUT,
            on_status: Box::new(|_| {}),
            last_status: String::new(),
            last_scan: None,
        })
    }

    /// Runs `command` through the shell each time the config has been replaced. Use it to copy the file to
    /// other machines, or to restart servers that do not reload it. It may run again for the same file: after a
    /// crash, and when a server lags or has gone back.
    #[must_use]
    pub fn roll_out_command(mut self, command: impl Into<String>) -> Self {
        self.roll_out_command = Some(command.into());
        self
    }

    /// Runs `command` through the shell in place of the plan's own rewrite, so that the store only has to be
    /// readable. It should have the API servers write every encrypted object again, and wait until they have.
    /// A scan judges it, and it runs again if values are left.
    #[must_use]
    pub fn rewrite_command(mut self, command: impl Into<String>) -> Self {
        self.rewrite_command = Some(command.into());
        self
    }

    /// How long to wait for the roll-out command, and then for the servers to load a file, before giving
    /// up: 10 minutes by default. The snapshot and rewrite commands may take any time.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Calls `report` with a line for the user: when a stage begins, when it waits, and when it goes back.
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
    /// another rotation that has changed the config and is not finished.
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
    /// If the live config says the same as `target` already, the plan changes no file, and only rewrites what is stale.
    ///
    /// # Errors
    ///
    /// As for [`Plan::new`] and [`plan_new_key`](Self::plan_new_key). It also refuses a target that brings back a key which an
    /// archive beside the state shows as retired, since that key may have leaked.
    pub fn plan_target(&self, target: &Config) -> Result<Plan> {
        let new = |live: &Config| {
            disk::check_none_was_retired(&self.state, live, target)?;
            Plan::new(live, if live.rules() == target.rules() { live } else { target })
        };
        self.saved_or(|saved| saved.rules() == target.rules(), new)
    }

    /// The file beside the state that gets [`Plan::archive`], the config with the old keys and the new.
    /// Keep it for as long as backups need the old ones, and apart from those. A plan that changes no file has only the archive of
    /// the saved rotation that led to its config, if there is one.
    pub fn archive_path(&self, plan: &Plan) -> Option<PathBuf> {
        let earlier = self.saved.as_ref().filter(|saved| saved.target().hash() == plan.target().hash());
        disk::archive_path(&self.state, plan).or_else(|| disk::archive_path(&self.state, earlier?))
    }

    /// What the latest rewrite or verification found. `None` if this operator has not read the store.
    pub fn last_scan(&self) -> Option<&Summary> {
        self.last_scan.as_ref()
    }

    fn saved_or(
        &self,
        is_wanted: impl Fn(&Config) -> bool,
        new: impl Fn(&Config) -> Result<Plan>,
    ) -> Result<Plan> {
        let live = Config::load(&self.config).map_err(|error| self.naming_archive(error))?;
        match &self.saved {
            // As after a server has refused the first file.
            Some(plan) if plan.has_not_changed(&live) && !is_wanted(plan.target()) => new(&live),
            Some(plan) if plan.stage() != Stage::Done && !is_wanted(plan.target()) => {
                let (state, stage) = (quoted_path(&self.state), plan.stage());
                Err(self.naming_archive(Error::invalid_input(format_args!(
                    "{state} holds another rotation, at its {stage} stage; finish that one first, as it was begun"
                ))))
            }
            Some(plan) if plan.stage() != Stage::Done => Ok(plan.knowing(&live)),
            // The store may have been restored since.
            Some(plan) if is_wanted(plan.target()) && plan.target().hash() == live.hash() => {
                Plan::new(&live, &live)
            }
            _ => new(&live),
        }
    }

    fn naming_archive(&self, error: Error) -> Error {
        match self.saved.as_ref().and_then(|plan| self.archive_path(plan)).filter(|path| path.exists()) {
            Some(path) => {
                error.followed_by(&format!("the old keys and the new are in {}", quoted_path(&path)))
            }
            None => error,
        }
    }

    async fn run(&self, what: &str, command: &str, limit: Option<Duration>) -> Result<()> {
        let ending = shell::run(command, limit, &self.cancel).await;
        ending.map_err(|how| Error::incomplete(format_args!("the {what} command {how}")))
    }

    fn say_stage(&mut self, stage: Stage) {
        self.say(format!("{stage}: {}", stage.description()));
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
    async fn prepare(&mut self, plan: &Plan, cancel: &Cancel) -> Result<()> {
        self.cancel = cancel.clone();
        match plan.stage() {
            Stage::Add => self.note("checking the servers and the store"),
            stage => self.say_stage(stage),
        }
        for (what, command) in [
            ("snapshot", Some(&self.snapshot_command)),
            ("roll-out", self.roll_out_command.as_ref()),
            ("rewrite", self.rewrite_command.as_ref()),
        ] {
            let refuse = |fault| Error::invalid_input(format_args!("the {what} command {fault}"));
            command.map_or(Ok(()), |command| shell::check(command).map_err(refuse))?;
        }
        Draft::new(&self.state).map_err(|error| disk::failed("write", &self.state, error))?;
        if plan.changes_the_file() {
            Draft::like(&self.config).map_err(|error| disk::failed("replace", &self.config, error))?;
        }
        Ok(())
    }

    async fn archive(&mut self, plan: &Plan) -> Result<Option<String>> {
        let Some(path) = disk::archive_path(&self.state, plan) else { return Ok(None) };
        if !disk::read(&path).is_ok_and(|bytes| bytes.is_some_and(|bytes| *bytes == *plan.archive().file())) {
            disk::write_private(&path, plan.archive().file())?;
        }
        Ok(Some(quoted_path(&path).to_string()))
    }

    async fn save(&mut self, plan: &Plan) -> Result<()> {
        let is_done = |plan: &Plan| plan.stage() == Stage::Done;
        // A run that has found nothing to do leaves the state that names the archive.
        if is_done(plan) && !plan.changes_the_file() && self.saved.as_ref().is_some_and(is_done) {
            return Ok(());
        }
        // A wrapper may not have passed that call on.
        self.archive(plan).await?;
        disk::write_private(&self.state, &plan.to_bytes())?;
        let earlier = self.saved.replace(plan.clone()).map(|earlier| earlier.stage());
        let is_new_stage = self.last_status.is_empty() || earlier != Some(plan.stage());
        if is_new_stage && !is_done(plan) && (plan.changes_the_file() || !plan.stage().rolls_out()) {
            self.say_stage(plan.stage());
        }
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        // Someone may have changed the file since the last look.
        let (path, live) = (&self.config, Config::load(&self.config)?);
        if self.saved.as_ref().is_some_and(|plan| !plan.has_file(live.hash())) {
            let why = format!("the plan is outdated: someone else has changed {}", quoted_path(path));
            return Err(Error::incomplete(why).with_verdict(Verdict::Outdated));
        }
        let failed = |error| disk::failed("replace", path, error);
        let draft = Draft::like(path).and_then(|draft| draft.fill(config.file())).map_err(failed)?;
        self.cancel.check()?;
        draft.replace().map_err(failed)?;
        match &self.roll_out_command {
            Some(command) => self.run("roll-out", command, Some(self.timeout)).await,
            None => Ok(()),
        }
    }

    /// The file is read last, since that takes no time.
    async fn look(&mut self) -> Result<ClusterState> {
        let mut seen = self.servers.ask(&self.cancel).await?.live_file(&Config::load(&self.config)?);
        seen.has_roll_out_command = Some(self.roll_out_command.is_some());
        let can_resend = self.roll_out_command.is_some() && !self.timeout.is_zero();
        seen.resend_after = can_resend.then(|| RESEND_AFTER.min(self.timeout / 2));
        Ok(seen)
    }

    fn has_own_rewrite(&self) -> bool {
        self.rewrite_command.is_some()
    }

    async fn rewrite(&mut self) -> Result<()> {
        self.run("rewrite", self.rewrite_command.as_deref().unwrap_or_default(), None).await
    }

    async fn snapshot(&mut self) -> Result<()> {
        self.run("snapshot", &self.snapshot_command, None).await
    }

    fn waiting(&mut self, config: &Config, seen: &ClusterState, waited: Duration) -> Result<()> {
        seen.check_timeout(config, waited, self.timeout)?;
        let (limit, wanted) = (self.timeout.as_secs(), config.hash());
        let laggards = seen.laggards(|hash| hash == wanted).unwrap_or_default();
        self.say(format!("waiting up to {limit} s for every server to load {wanted}: {laggards}"));
        Ok(())
    }

    fn note(&mut self, line: &str) {
        self.say(line.into());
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
