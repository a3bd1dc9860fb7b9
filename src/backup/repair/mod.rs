//! Repairing a live store in which some values do not open.

mod diagnosis;
mod job;
mod options;
mod quarantine;
mod report;

use std::collections::BTreeMap;

use self::diagnosis::{Diagnosis, Doctor};
use self::job::{Job, Source};
pub use self::options::RepairOptions;
use self::quarantine::Quarantine;
pub use self::report::{Remedy, RepairReport, Repaired};
use super::scan::is_under;
use crate::config::Registry;
use crate::error::{Error, Result, Verdict};
use crate::format::header::is_encrypted;
use crate::rotation::{Scan, Store};
use crate::support::escape::quoted;

impl<S: Store> Scan<'_, S> {
    /// Mends the values that do not open under `registry`, and then verifies the store. Every API server must have
    /// loaded that config.
    ///
    /// A value that opens is never touched, and each write is a compare-and-swap. Only a *lost* value is replaced or
    /// deleted: an object whose key the config lacks, or that is damaged. A KMS that is down, an unknown compression,
    /// an unknown resource and a lack of `identity` are no loss. It is safe to stop it at any point, and to run it again.
    ///
    /// The quarantine is written on the calling thread.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete), before any write, if the config opens none of a resource's encrypted
    /// values. [`InvalidInput`](crate::ErrorKind::InvalidInput) for a missing prefix without a backup, or outside the scan.
    /// Or the error of the store. Once it has begun to write, errors are in the report.
    pub async fn repair(&self, registry: &Registry, options: RepairOptions<'_>) -> Result<RepairReport> {
        let prefixes = self.prefixes()?;
        let is_in_scope = |key: &[u8]| self.scope.contains(&self.layout.locate(key));
        let has_keys = |prefix: &String| {
            options.backup.is_some_and(|(backup, _)| backup.keys(prefix.as_bytes()).any(is_in_scope))
        };
        if let Some(prefix) =
            options.missing.iter().find(|prefix| !is_under(&prefixes, prefix.as_bytes()) || !has_keys(prefix))
        {
            let why = "is outside the scan, or no backup has keys under it";
            return Err(Error::invalid_input(format_args!("the prefix {} {why}", quoted(prefix))));
        }
        let mut doctor = Doctor::new(self, registry).await?;
        let unopened =
            if options.trust_config { BTreeMap::new() } else { self.unopened(&mut doctor).await? };
        if !unopened.is_empty() {
            let all = Vec::from_iter(
                unopened.iter().map(|(resource, lost)| format!("{} ({lost})", quoted(resource))),
            );
            let why = format!(
                "nothing was changed: the config is probably the wrong one, since it opens none of the encrypted values of {}",
                all.join(", ")
            );
            return Err(Error::incomplete(why).with_verdict(Verdict::Unsafe));
        }
        let scan_of_backup = options.backup.map(|(backup, registry)| (self.over(backup), registry));
        let source = match &scan_of_backup {
            Some((scan, registry)) => {
                let mut doctor = Doctor::new(scan, registry).await?;
                Some(Source { backup: scan.store, unopened: scan.unopened(&mut doctor).await?, doctor })
            }
            None => None,
        };
        let quarantine = options.quarantine.as_deref().map(Quarantine::open).transpose()?;
        let reader = Registry::build(
            &registry.settings().clone().unobserved_reader(),
            None,
            registry.config().clone(),
        )?;
        let mut job =
            Job { scan: self, registry, reader, options: &options, source, quarantine, values: Vec::new() };
        let verification = match job.run(&mut doctor).await {
            Ok(()) => self.verify(registry).await,
            Err(error) => Err(error),
        };
        Ok(RepairReport { values: job.values, verification, is_dry_run: options.quarantine.is_none() })
    }

    /// The resources of whose encrypted values none opens, with how many are lost.
    async fn unopened(&self, doctor: &mut Doctor<'_, S>) -> Result<BTreeMap<String, u64>> {
        // For each resource: how many of its encrypted values open, and how many are lost.
        let mut counts = BTreeMap::<String, (u64, u64)>::new();
        let mut pager = self.pager(self.prefixes()?);
        while let Some(records) = pager.next_page().await? {
            for record in records.iter().filter(|record| is_encrypted(&record.value)) {
                match doctor.diagnose(record).await? {
                    Diagnosis::Opens { resource, .. } => counts.entry(resource).or_default().0 += 1,
                    Diagnosis::Lost { resource, .. } => counts.entry(resource).or_default().1 += 1,
                    Diagnosis::NoObject | Diagnosis::InDoubt(_) => {}
                }
            }
            self.report_progress(&pager, None);
        }
        Ok(counts
            .into_iter()
            .filter(|(_, (open, _))| *open == 0)
            .map(|(resource, (_, lost))| (resource, lost))
            .collect())
    }
}
