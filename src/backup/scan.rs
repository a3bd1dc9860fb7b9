//! What the jobs on a backup's file need of a scan, so that they go by its rules.

use std::slice;

use crate::config::Registry;
use crate::error::{ErrorKind, Result, Risk};
use crate::format::header::is_encrypted;
use crate::resource::Location;
use crate::rotation::report::resources::root_of;
use crate::rotation::scan::finding::{Finding, unreadable};
use crate::rotation::scan::walk::Walk;
use crate::rotation::{Progress, Record, Scan, Store};
use crate::support::escape::quoted;
use crate::value::Plaintext;

impl<S: Store> Scan<'_, S> {
    /// The plaintext of one of the store's records. An unencrypted value is given as it is, and so is a
    /// compression frame, which [`Content`](crate::compression::Content) opens.
    ///
    /// As in a verification, what a cipher without authentication gives must look like an object.
    ///
    /// # Errors
    ///
    /// The chain's error, or [`UnknownKey`](ErrorKind::UnknownKey) if the value is encrypted and is not
    /// an object of a resource in the scan's layout and scope.
    pub async fn decrypt(&self, registry: &Registry, record: &Record) -> Result<Plaintext> {
        if !is_encrypted(&record.value) {
            return Ok(Plaintext::from(&record.value[..]));
        }
        // What is left of a damaged object may still be of use.
        let scan = self.over(self.store).allow([Risk::Malformed]);
        let mut walk = Walk::without_retries(&scan, registry)?;
        let error = match walk.find(slice::from_ref(record)).await?.pop() {
            Some(Finding::Opens(object)) => return Ok(object.opened.data),
            Some(Finding::Unreadable(failure)) => failure.error,
            _ => unreadable(
                &record.key,
                ErrorKind::UnknownKey,
                "it is of no resource in the scan's layout and scope",
            ),
        };
        match root_of(&record.key).filter(|_| self.layout.locate(&record.key) == Location::Unmapped) {
            Some(root) => Err(error.followed_by(&format!("its etcd prefix is {}", quoted(&root)))),
            None => Err(error),
        }
    }

    pub(super) fn tell_progress(&self, scanned: u64, total: u64) {
        (self.on_progress)(&Progress { scanned, total: Some(total), checkpoint: None });
    }

    /// The same scan of another store, which reports no progress.
    pub(super) fn over<'s, T: Store>(&'s self, store: &'s T) -> Scan<'s, T> {
        let Self { page_size, concurrency, rate, .. } = *self;
        let scan = Scan { page_size, concurrency, rate, ..Scan::new(store) };
        scan.layout(&*self.layout)
            .scope(self.scope.clone())
            .allow(self.allowed.clone())
            .cancel_on(self.cancel.clone())
            .on_problem(&*self.on_problem)
    }
}
