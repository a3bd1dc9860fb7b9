//! Repairing a live store in which some values do not open.

mod fields;
mod options;
mod quarantine;
mod report;

mod condition;
mod source;
mod survey;

mod policy;

mod job;
mod missing;

use self::condition::Reader;
use self::job::Repair;
pub use self::options::RepairOptions;
use self::options::covered_in;
use self::policy::Policy;
use self::quarantine::Quarantine;
pub use self::report::{Remedy, RepairReport, Repaired, Tally, UnopenedKey};
use self::survey::Survey;
use crate::config::Registry;
use crate::error::{Error, Result, Risk};
use crate::rotation::scan::coverage::is_under;
use crate::rotation::scan::reseal::Resealer;
use crate::rotation::{Scan, Store};
use crate::support::escape::quoted;

impl<S: Store> Scan<'_, S> {
    /// Mends the values that do not open under `registry`, and then verifies the store. Every API server must have
    /// loaded that config.
    ///
    /// A value that either config opens keeps its plaintext, and each write is a compare-and-swap. A value is replaced only
    /// if its key is [named as lost](RepairOptions::lost_key), or if other values open under its key. It is deleted only
    /// if its key or [the value itself](RepairOptions::delete_damaged) is named. It is safe to stop a repair at any point, and
    /// to run it again.
    ///
    /// The quarantine is written on the calling thread.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete), before any write, if the config opens none of a resource's encrypted
    /// values. [`InvalidInput`](crate::ErrorKind::InvalidInput) for a missing key that the backup lacks, or that is outside the scan.
    /// Or the error of the store. Once it has begun to write, errors are in the report.
    pub async fn repair(&self, registry: &Registry, options: RepairOptions<'_>) -> Result<RepairReport> {
        self.check_missing(&options)?;
        // That fails if the endpoints are of several stores.
        self.store.identify().await?;
        let (lost_keys, other) = (&options.lost_keys, options.backup.map(|(_, registry)| registry));
        let scan_of_backup = options.backup.map(|(backup, _)| self.over(backup));
        let mut backup = match scan_of_backup.as_ref().zip(other) {
            Some((scan, other)) => Some(Reader::start(scan, other, Some(registry), lost_keys).await?),
            None => None,
        };
        let survey =
            Survey::take(Reader::start(self, registry, other, lost_keys).await?, backup.as_mut()).await?;
        survey.check_names_are_clear()?;
        let fit = if options.trust_config {
            Ok(())
        } else {
            survey.check_config_fits(|key| options.names_as_damaged(key))
        };
        // A dry run goes on, to list the keys that could be named.
        let quarantine = options
            .quarantine
            .as_deref()
            .map(|folder| fit.clone().and_then(|()| Quarantine::open(folder)))
            .transpose()?;

        let live = Reader::start(self, registry, other, lost_keys).await?;
        let allows_unrelated_backup = self.allows(Risk::UnrelatedBackup);
        let policy = Policy { registry, options: &options, survey: &survey, allows_unrelated_backup };
        let resealer = Resealer::new(&live.walk)?;
        let mut repair = Repair { resealer, live, backup, policy, quarantine, values: Vec::new() };
        let verification = async {
            let present = repair.mend_all().await?;
            repair.create_missing(&present).await.and(fit)?;
            self.verify_within_reach(registry).await
        };
        let (verification, mut values) = (verification.await, repair.values);
        values.sort_by(|a, b| a.key.cmp(&b.key));
        let is_dry_run = options.quarantine.is_none();
        Ok(RepairReport { values, unopened_keys: survey.unopened_keys(), verification, is_dry_run })
    }

    fn check_missing(&self, options: &RepairOptions<'_>) -> Result<()> {
        let is_in_scope = |key: &[u8]| self.scope.contains(&self.layout.locate(key));
        for name in &options.missing {
            let why = if !options.backup.is_some_and(|(backup, _)| covered_in(backup, name).any(is_in_scope))
            {
                "is not in the backup, or not in the scan's scope; give a whole key, or a folder that ends in /"
            } else if !is_under(&self.prefixes()?, name.as_bytes()) {
                "is outside the scan"
            } else {
                continue;
            };
            return Err(Error::invalid_input(format_args!("{} {why}", quoted(name))));
        }
        Ok(())
    }
}
