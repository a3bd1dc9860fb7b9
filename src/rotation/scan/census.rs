//! Counting what a store holds. That needs no keys, so it looks only at each value's header.

use super::setup::Scan;
use crate::error::Result;
use crate::rotation::report::Census;
use crate::rotation::report::census::CensusCounter;
use crate::rotation::store::Store;

impl<S: Store> Scan<'_, S> {
    /// Counts values and bytes by resource, provider, key name and KMS key ID.
    ///
    /// # Errors
    ///
    /// The store's error, or [`Incomplete`](crate::ErrorKind::Incomplete) if cancelled.
    pub async fn census(&self) -> Result<Census> {
        let (mut pager, mut counts) = (self.pager(self.prefixes()?), CensusCounter::default());
        while let Some(records) = pager.next_page().await? {
            for record in records {
                let location = self.layout.locate(&record.key);
                if self.scope.contains(&location) {
                    counts.add(&record.key, location, &record.value, record.value.len() as u64);
                }
            }
            pager.report_progress(None);
        }
        Ok(Census { warnings: self.store.identify().await?.caveats, ..counts.finish() })
    }
}
