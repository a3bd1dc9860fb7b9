//! Proving that a config opens everything in a store.

use super::judge::{Judge, KeyIds, Verdict};
use super::scope::Scope;
use super::settings::Scan;
use super::summary::{Outcome, Summary, incomplete};
use super::walk::Walk;
use crate::config::Registry;
use crate::error::Result;
use crate::kms::Version;
use crate::rotation::store::{Record, Store};

/// The result of [`Scan::verify`]: a scan that ran to its end.
#[derive(Clone, Debug)]
#[must_use = "a finished scan may still have found unreadable values; ask for its `proof`"]
pub struct VerifyReport {
    summary: Summary,
    proof: Result<Proof>,
}

impl VerifyReport {
    /// What the scan found.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The proof that every value in scope opens.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if a value does not, if no object was seen, or
    /// if a KMS v2 provider is decrypt-only, so that its key ID is not known.
    pub fn proof(&self) -> Result<Proof> {
        self.proof.clone()
    }
}

/// Evidence that every value in a scope opened under one config. Only [`Scan::verify`] makes it.
///
/// It cannot be stored, because it ages. It does not cover backups, etcd's history, or what a
/// server with another config writes after [`revision`](Self::revision).
#[derive(Clone, Debug)]
pub struct Proof {
    config_hash: String,
    scope: Scope,
    prefixes: Vec<String>,
    revision: i64,
    stale: u64,
}

impl Proof {
    /// The [hash](crate::config::Config::hash) of the config.
    pub fn config_hash(&self) -> &str {
        &self.config_hash
    }

    /// What was covered. A narrowed proof says nothing about the rest of the store.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The key prefixes that were read.
    pub fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    /// The store's revision when the scan began. Every value that has not changed since was opened.
    pub fn revision(&self) -> i64 {
        self.revision
    }

    /// How many values opened but were stale. **Retire a KMS's own old key only if this is 0.**
    pub fn stale(&self) -> u64 {
        self.stale
    }
}

impl<S: Store> Scan<'_, S> {
    /// Opens every value under `proposed`, and writes nothing.
    ///
    /// It starts from the first key and with empty KMS caches, so nothing seen earlier counts.
    ///
    /// # Errors
    ///
    /// The error of the store or of a KMS; or [`Incomplete`](crate::ErrorKind::Incomplete) if it
    /// is cancelled or a KMS key ID changes. Unreadable values are in the report instead.
    pub async fn verify(&self, proposed: &Registry) -> Result<VerifyReport> {
        let registry = &Registry::build(proposed.settings(), None, proposed.config().clone())?;
        let key_ids = KeyIds::poll(registry).await?;
        let judge = Judge { registry, layout: &*self.layout, scope: &self.scope };
        let mut walk = Walk::new(self, None)?;
        while let Some(records) = walk.next_page().await? {
            walk.visit(records, registry, |record| visit(&judge, record)).await?;
            key_ids.recheck(registry).await?;
            walk.report(None);
        }
        key_ids.confirm(registry).await?;

        let proof = walk.summary.check().and_then(|()| {
            if registry
                .kms_providers()
                .iter()
                .any(|kms| kms.version() == Version::V2 && kms.key_id().is_none())
            {
                return Err(incomplete(
                    "every value opens, but a decrypt-only KMS cannot say whether its key ID changed",
                ));
            }
            Ok(Proof {
                config_hash: registry.config().hash().into(),
                scope: self.scope.clone(),
                prefixes: self.scope.prefixes(&*self.layout)?,
                revision: walk.revisions.map_or(0, |(first, _)| first),
                stale: walk.summary.stale,
            })
        });
        Ok(VerifyReport { summary: walk.summary, proof })
    }
}

async fn visit(judge: &Judge<'_>, record: Record) -> Result<Option<Outcome>> {
    Ok(Some(match judge.judge(&record).await {
        Verdict::Object { opened, .. } if opened.stale => Outcome::Stale,
        Verdict::Object { .. } => Outcome::Current,
        Verdict::Other(outcome) => outcome,
    }))
}
