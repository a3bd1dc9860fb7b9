//! The KMS v2 key IDs that a job began with. What is stale depends on them.

use super::cancel::Cancel;
use super::patience::{wait, wait_until_healthy};
use super::summary::incomplete;
use crate::config::Registry;
use crate::error::Result;
use crate::kms::Kms;

/// Of each KMS v2 provider, in the order of the file.
#[derive(PartialEq)]
pub(super) struct KeyIds(pub(super) Vec<String>);

impl KeyIds {
    /// Asks every KMS provider now.
    pub(super) async fn poll(registry: &Registry, cancel: &Cancel) -> Result<Self> {
        wait_until_healthy(registry, cancel).await?;
        Ok(Self::known(registry))
    }

    /// Between pages: polls what is due, so that a long job keeps its seed and notices a change.
    pub(super) async fn recheck(&self, registry: &Registry, cancel: &Cancel) -> Result<()> {
        match wait(registry.refresh(), cancel).await {
            Ok(()) => self.expect(&Self::known(registry)),
            Err(_) => self.confirm(registry, cancel).await,
        }
    }

    /// At the end of a job.
    pub(super) async fn confirm(&self, registry: &Registry, cancel: &Cancel) -> Result<()> {
        self.expect(&Self::poll(registry, cancel).await?)
    }

    fn known(registry: &Registry) -> Self {
        Self(registry.kms_providers().iter().filter_map(Kms::key_id).collect())
    }

    fn expect(&self, now: &Self) -> Result<()> {
        if self == now {
            Ok(())
        } else {
            Err(incomplete("a KMS key ID changed during the scan; run it again"))
        }
    }
}
