//! What every job over a store is told: where, how much, how fast, and whom to tell.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::checkpoint::Checkpoint;
use super::scope::Scope;
use super::summary::Problem;
use crate::resource::layout::{KubernetesLayout, Layout};
use crate::rotation::store::Store;

/// A store and how to go through it: for a [census](Self::census), a [rewrite](Self::rewrite) or a
/// [verification](Self::verify).
///
/// Each job streams the store a page at a time, pins no revision, and needs no particular runtime:
/// from sync code, any `block_on` will do, such as pollster's. Dropping a job's future at any point is safe.
#[must_use]
pub struct Scan<'a, S> {
    pub(super) store: &'a S,
    pub(super) layout: Box<dyn Layout + 'a>,
    pub(in crate::rotation) scope: Scope,
    pub(super) page_size: usize,
    pub(super) concurrency: usize,
    pub(in crate::rotation) cancel: Cancel,
    pub(super) on_progress: Box<dyn Fn(&Progress<'_>) + Send + Sync + 'a>,
    pub(super) on_problem: Box<dyn Fn(&Problem) + Send + Sync + 'a>,
}

impl<'a, S: Store> Scan<'a, S> {
    /// A scan of the whole of `store`, laid out as by kube-apiserver under `/registry`.
    pub fn new(store: &'a S) -> Self {
        Self {
            store,
            layout: Box::new(KubernetesLayout::new()),
            scope: Scope::whole(),
            page_size: 1000,
            concurrency: 64,
            cancel: Cancel::new(),
            on_progress: Box::new(|_| {}),
            on_problem: Box::new(|_| {}),
        }
    }

    /// Maps keys to resources with `layout`.
    pub fn layout(mut self, layout: impl Layout + 'a) -> Self {
        self.layout = Box::new(layout);
        self
    }

    /// Covers only `scope`.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.scope = scope;
        self
    }

    /// The most keys to ask for at once: 1,000 by default, and at least 1.
    pub fn page_size(mut self, keys: usize) -> Self {
        self.page_size = keys.max(1);
        self
    }

    /// The most values to work on at once: 64 by default, and at least 1.
    pub fn concurrency(mut self, values: usize) -> Self {
        self.concurrency = values.max(1);
        self
    }

    /// Stops early once `cancel` is used.
    pub fn cancel_on(mut self, cancel: Cancel) -> Self {
        self.cancel = cancel;
        self
    }

    /// Calls `report` after each page.
    pub fn on_progress(mut self, report: impl Fn(&Progress<'_>) + Send + Sync + 'a) -> Self {
        self.on_progress = Box::new(report);
        self
    }

    /// Calls `report` for each value that cannot be read or rewritten.
    pub fn on_problem(mut self, report: impl Fn(&Problem) + Send + Sync + 'a) -> Self {
        self.on_problem = Box::new(report);
        self
    }
}

impl<S> fmt::Debug for Scan<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan")
            .field("scope", &self.scope)
            .field("page_size", &self.page_size)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The keys that this run has read, in scope or not.
    pub scanned: u64,
    /// About how many it will have read at the end of the current prefix, if the store says.
    pub total: Option<u64>,
    /// Where a rewrite could resume. Save it to survive a crash or an error.
    pub checkpoint: Option<&'a Checkpoint>,
}

/// Asks jobs to stop. Clones share one flag.
///
/// Writes under way finish. A rewrite then gives its report, with a checkpoint, and any other job
/// fails as [`Incomplete`](crate::ErrorKind::Incomplete).
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// A flag that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the flag, for good.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether the flag is set.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
