//! Following a config as it changes.

use std::fmt;
use std::sync::Arc;

use super::follower::Follower;
use super::registry::Registry;
use crate::config::file::Config;
use crate::error::Error;
use crate::op::{self, Op};

/// A [`Registry`] that follows [its file](super::Loader::watch), or the configs that you [`apply`](Self::apply).
/// Cheap to clone.
///
/// A file that cannot be read, is refused or vetoed, or brings an unhealthy KMS provider leaves the last good
/// config in force. So does one that has no rule for a resource that is encrypted now, or a new secret under an
/// old name. Calls in flight finish on the config that they began with, but a write fails if its key has been dropped
/// meanwhile. Replace the file by renaming a whole one over it.
///
/// So does a file that leaves a resource to a wildcard that had `identity` first already, or that gives a KMS
/// provider an endpoint which does not open what the old one seals. An unchanged KMS entry keeps its connection,
/// seed and cache. If nothing has called [`refresh`](Self::refresh) for two minutes, the next write that may wait
/// looks at the file first. A veto or an observer must not wait for a reload, since it is a part of one.
#[derive(Clone)]
pub struct Reloader(pub(super) Arc<Follower>);

impl Reloader {
    /// The registry now in force. Its config has the loaded file's [hash](crate::config::Config::hash).
    ///
    /// It does not follow later reloads, so take the chains that you keep from [`chain`](Self::chain) or
    /// [`find_chain`](Self::find_chain).
    pub fn current(&self) -> Registry {
        Registry::clone(&self.0.current.load())
    }

    /// Does what is due: [`Registry::refresh`], and a look at the file once a minute, or at
    /// another [interval](super::Loader::reload_interval).
    ///
    /// Call it every second or so. A changed file is loaded once it has stayed the same for a second.
    /// The result is that of the latest poll and the latest reload.
    ///
    /// The file is read on another thread, so use `.await` or `.wait()`. What a dropped call has left
    /// undone is still due at the next.
    pub fn refresh(&self) -> Op<()> {
        op::all([self.current().refresh(), self.0.reload_if_due()])
    }

    /// Loads the file now, and says whether it had changed. Call it once the file is whole.
    ///
    /// Fails with [`InvalidConfig`](crate::ErrorKind::InvalidConfig), with the error of the
    /// [veto](super::Loader::reload_veto), or with that of a new KMS provider's
    /// [health check](crate::kms::Kms::check_health). Without a file, it fails with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput).
    pub fn reload(&self) -> Op<bool> {
        Op::new(Arc::clone(&self.0).reload())
    }

    /// Puts `config` into force, and says whether it differed. It has the veto, the health check and the events
    /// of a [`reload`](Self::reload), and unchanged KMS entries keep their seeds and caches.
    ///
    /// Calls that overlap take effect in the order in which they were made, unless they are dropped first. A reloader
    /// that follows a file fails with [`InvalidInput`](crate::ErrorKind::InvalidInput): get one from
    /// [`Loader::reloadable`](super::Loader::reloadable).
    pub fn apply(&self, config: Config) -> Op<bool> {
        Arc::clone(&self.0).apply(config)
    }

    /// Why the latest reload, or look at the file, has left the last good config in force. `None` if it went well.
    pub fn last_error(&self) -> Option<Error> {
        self.0.latest().err()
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
        let reloading = repeat(move || reloaded.0.reload_if_due());
        async { futures_util::future::join(polling, reloading).await.0 }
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
