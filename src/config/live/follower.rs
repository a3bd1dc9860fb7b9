//! When a config file is looked at, and how a changed config comes into force.
//!
//! The schedule changes only when a look has ended, so a look that is dropped is still due.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use futures_timer::Delay;
use futures_util::future::select;
use futures_util::lock::Mutex as AsyncMutex;

use super::blocking;
use super::queue::Queue;
use super::registry::Registry;
use super::settings::Settings;
use crate::config::change::succession::check_reload;
use crate::config::file::{self, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::kms::flight::Flights;
use crate::observe::Event;
use crate::op::Op;
use crate::support::fork::PerProcess;
use crate::support::hash::sha256;
use crate::support::sync::locked;
use crate::value::Plaintext;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

/// How long a changed file must stay as it is. A file cut short can still be valid, and lack a key.
const SETTLE_TIME: Duration = Duration::from_secs(1);

/// How far past its interval a reloader that nobody drives may be before a write looks at the file, and how long that write waits.
const GRACE: Duration = Duration::from_secs(60);
const MAX_CATCH_UP: Duration = Duration::from_secs(10);

pub(super) struct Follower {
    /// `None` if the host applies each config itself.
    pub(super) path: Option<PathBuf>,
    pub(super) current: ArcSwap<Registry>,
    /// The config of `current`, for the registries that it has replaced.
    in_force: Arc<ArcSwap<Config>>,
    settings: Settings,
    schedule: Mutex<Schedule>,
    turns: PerProcess<Turns>,
    started: Instant,
    /// When it was last driven, in seconds since then.
    driven: AtomicU64,
}

struct Schedule {
    looked: Instant,
    /// The hash of a changed file that has been seen once.
    settling: Option<String>,
    latest: Result<()>,
}

#[derive(Default)]
struct Turns {
    /// One reload at a time, so that an older file never overtakes a newer one. This is no lock: a caller that
    /// blocks its thread must be able to finish a reload that a task on that thread has begun.
    reloads: Flights<bool>,
    /// The calls of `apply`.
    queue: Arc<Queue>,
    /// Held by the thread that does blocking work, so that a file that hangs costs only one thread.
    thread: Arc<AsyncMutex<()>>,
}

/// The file as one read found it.
struct Contents {
    bytes: Plaintext,
    hash: String,
}

impl Follower {
    pub(super) fn of_file(settings: &Settings, path: PathBuf) -> Result<Self> {
        Self::new(settings, parse(&path, &file::read(&path)?)?, Some(path))
    }

    pub(super) fn new(settings: &Settings, config: Config, path: Option<PathBuf>) -> Result<Self> {
        config.check_reloadable()?;
        let in_force = Arc::new(ArcSwap::from_pointee(config.clone()));
        let current = ArcSwap::from_pointee(Registry::first(settings, config)?);
        current.load().follow(&in_force);
        let looked = settings.options.clock.now();
        let schedule = Mutex::new(Schedule { looked, settling: None, latest: Ok(()) });
        Ok(Self {
            path,
            current,
            in_force,
            settings: settings.clone(),
            schedule,
            turns: PerProcess::new(),
            started: looked,
            driven: 0.into(),
        })
    }

    /// Looks at the file if that is due and nobody else is at it. Gives the latest reload's result.
    pub(super) fn reload_if_due(self: &Arc<Self>) -> Op<()> {
        self.driven.store(self.age().as_secs(), Relaxed);
        if self.path.is_none() || !self.is_due() {
            return Op::ready(self.latest());
        }
        let this = Arc::clone(self);
        Op::new(async move {
            let flight = this.turns.get().reloads.join(&[], Arc::clone(&this).look());
            if flight.is_first() {
                flight.await?;
            }
            this.latest()
        })
    }

    /// Whether it has a file, and nothing has called `refresh` for much longer than the interval.
    #[inline]
    pub(super) fn is_neglected(&self) -> bool {
        let idle = || self.age().saturating_sub(Duration::from_secs(self.driven.load(Relaxed)));
        self.path.is_some() && idle() > self.interval().saturating_add(GRACE)
    }

    /// Does the look that `refresh` should have done, with its wait for a changed file to settle.
    pub(super) fn catch_up(self: Arc<Self>) -> Op<()> {
        let this = Arc::clone(&self);
        let look = async move {
            if let Ok(contents) = this.read().await
                && this.has_to_settle(&contents)
            {
                Delay::new(SETTLE_TIME).await;
                locked(this.schedule.lock()).settling = Some(contents.hash);
            }
            this.look().await
        };
        Op::new(async move {
            if self.is_neglected() {
                select(pin!(self.turns.get().reloads.join(&[], look)), Delay::new(MAX_CATCH_UP)).await;
                self.driven.store(self.age().as_secs(), Relaxed);
            }
            Ok(())
        })
    }

    #[inline]
    fn age(&self) -> Duration {
        self.settings.options.clock.now().saturating_duration_since(self.started)
    }

    #[inline]
    fn interval(&self) -> Duration {
        self.settings.reload_interval.unwrap_or(DEFAULT_INTERVAL)
    }

    /// Helps each earlier reload to its end, and then loads the file.
    pub(super) async fn reload(self: Arc<Self>) -> Result<bool> {
        self.path()?;
        loop {
            let this = Arc::clone(&self);
            let flight =
                self.turns.get().reloads.join(&[], async move { this.load(this.read().await).await });
            if flight.is_first() {
                return flight.await;
            }
            _ = flight.await;
        }
    }

    pub(super) fn apply(self: Arc<Self>, config: Config) -> Op<bool> {
        if self.path.is_some() {
            let why = "this reloader follows a file, which would replace the config again";
            return Op::ready(Err(Error::invalid_input(why)));
        }
        Op::new(self.turns.get().queue.push(async move {
            if self.is_in_force(config.hash()) {
                return self.report(Ok(false));
            }
            let next = self.prepare(move || Ok(config.check_reloadable().map(|()| config)?)).await;
            self.report(next.map(|next| self.put_into_force(next)).map(|()| true))
        }))
    }

    fn path(&self) -> Result<PathBuf> {
        self.path.clone().ok_or_else(|| Error::invalid_input("this reloader has no file; use `apply`"))
    }

    fn is_due(&self) -> bool {
        let now = self.settings.options.clock.now();
        let schedule = locked(self.schedule.lock());
        let wait = if schedule.settling.is_some() { SETTLE_TIME } else { self.interval() };
        now.saturating_duration_since(schedule.looked) >= wait
    }

    pub(super) fn latest(&self) -> Result<()> {
        locked(self.schedule.lock()).latest.clone()
    }

    /// Its outcome is kept as the latest.
    async fn look(self: Arc<Self>) -> Result<bool> {
        if !self.is_due() {
            return Ok(false);
        }
        let contents = self.read().await;
        let settling = match &contents {
            Ok(contents) if self.has_to_settle(contents) => Some(contents.hash.clone()),
            _ => None,
        };
        let has_changed = settling.is_none() && self.load(contents).await.unwrap_or(false);
        let looked = self.settings.options.clock.now();
        let mut schedule = locked(self.schedule.lock());
        schedule.looked = looked;
        schedule.settling = settling;
        Ok(has_changed)
    }

    fn has_to_settle(&self, Contents { hash, .. }: &Contents) -> bool {
        !self.is_in_force(hash) && locked(self.schedule.lock()).settling.as_ref() != Some(hash)
    }

    fn is_in_force(&self, hash: &str) -> bool {
        hash == self.current.load().config().hash()
    }

    /// Puts a changed file into force, and says whether it had changed.
    async fn load(&self, contents: Result<Contents>) -> Result<bool> {
        self.report(match contents {
            Ok(contents) if self.is_in_force(&contents.hash) => Ok(false),
            Ok(contents) => self.swap(contents).await,
            Err(error) => Err(error),
        })
    }

    async fn swap(&self, Contents { bytes, hash }: Contents) -> Result<bool> {
        let path = self.path()?;
        let next = self.prepare(move || parse(&path, &bytes)).await?;
        if self.read().await?.hash != hash {
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                "the config file changed while it was being loaded",
            ));
        }
        self.put_into_force(next);
        Ok(true)
    }

    /// The registry of the config that `get` gives, if that passes the checks and the veto, and its new KMS providers are healthy.
    async fn prepare(&self, get: impl FnOnce() -> Result<Config> + Send + 'static) -> Result<Registry> {
        let current = self.current.load_full();
        let (old, settings) = (current.config().clone(), self.settings.clone());
        let get_and_vet = move || {
            let new = get()?;
            settings.check_names(&new)?;
            check_reload(&old, &new)?;
            settings.ask_veto(&old, &new).map(|()| new)
        };
        let config = self.off_the_executor(get_and_vet).await?;
        let next = Registry::build(&self.settings, Some(&current), config)?;
        next.check_new_since(&current).await?;
        next.check_moved_since(&current).await?;
        Ok(next)
    }

    fn put_into_force(&self, next: Registry) {
        next.follow(&self.in_force);
        // In this order, so that the new registry never takes itself for a replaced one.
        self.in_force.store(Arc::new(next.config().clone()));
        self.current.store(Arc::new(next.clone()));
        next.announce();
    }

    /// Keeps `result` as the latest, and tells the observer unless nothing has changed.
    fn report(&self, result: Result<bool>) -> Result<bool> {
        locked(self.schedule.lock()).latest = result.clone().map(drop);
        if !matches!(result, Ok(false)) {
            self.settings.hook.emit(Event::Reloaded { error: result.as_ref().err() });
        }
        result
    }

    async fn read(&self) -> Result<Contents> {
        let path = self.path()?;
        let read = move || file::read(&path).map(|bytes| Contents { hash: sha256(&bytes), bytes });
        self.off_the_executor(read).await
    }

    async fn off_the_executor<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.turns.get().thread).lock_owned().await;
        let work_in_turn = move || {
            let _turn = turn;
            work()
        };
        blocking::run(work_in_turn).await
    }
}

fn parse(path: &Path, file: &[u8]) -> Result<Config> {
    let config = Config::parse(file).and_then(|config| config.check_reloadable().map(|()| config));
    config.map_err(|error| file::at_path(path, error))
}
