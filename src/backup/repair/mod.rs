//! Repairing a live store in which some values do not open.

mod options;
mod quarantine;
mod report;

mod condition;
mod policy;

mod job;

use self::condition::unopened;
use self::job::{Repair, Source};
pub use self::options::RepairOptions;
use self::policy::Policy;
use self::quarantine::Quarantine;
pub use self::report::{Remedy, RepairReport, Repaired};
use crate::config::Registry;
use crate::error::{Error, Result, Verdict};
use crate::rotation::scan::coverage::is_under;
use crate::rotation::scan::reseal::Resealer;
use crate::rotation::scan::walk::Walk;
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
        self.check_missing_prefixes(&options)?;
        // That fails if the endpoints are of several stores.
        self.store.identify().await?;
        if !options.trust_config {
            self.check_config_fits(registry).await?;
        }
        let scan_of_backup = options.backup.map(|(backup, registry)| (self.over(backup), registry));
        let source = match &scan_of_backup {
            Some((scan, registry)) => {
                let unopened = unopened(scan, registry).await?;
                Some(Source { walk: Walk::start_despite_outages(scan, registry).await?, unopened })
            }
            None => None,
        };
        let quarantine = options.quarantine.as_deref().map(Quarantine::open).transpose()?;
        let walk = Walk::start_despite_outages(self, registry).await?;
        let policy = Policy { registry, may_delete: options.delete };
        let mut repair =
            Repair { resealer: Resealer::new(&walk)?, walk, policy, source, quarantine, values: Vec::new() };
        let verification = match repair.run(&options.missing).await {
            Ok(()) => self.verify_within_reach(registry).await,
            Err(error) => Err(error),
        };
        repair.values.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(RepairReport { values: repair.values, verification, is_dry_run: options.quarantine.is_none() })
    }

    fn check_missing_prefixes(&self, options: &RepairOptions<'_>) -> Result<()> {
        let is_in_scope = |key: &[u8]| self.scope.contains(&self.layout.locate(key));
        for prefix in &options.missing {
            let has_keys =
                options.backup.is_some_and(|(backup, _)| backup.keys(prefix.as_bytes()).any(is_in_scope));
            if !has_keys || !is_under(&self.prefixes()?, prefix.as_bytes()) {
                let why = "is outside the scan, or no backup has keys under it";
                return Err(Error::invalid_input(format_args!("the prefix {} {why}", quoted(prefix))));
            }
        }
        Ok(())
    }

    async fn check_config_fits(&self, registry: &Registry) -> Result<()> {
        let unopened = unopened(self, registry).await?;
        if unopened.is_empty() {
            return Ok(());
        }
        let all =
            Vec::from_iter(unopened.iter().map(|(resource, lost)| format!("{} ({lost})", quoted(resource))));
        let why = format!(
            "nothing was changed: the config is probably the wrong one, since it opens none of the encrypted values of {}",
            all.join(", ")
        );
        Err(Error::incomplete(why).with_verdict(Verdict::Unsafe))
    }
}
