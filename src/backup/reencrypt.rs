//! Re-encrypting a backup into a new file.

use std::path::Path;

use bytes::Bytes;

use super::copier::Copier;
use super::index::Entry;
use super::store::Backup;
use crate::config::{Config, Registry};
use crate::error::{Error, ErrorKind, Result, Risk};
use crate::resource::Resource;
use crate::resource::layout::is_k3s_bootstrap;
use crate::rotation::report::summary::Outcome;
use crate::rotation::scan::coverage::is_under;
use crate::rotation::scan::reseal::Resealer;
use crate::rotation::scan::rewrite::{Action, decide};
use crate::rotation::scan::verify::Verification;
use crate::rotation::scan::walk::Walk;
use crate::rotation::{Record, RewriteOptions, Scan, Summary};
use crate::support::escape::{quoted, quoted_path};

const MANAGED: &str = "k3s or RKE2 may keep the encryption config under /bootstrap/, sealed under the server's token; \
    a restore would then bring back the old config, which cannot read the copy";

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
    /// server writes to the backup or the job is cancelled; [`on_problem`](Self::on_problem) is told of each value. The same for a
    /// [`Risk`] that is not allowed: a rule with `identity` before its keys, k3s's own data, or prefixes that leave out a resource.
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `destination` exists, or `options` has a dry run or a
    /// checkpoint. Or the error of a disk or a KMS.
    pub async fn reencrypt(
        &self,
        registry: &Registry,
        destination: impl AsRef<Path>,
        options: RewriteOptions,
    ) -> Result<Summary> {
        let destination = destination.as_ref();
        self.try_reencrypt(registry, destination, options)
            .await
            .map_err(|error| error.context(format_args!("{} was not written", quoted_path(destination))))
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
        self.check_arguments(registry.config())?;
        let mut copier = Copier::start(self.store.database.clone(), destination)?;
        let summary = self.write_values(registry, options, &mut copier).await?;
        let written = copier.finish()?;
        let checked = self.check_copy(registry, written.path()).await;
        checked.map_err(|error| error.context("checking the new file"))?;
        self.store.database.check_is_latest()?;
        written.publish(destination, self.store.format())?;
        Ok(summary)
    }

    fn check_arguments(&self, config: &Config) -> Result<()> {
        self.check_reach(config)?;
        let decrypts = |name: &&str| config.has_key_for(name) && !config.encrypts(Resource::parse(name));
        let decrypted = config.listed().find(decrypts).map(quoted);
        self.refuse(
            Risk::Plaintext,
            decrypted.map(|name| {
                format!("identity comes first for {name}, so the copy would have it in plaintext")
            }),
        )?;
        let has_key = config.listed().any(|name| config.has_key_for(name));
        self.refuse(
            Risk::Plaintext,
            (!has_key).then_some("the config has no key, so the copy would be in plaintext"),
        )?;
        self.refuse(
            Risk::ManagedConfig,
            self.store.database.index().live_keys().any(is_k3s_bootstrap).then_some(MANAGED),
        )
    }

    /// The file is the sink, so the values come in its order.
    async fn write_values(
        &self,
        registry: &Registry,
        options: RewriteOptions,
        copier: &mut Copier,
    ) -> Result<Summary> {
        let scan = Scan { rate: self.rate.or(options.rate), ..self.over(self.store) };
        let (prefixes, mut walk) = (self.prefixes()?, Walk::start(&scan, registry).await?);
        let mut resealer = Resealer::new(&walk)?;
        let (total, mut done) = (self.store.database.index().live().count() as u64, 0);
        for page in self.store.pages_by_revision() {
            let mut covered = page?;
            done += covered.len() as u64;
            let others =
                Vec::from_iter(covered.extract_if(.., |(_, record)| !is_under(&prefixes, &record.key)));
            let mut values = reencrypt_page(&mut walk, &mut resealer, covered, options.force).await?;
            values.extend(others.into_iter().map(|(entry, record)| (entry, record.value)));
            values.sort_by_key(|(entry, _)| entry.order());
            // After a failure it goes on only to list the others.
            if walk.summary.failed == 0 {
                copier.write(values)?;
            }
            self.tell_progress(done, total);
        }
        walk.finish().await?;
        walk.summary.check().and(walk.leftovers).map(|()| walk.summary)
    }

    /// Opens the file as anyone would, and expects the same keys, with no value stale.
    async fn check_copy(&self, registry: &Registry, path: &Path) -> Result<()> {
        let (original, copy) = (self.store, Backup::open(path)?);
        if copy.revision() != original.revision() || !writes(&copy).eq(writes(original)) {
            return Err(Error::new(ErrorKind::Incomplete, "it does not have the same keys and revisions"));
        }
        let (scan, prefixes) = (self.over(&copy), self.prefixes()?);
        let mut verification = Verification::start(&scan, registry).await?;
        for page in copy.pages_by_revision() {
            let records = page?.into_iter().map(|(_, record)| record);
            let covered = Vec::from_iter(records.filter(|record| is_under(&prefixes, &record.key)));
            verification.page(&covered).await?;
        }
        verification.finish().await?.proof_with_nothing_stale().map(drop)
    }
}

/// The value that each record is to have in the copy, in no order. One that could not be sealed is left out.
async fn reencrypt_page(
    walk: &mut Walk<'_, Backup>,
    resealer: &mut Resealer<'_>,
    page: Vec<(Entry, Record)>,
    is_forced: bool,
) -> Result<Vec<(Entry, Bytes)>> {
    let (entries, records): (Vec<_>, Vec<_>) = page.into_iter().unzip();
    let (mut values, mut objects, mut stale_entries) =
        (Vec::with_capacity(records.len()), Vec::with_capacity(records.len()), Vec::new());
    for ((entry, record), finding) in entries.into_iter().zip(&records).zip(walk.find(&records).await?) {
        match decide(record, finding, is_forced) {
            Action::Leave(outcome) => {
                walk.count(record, outcome);
                values.push((entry, record.value.clone()));
            }
            Action::Reseal(object) => {
                objects.push((record, object));
                stale_entries.push(entry);
            }
        }
    }
    for ((entry, (record, _)), sealed) in
        stale_entries.into_iter().zip(&objects).zip(resealer.reseal(&objects).await?)
    {
        values.extend(sealed.iter().map(|value| (entry, value.clone())));
        walk.count(record, sealed.map_or_else(Outcome::Failed, Outcome::Rewritten));
    }
    walk.refresh().await.map(|()| values)
}

fn writes(backup: &Backup) -> impl Iterator<Item = (&[u8], i64)> {
    let index = backup.database.index();
    index.by_revision().into_iter().map(|slot| (index.key(slot), slot.entry.revision))
}
