//! Re-encrypting a backup into a new file.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use bytes::Bytes;

use super::copier::Copier;
use super::index::Slot;
use super::scan::is_under;
use super::store::Backup;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::resource::layout::is_k3s_bootstrap;
use crate::rotation::scan::rewrite::Rewrite;
use crate::rotation::{Page, Record, RewriteOptions, Scan, Store, StoreId, Summary, Swap};
use crate::support::escape::quoted;
use crate::support::sync::locked;

const MAX_PAGE_KEYS: usize = 1000;

const K3S_WARNING: &str = "the value under /bootstrap/ was copied as it is. If k3s or RKE2 manages the encryption \
    config, that value still holds the old keys, sealed under the server's token, and a restore brings the old config back";

impl Scan<'_, Backup> {
    /// Writes a copy of the backup to `destination`, with each stale value sealed under `registry`.
    ///
    /// Values are opened, believed and left alone just as by [`rewrite`](Self::rewrite), and those
    /// outside the scan's scope are copied as they are. Live keys keep their revisions, versions and
    /// leases, and the store keeps its revision, users and roles. History, kine's `old_value` and free
    /// pages are not copied. etcd's file becomes a snapshot with its hash, and nothing is compressed.
    ///
    /// The file is written beside `destination` with mode 0600. It gets that name only once it has been
    /// opened again and verified. Nothing is overwritten, and after an error no file is left.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](ErrorKind::Incomplete) if a value fails, no object is seen, a KMS key ID changes, a
    /// server writes to the backup or the job is cancelled; [`on_problem`](Self::on_problem) is told of each value.
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `destination` exists, or `options` has a dry run or a
    /// checkpoint. Or the error of a disk or a KMS.
    pub async fn reencrypt(
        &self,
        registry: &Registry,
        destination: impl AsRef<Path>,
        options: RewriteOptions,
    ) -> Result<Summary> {
        let destination = destination.as_ref();
        self.try_reencrypt(registry, destination, options).await.map_err(|error| {
            error.context(format_args!("{} was not written", quoted(destination.as_os_str().as_bytes())))
        })
    }

    async fn try_reencrypt(
        &self,
        registry: &Registry,
        destination: &Path,
        options: RewriteOptions,
    ) -> Result<Summary> {
        if options.dry_run || options.resume.is_some() {
            return Err(Error::invalid_input(
                "a backup is re-encrypted whole, with no dry run or checkpoint",
            ));
        }
        let mut copier = Copier::start(self.store.database.clone(), destination)?;
        let mut summary = self.write_values(registry, options, &mut copier).await?;
        let written = copier.finish()?;
        let checked = self.check_copy(registry, written.path()).await;
        checked.map_err(|error| error.context("checking the new file"))?;
        self.store.database.check_is_latest()?;
        written.publish(destination, self.store.format())?;
        if self.store.keys(b"/").any(is_k3s_bootstrap) {
            summary.warnings.push(K3S_WARNING.into());
        }
        Ok(summary)
    }

    /// Runs a rewrite over the live keys in the order of the file, which is that of their revisions.
    async fn write_values(
        &self,
        registry: &Registry,
        options: RewriteOptions,
        copier: &mut Copier,
    ) -> Result<Summary> {
        let (backup, prefixes) = (self.store, self.prefixes()?);
        let mut slots: Vec<&Slot> = backup.database.index().live().collect();
        slots.sort_unstable_by_key(|slot| slot.entry.order());

        let overlay = Overlay { backup, written: Mutex::default() };
        let scan = self.over(&overlay);
        let (mut rewrite, mut rest) = (Rewrite::new(&scan, registry, options).await?, &slots[..]);
        while !rest.is_empty() {
            let records = backup.read_page(rest.iter().copied(), MAX_PAGE_KEYS)?;
            let (page, later) = rest.split_at(records.len());
            let to_rewrite = records.iter().filter(|record| is_under(&prefixes, &record.key));
            // After a failure it goes on only to list the others.
            let has_failed = rewrite.page(to_rewrite.cloned().collect()).await?.failed > 0;
            let values = page.iter().zip(records).map(|(slot, record)| (slot.entry, overlay.take(record)));
            let values = values.collect();
            if !has_failed {
                copier.write(values)?;
            }
            rest = later;
            self.tell_progress((slots.len() - rest.len()) as u64, slots.len() as u64);
        }
        rewrite.end().await
    }

    /// Opens the file as anyone would, and expects the same keys, with no value stale.
    async fn check_copy(&self, registry: &Registry, path: &Path) -> Result<()> {
        let (original, copy) = (self.store, Backup::open(path)?);
        if copy.revision() != original.revision() || !writes(&copy).eq(writes(original)) {
            return Err(Error::new(ErrorKind::Incomplete, "it does not have the same keys and revisions"));
        }
        self.over(&copy).verify(registry).await?.proof_with_nothing_stale().map(drop)
    }
}

fn writes(backup: &Backup) -> impl Iterator<Item = (&[u8], i64)> {
    let index = backup.database.index();
    index.live().map(|slot| (index.key(slot), slot.entry.revision))
}

/// Reads from a backup, and keeps what is written in memory.
struct Overlay<'a> {
    backup: &'a Backup,
    written: Mutex<HashMap<Bytes, Bytes>>,
}

impl Overlay<'_> {
    /// The value that `record` has by now.
    fn take(&self, record: Record) -> Bytes {
        locked(self.written.lock()).remove(&record.key).unwrap_or(record.value)
    }
}

impl Store for Overlay<'_> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.backup.range(prefix, after, limit).await
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        locked(self.written.lock()).insert(old.key.clone(), value);
        Ok(Swap::Done)
    }

    async fn identify(&self) -> Result<StoreId> {
        self.backup.identify().await
    }
}
