//! What the jobs on a backup's file need of a scan, so that they go by its rules.

use super::jobs::Scan;
use super::judge::{Judge, Verdict};
use super::open::{is_encrypted, unreadable};
use super::report::RewriteOptions;
use super::rewrite::Rewrite;
use super::scope::Scope;
use super::settings::{Progress, Settings};
use super::summary::Outcome;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::resource::layout::{Layout, Location};
use crate::rotation::store::{Record, Store};
use crate::value::Plaintext;

/// Which keys a scan takes in.
pub(crate) struct Coverage<'s> {
    pub(crate) layout: &'s dyn Layout,
    scope: &'s Scope,
    prefixes: Vec<String>,
}

impl Coverage<'_> {
    pub(crate) fn is_under_a_prefix(&self, key: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| key.starts_with(prefix.as_bytes()))
    }

    /// `None` for a key that the scan leaves out.
    pub(crate) fn locate<'k>(&self, key: &'k [u8]) -> Option<Location<'k>> {
        Some(self.layout.locate(key))
            .filter(|location| self.is_under_a_prefix(key) && self.scope.contains(location))
    }
}

impl<'a, S: Store> Scan<'a, S> {
    pub(crate) fn store(&self) -> &'a S {
        self.settings.store
    }

    pub(crate) fn coverage(&self) -> Result<Coverage<'_>> {
        let Settings { layout, scope, .. } = &self.settings;
        Ok(Coverage { layout: &**layout, scope, prefixes: self.settings.prefixes()? })
    }

    pub(crate) fn report_progress(&self, scanned: u64, total: u64) {
        (self.settings.on_progress)(&Progress { scanned, total: Some(total), checkpoint: None });
    }

    pub(crate) fn check_not_cancelled(&self) -> Result<()> {
        self.settings.cancel.check()
    }

    /// The same scan of another store, which reports no progress.
    pub(crate) fn over<'s, T: Store>(&'s self, store: &'s T) -> Scan<'s, T> {
        let settings = Settings {
            store,
            layout: Box::new(&*self.settings.layout),
            scope: self.settings.scope.clone(),
            page_size: self.settings.page_size,
            concurrency: self.settings.concurrency,
            rate: self.settings.rate,
            cancel: self.settings.cancel.clone(),
            on_progress: Box::new(|_| {}),
            on_problem: Box::new(&*self.settings.on_problem),
        };
        Scan { settings }
    }

    pub(crate) async fn open_record(&self, registry: &Registry, record: &Record) -> Result<Plaintext> {
        if !is_encrypted(&record.value) {
            return Ok(Plaintext::from(&record.value[..]));
        }
        match Judge::new(&self.settings, registry).judge(record).await {
            Verdict::Object { opened, .. } => Ok(opened.data),
            Verdict::Other(Outcome::Failed(error)) => Err(error),
            Verdict::Other(_) => {
                let why = "it is of no resource in the scan's layout and scope";
                Err(unreadable(record, ErrorKind::UnknownKey, why))
            }
        }
    }

    /// A rewrite whose caller supplies the records, in any order.
    pub(crate) async fn rewrite_by_pages(
        &self,
        registry: &Registry,
        options: RewriteOptions,
    ) -> Result<Rewrite<'_, S>> {
        if options.dry_run || options.resume.is_some() {
            return Err(Error::invalid_input(
                "a backup is re-encrypted whole, with no dry run or checkpoint",
            ));
        }
        Rewrite::new(&self.settings, registry, options).await
    }
}
