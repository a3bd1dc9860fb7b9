//! The sockets of one connection, and when a silent one is replaced.
//!
//! A server may be stuck for good, with a successor at its address. Its socket stays open, and each call
//! that is given up leaves a request queued for it. So new calls move to a new socket once the old one
//! has been silent for a whole timeout, or has too many such requests.

use std::sync::{Arc, Mutex, Weak};

use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tonic::transport::Channel;

use crate::support::sync::locked;

/// How many calls may be given up with no answer in between. Each holds about 2 KB.
const MAX_ABANDONED: usize = 1024;

/// At most two links: the one that takes new calls, and the one before it, until its calls have ended.
#[derive(Default)]
pub(super) struct Links {
    current: Option<Arc<Link>>,
    retired: Weak<Link>,
}

impl Links {
    /// Begins a call that has until `deadline`. If it needs a new link, `connect` makes the channel.
    pub(super) fn begin(&mut self, deadline: Instant, connect: impl FnOnce(Spawner) -> Channel) -> Attempt {
        if let Some(stuck) = self.current.take_if(|link| link.is_stuck()) {
            if let Some(older) = self.retired.upgrade() {
                // Its calls fail as disconnected, which their callers try again.
                locked(older.tasks.lock()).abort_all();
            }
            self.retired = Arc::downgrade(&stuck);
        }
        let link = self.current.get_or_insert_with(|| {
            let tasks = Arc::default();
            Arc::new(Link {
                channel: connect(Spawner(Arc::downgrade(&tasks))),
                tasks,
                silence: Mutex::default(),
            })
        });
        locked(link.silence.lock()).answer_due.get_or_insert(deadline);
        Attempt { link: Arc::clone(link), is_answered: false }
    }
}

/// One channel, and so at most one socket.
struct Link {
    channel: Channel,
    /// All that serve the channel. They own its socket and its queues, and end when this is dropped.
    tasks: Arc<Mutex<JoinSet<()>>>,
    silence: Mutex<Silence>,
}

/// What has happened since the server last answered.
#[derive(Default)]
struct Silence {
    /// The deadline of the first call since then, whether or not its caller still waits.
    answer_due: Option<Instant>,
    abandoned: usize,
}

impl Link {
    fn is_stuck(&self) -> bool {
        let silence = locked(self.silence.lock());
        silence.abandoned >= MAX_ABANDONED || silence.answer_due.is_some_and(|due| due <= Instant::now())
    }
}

/// One call on a link, which it keeps open.
pub(super) struct Attempt {
    link: Arc<Link>,
    is_answered: bool,
}

impl Attempt {
    pub(super) fn channel(&self) -> Channel {
        self.link.channel.clone()
    }

    /// The server has sent a reply or an error.
    pub(super) fn answered(mut self) {
        self.is_answered = true;
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let mut silence = locked(self.link.silence.lock());
        if self.is_answered {
            *silence = Silence::default();
        } else {
            silence.abandoned += 1;
        }
    }
}

/// Starts a channel's tasks as its link's own.
pub(super) struct Spawner(Weak<Mutex<JoinSet<()>>>);

impl hyper::rt::Executor<BoxFuture<'static, ()>> for Spawner {
    fn execute(&self, task: BoxFuture<'static, ()>) {
        if let Some(tasks) = self.0.upgrade() {
            let mut tasks = locked(tasks.lock());
            while tasks.try_join_next().is_some() {}
            tasks.spawn(task);
        }
    }
}
