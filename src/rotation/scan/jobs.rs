//! The three jobs, and the settings that they share.

use std::fmt;
use std::num::NonZeroU32;

use super::cancel::Cancel;
use super::census::{self, Census};
use super::problem::Problem;
use super::report::{RewriteOptions, RewriteReport};
use super::rewrite::Rewrite;
use super::scope::Scope;
use super::settings::{Progress, Settings};
use super::verify::{self, VerifyReport};
use crate::config::Registry;
use crate::error::Result;
use crate::resource::layout::{KubernetesLayout, Layout};
use crate::rotation::store::Store;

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
    pub(in crate::rotation) settings: Settings<'a, S>,
}

impl<'a, S: Store> Scan<'a, S> {
    /// A scan of the whole of `store`, laid out as by kube-apiserver under `/registry`.
    pub fn new(store: &'a S) -> Self {
        let settings = Settings {
            store,
            rate: None,
            layout: Box::new(KubernetesLayout::new()),
            scope: Scope::whole(),
            page_size: 1000,
            concurrency: None,
            cancel: Cancel::new(),
            on_progress: Box::new(|_| {}),
            on_problem: Box::new(|_| {}),
        };
        Self { settings }
    }

    /// Maps keys to resources with `layout`.
    pub fn layout(mut self, layout: impl Layout + 'a) -> Self {
        self.settings.layout = Box::new(layout);
        self
    }

    /// Covers only `scope`.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.settings.scope = scope;
        self
    }

    /// The most keys to ask for at once: 1,000 by default, and at least 1.
    pub fn page_size(mut self, keys: usize) -> Self {
        self.settings.page_size = keys.max(1);
        self
    }

    /// The most values to work on at once, and at least 1. The default is 64 with a KMS, and otherwise
    /// [what the store takes well](Store::concurrency).
    pub fn concurrency(mut self, values: usize) -> Self {
        self.settings.concurrency = Some(values.max(1));
        self
    }

    /// Opens at most this many values a second, in a verification and in a rewrite. 0 lifts the limit.
    ///
    /// Use it to spare a KMS. [`RewriteOptions::rate_limit`] limits only the writes.
    pub fn rate_limit(mut self, per_second: u32) -> Self {
        self.settings.rate = NonZeroU32::new(per_second);
        self
    }

    /// Stops early once `cancel` is used.
    pub fn cancel_on(mut self, cancel: Cancel) -> Self {
        self.settings.cancel = cancel;
        self
    }

    /// Calls `report` after each page.
    pub fn on_progress(mut self, report: impl Fn(&Progress<'_>) + Send + Sync + 'a) -> Self {
        self.settings.on_progress = Box::new(report);
        self
    }

    /// Calls `report` for each value that cannot be read or rewritten.
    pub fn on_problem(mut self, report: impl Fn(&Problem) + Send + Sync + 'a) -> Self {
        self.settings.on_problem = Box::new(report);
        self
    }

    /// Counts values and bytes by resource, provider, key name and KMS key ID.
    ///
    /// # Errors
    ///
    /// The store's error, or [`Incomplete`](crate::ErrorKind::Incomplete) if cancelled.
    pub async fn census(&self) -> Result<Census> {
        census::run(&self.settings).await
    }

    /// Rewrites each stale value under `registry`, which **every API server must have loaded**.
    ///
    /// Each value is one compare-and-swap that keeps its lease. It is written only if its plaintext
    /// is authenticated or looks like an object, and the new value opens to the same bytes. After a
    /// conflict, the value that won is judged afresh. A value that fails is listed and left alone,
    /// and so is an unencrypted value that may belong to another server.
    ///
    /// # Errors
    ///
    /// The error of the store or of a KMS, after which the last [`Progress`] has the checkpoint; or
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for another job's checkpoint.
    pub async fn rewrite(&self, registry: &Registry, options: RewriteOptions) -> Result<RewriteReport> {
        let mut rewrite = Rewrite::new(&self.settings, registry, options).await?;
        while rewrite.step().await? {}
        Ok(rewrite.finish())
    }

    /// Opens every value under `proposed`, and writes nothing.
    ///
    /// It starts from the first key and with empty KMS caches, so nothing seen earlier counts.
    ///
    /// # Errors
    ///
    /// The error of the store or of a KMS; or [`Incomplete`](crate::ErrorKind::Incomplete) if it
    /// is cancelled or a KMS key ID changes. Unreadable values are in the report instead.
    pub async fn verify(&self, proposed: &Registry) -> Result<VerifyReport> {
        verify::run(&self.settings, proposed).await
    }
}

impl<S> fmt::Debug for Scan<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan")
            .field("scope", &self.settings.scope)
            .field("page_size", &self.settings.page_size)
            .field("concurrency", &self.settings.concurrency)
            .finish_non_exhaustive()
    }
}
