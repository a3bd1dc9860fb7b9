//! Following a config file as it changes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use futures_util::lock::Mutex as AsyncMutex;

use super::registry::Registry;
use super::settings::Settings;
use crate::config::file::{self, Config};
use crate::error::{Error, ErrorKind, Result};
use crate::observe::Event;
use crate::op::{self, Op};
use crate::support::hash::sha256;
use crate::support::sync::locked;

const CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// How long a changed file must stay as it is. A file cut short can still be valid, and lack a key.
const SETTLE_TIME: Duration = Duration::from_secs(1);

/// A [`Registry`] that follows its file. Cheap to clone.
///
/// A file that cannot be read, is refused, or brings an unhealthy KMS provider leaves the last good
/// config in force. Calls in flight finish on the config that they began with. Replace the file by
/// renaming a whole one over it.
#[derive(Clone)]
pub struct Reloader(Arc<Inner>);

struct Inner {
    path: PathBuf,
    current: ArcSwap<Registry>,
    schedule: Mutex<Schedule>,
    /// Held for a whole reload, so that an older file never overtakes a newer one.
    turn: AsyncMutex<()>,
}

struct Schedule {
    looked: Instant,
    /// The hash of a changed file that has been seen once.
    settling: Option<String>,
    latest: Result<()>,
}

fn parse(path: &Path, file: &[u8]) -> Result<Config> {
    let config = Config::parse(file).and_then(|config| config.check_reloadable().map(|()| config));
    config.map_err(|error| file::at_path(path, error))
}

impl Reloader {
    pub(super) fn new(settings: &Settings, path: PathBuf) -> Result<Self> {
        let config = parse(&path, &file::read(&path)?)?;
        let current = ArcSwap::from_pointee(Registry::first(settings, config)?);
        let looked = settings.options.clock.now();
        let schedule = Mutex::new(Schedule { looked, settling: None, latest: Ok(()) });
        Ok(Self(Arc::new(Inner { path, current, schedule, turn: AsyncMutex::new(()) })))
    }

    /// The registry now in force. Its config has the loaded file's [hash](Config::hash).
    pub fn current(&self) -> Registry {
        Registry::clone(&self.0.current.load())
    }

    /// Lends the registry now in force, which is cheaper than [`current`](Self::current).
    #[inline]
    pub(super) fn with_current<T>(&self, call: impl FnOnce(&Registry) -> T) -> T {
        call(&self.0.current.load())
    }

    /// Does what is due: [`Registry::refresh`], and a look at the file once a minute.
    ///
    /// Call it every second or so. A changed file is loaded once it has stayed the same for a second.
    /// The result is that of the latest poll and the latest reload.
    pub fn refresh(&self) -> Op<()> {
        op::all([self.current().refresh(), self.reload_if_due()])
    }

    /// Loads the file now, and says whether it had changed. Call it once the file is whole.
    ///
    /// Fails with [`InvalidConfig`](ErrorKind::InvalidConfig), or with
    /// [`Unavailable`](ErrorKind::Unavailable) if a new KMS provider is not healthy.
    pub fn reload(&self) -> Op<bool> {
        Op::new(self.clone().load(None))
    }

    /// [`Registry::check_health`], of the config now in force.
    pub fn check_health(&self) -> Op<()> {
        self.current().check_health()
    }

    /// Polls the KMS providers and reloads the file until it is dropped: `tokio::spawn(reloader.run())`.
    ///
    /// Failures reach the observer. The runtime must have its timer enabled.
    #[cfg(feature = "tokio")]
    pub fn run(&self) -> impl Future<Output = std::convert::Infallible> + Send + use<> {
        use super::task::repeat;

        // Side by side, so that a new plugin that hangs cannot keep the current one from being polled.
        let (polled, reloaded) = (self.clone(), self.clone());
        let polling = repeat(move || polled.current().refresh());
        let reloading = repeat(move || reloaded.reload_if_due());
        async { futures_util::future::join(polling, reloading).await.0 }
    }

    fn reload_if_due(&self) -> Op<()> {
        let current = self.current();
        let now = current.settings().options.clock.now();
        let mut schedule = locked(self.0.schedule.lock());
        let wait = if schedule.settling.is_some() { SETTLE_TIME } else { CHECK_INTERVAL };
        if now.saturating_duration_since(schedule.looked) < wait {
            return Op::ready(schedule.latest.clone());
        }
        schedule.looked = now;
        let hash = file::read(&self.0.path).ok().map(|file| sha256(&file));
        let earlier = schedule.settling.take();
        if hash.as_deref() == Some(current.config().hash()) {
            schedule.latest = Ok(());
        } else if hash.is_some() && hash != earlier {
            schedule.settling = hash;
        } else {
            return Op::new(self.clone().load(hash)).and_then(|_| Ok(()));
        }
        Op::ready(schedule.latest.clone())
    }

    async fn load(self, settled: Option<String>) -> Result<bool> {
        let _turn = self.0.turn.lock().await;
        let result = self.swap(settled).await;
        locked(self.0.schedule.lock()).latest = result.clone().map(drop);
        if !matches!(result, Ok(false)) {
            self.current().settings().hook.emit(Event::Reloaded { error: result.as_ref().err() });
        }
        result
    }

    async fn swap(&self, settled: Option<String>) -> Result<bool> {
        let (path, current) = (&self.0.path, self.current());
        let file = file::read(path)?;
        let hash = sha256(&file);
        if hash == current.config().hash() {
            return Ok(false);
        }
        let next = Registry::build(current.settings(), Some(&current), parse(path, &file)?)?;
        next.check_new_since(&current).await?;
        if settled.is_some_and(|settled| settled != hash) || *file::read(path)? != *file {
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                "the config file changed while it was being loaded",
            ));
        }
        self.0.current.store(Arc::new(next.clone()));
        next.announce();
        Ok(true)
    }
}

impl fmt::Debug for Reloader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloader")
            .field("path", &self.0.path)
            .field("hash", &self.current().config().hash())
            .finish()
    }
}
