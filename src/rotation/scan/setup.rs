//! What every job over a store is told: where, how much, how fast, and whom to tell.

use std::fmt;
use std::num::NonZeroU32;

use super::pace::Cancel;
use crate::error::{Error, Result, Risk, Verdict};
use crate::resource::layout::{KubernetesLayout, Layout};
use crate::rotation::report::{Checkpoint, Problem};
use crate::rotation::store::{Scope, Store};

/// A store and how to go through it: for a [census](Self::census), a [rewrite](Self::rewrite) or a
/// [verification](Self::verify).
///
/// Each job streams the store a page at a time, pins no revision, and needs no particular runtime:
/// from sync code, any `block_on` will do, such as pollster's. Dropping a job's future at any point is safe.
///
/// When a KMS fails in a way that may pass, a job works on fewer values at once, pauses, and tries
/// again. A KMS that stays down ends the job within a minute.
#[must_use]
pub struct Scan<'a, S> {
    pub(crate) store: &'a S,
    pub(crate) layout: Box<dyn Layout + 'a>,
    pub(crate) scope: Scope,
    pub(crate) page_size: usize,
    pub(crate) concurrency: Option<usize>,
    pub(crate) rate: Option<NonZeroU32>,
    pub(crate) allowed: Vec<Risk>,
    pub(crate) cancel: Cancel,
    pub(crate) on_progress: Box<dyn Fn(&Progress<'_>) + Send + Sync + 'a>,
    pub(crate) on_problem: Box<dyn Fn(&Problem) + Send + Sync + 'a>,
}

impl<'a, S: Store> Scan<'a, S> {
    /// A scan of the whole of `store`, laid out as by kube-apiserver under `/registry`.
    pub fn new(store: &'a S) -> Self {
        Self {
            store,
            rate: None,
            layout: Box::new(KubernetesLayout::new()),
            scope: Scope::whole(),
            page_size: 1000,
            concurrency: None,
            allowed: Vec::new(),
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

    /// The most values to work on at once, and at least 1. The default is 64 calls to a KMS, and as many writes
    /// as [the store takes well](Store::concurrency).
    pub fn concurrency(mut self, values: usize) -> Self {
        self.concurrency = Some(values.max(1));
        self
    }

    /// Opens at most this many values a second, in a verification and in a rewrite. 0 lifts the limit.
    ///
    /// Use it to spare a KMS. A rewrite's [own limit](super::RewriteOptions::rate_limit) is only on its writes.
    pub fn rate_limit(mut self, per_second: u32) -> Self {
        self.rate = NonZeroU32::new(per_second);
        self
    }

    /// Lets a job go on where it would stop for one of `risks`. [`Error::risk`] says which one has stopped it.
    pub fn allow(mut self, risks: impl IntoIterator<Item = Risk>) -> Self {
        self.allowed.extend(risks);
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

    pub(crate) fn allows(&self, risk: Risk) -> bool {
        self.allowed.contains(&risk)
    }

    /// Fails with the `fact` that shows `risk`, if there is one and the risk is not allowed.
    pub(crate) fn refuse(&self, risk: Risk, fact: Option<impl fmt::Display>) -> Result<()> {
        let Some(fact) = fact.filter(|_| !self.allows(risk)) else { return Ok(()) };
        let verdict = match risk {
            Risk::SilentServers => Verdict::Unreachable,
            Risk::Unread => Verdict::Incomplete,
            Risk::Plaintext | Risk::UnmatchedNames => Verdict::Plaintext,
            _ => Verdict::Unsafe,
        };
        Err(Error::incomplete(fact).with_verdict(verdict).with_risk(Some(risk)))
    }

    pub(crate) fn prefixes(&self) -> Result<Vec<String>> {
        self.scope.prefixes(&*self.layout)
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
