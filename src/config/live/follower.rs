//! When a config file is looked at, and how a changed one comes into force.
//!
//! The schedule changes only when a look has ended, so a look that is dropped is still due.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use futures_util::lock::Mutex as AsyncMutex;

use super::blocking::Blocking;
use super::registry::Registry;
use super::settings::Settings;
use crate::config::file::{self, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::observe::Event;
use crate::op::Op;
use crate::support::fork::PerProcess;
use crate::support::hash::sha256;
use crate::support::sync::locked;
use crate::value::Plaintext;

/// How long a changed file must stay as it is. A file cut short can still be valid, and lack a key.
const SETTLE_TIME: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    pub(super) path: PathBuf,
    pub(super) current: ArcSwap<Registry>,
    settings: Settings,
    schedule: Mutex<Schedule>,
    turns: PerProcess<Turns>,
}

struct Schedule {
    looked: Instant,
    /// The hash of a changed file that has been seen once.
    settling: Option<String>,
    latest: Result<()>,
}

#[derive(Default)]
struct Turns {
    /// Held for a whole reload, so that an older file never overtakes a newer one.
    reload: AsyncMutex<()>,
    /// Held by the thread that does blocking work, so that a file that hangs costs only one thread.
    thread: Arc<AsyncMutex<()>>,
}

/// The file as one read found it.
struct Contents {
    bytes: Plaintext,
    hash: String,
}

impl Follower {
    pub(super) fn new(settings: &Settings, path: PathBuf) -> Result<Self> {
        let config = parse(&path, &file::read(&path)?)?;
        let current = ArcSwap::from_pointee(Registry::first(settings, config)?);
        let looked = settings.options.clock.now();
        let schedule = Mutex::new(Schedule { looked, settling: None, latest: Ok(()) });
        Ok(Self { path, current, settings: settings.clone(), schedule, turns: PerProcess::new() })
    }

    /// Looks at the file if that is due and nobody else is at it. Gives the latest reload's result.
    pub(super) fn reload_if_due(self: &Arc<Self>, blocking: Blocking) -> Op<()> {
        if !self.is_due() {
            return Op::ready(self.latest());
        }
        let this = Arc::clone(self);
        Op::new(async move {
            if let Some(_turn) = this.turns.get().reload.try_lock()
                && this.is_due()
            {
                this.look(blocking).await;
            }
            this.latest()
        })
    }

    pub(super) async fn reload(self: Arc<Self>) -> Result<bool> {
        let turns = self.turns.get();
        let _turn = turns.reload.lock().await;
        let contents = self.read(Blocking::NewThread).await;
        self.load(contents, Blocking::NewThread).await
    }

    fn is_due(&self) -> bool {
        let now = self.settings.options.clock.now();
        let schedule = locked(self.schedule.lock());
        let wait = if schedule.settling.is_some() { SETTLE_TIME } else { self.settings.reloading.interval };
        now.saturating_duration_since(schedule.looked) >= wait
    }

    fn latest(&self) -> Result<()> {
        locked(self.schedule.lock()).latest.clone()
    }

    async fn look(&self, blocking: Blocking) {
        let contents = self.read(blocking).await;
        let settling = match &contents {
            Ok(contents) if self.has_to_settle(contents) => Some(contents.hash.clone()),
            _ => None,
        };
        if settling.is_none() {
            _ = self.load(contents, blocking).await;
        }
        let looked = self.settings.options.clock.now();
        let mut schedule = locked(self.schedule.lock());
        schedule.looked = looked;
        schedule.settling = settling;
    }

    fn has_to_settle(&self, contents: &Contents) -> bool {
        !self.is_in_force(contents) && locked(self.schedule.lock()).settling.as_ref() != Some(&contents.hash)
    }

    fn is_in_force(&self, contents: &Contents) -> bool {
        contents.hash == self.current.load().config().hash()
    }

    /// Puts a changed file into force, says whether it had changed, and reports the outcome.
    async fn load(&self, contents: Result<Contents>, blocking: Blocking) -> Result<bool> {
        let result = match contents {
            Ok(contents) if self.is_in_force(&contents) => Ok(false),
            Ok(contents) => self.swap(contents, blocking).await.map(|()| true),
            Err(error) => Err(error),
        };
        locked(self.schedule.lock()).latest = result.clone().map(drop);
        if !matches!(result, Ok(false)) {
            self.settings.hook.emit(Event::Reloaded { error: result.as_ref().err() });
        }
        result
    }

    async fn swap(&self, Contents { bytes, hash }: Contents, blocking: Blocking) -> Result<()> {
        let current = self.current.load_full();
        let (path, old, reloading) =
            (self.path.clone(), current.config().clone(), self.settings.reloading.clone());
        let parse_and_vet = move || {
            let new = parse(&path, &bytes)?;
            reloading.ask_veto(&old, &new).map(|()| new)
        };
        let config = self.off_the_executor(blocking, parse_and_vet).await?;
        let next = Registry::build(&self.settings, Some(&current), config)?;
        next.check_new_since(&current).await?;
        if self.read(blocking).await?.hash != hash {
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                "the config file changed while it was being loaded",
            ));
        }
        self.current.store(Arc::new(next.clone()));
        next.announce();
        Ok(())
    }

    async fn read(&self, blocking: Blocking) -> Result<Contents> {
        let path = self.path.clone();
        let read = move || file::read(&path).map(|bytes| Contents { hash: sha256(&bytes), bytes });
        self.off_the_executor(blocking, read).await
    }

    async fn off_the_executor<T: Send + 'static>(
        &self,
        blocking: Blocking,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.turns.get().thread).lock_owned().await;
        let work_in_turn = move || {
            let _turn = turn;
            work()
        };
        blocking.run(work_in_turn).await
    }
}

fn parse(path: &Path, file: &[u8]) -> Result<Config> {
    let config = Config::parse(file).and_then(|config| config.check_reloadable().map(|()| config));
    config.map_err(|error| file::at_path(path, error))
}
