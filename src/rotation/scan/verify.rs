//! Proving that a config opens everything in a store.

use super::finding::{Finding, OpenedObject, check_not_shadowed};
use super::setup::Scan;
use super::walk::Walk;
use crate::config::{ProviderConfig, Registry, Rule};
use crate::error::{Error, Result, Risk};
use crate::format::content::parses_to_its_end;
use crate::format::header::is_encrypted;
use crate::kms::{Kms, Version};
use crate::rotation::report::sample::Sampler;
use crate::rotation::report::summary::Outcome;
use crate::rotation::report::{Proof, VerifyReport};
use crate::rotation::store::{Record, Store, StoreId};

impl<S: Store> Scan<'_, S> {
    /// Opens every value under `proposed`, and writes nothing.
    ///
    /// It starts from the first key and with empty KMS caches, so nothing seen earlier counts. An encrypted value of no
    /// known resource must open under every rule that could be its own. An unencrypted one may be of a newer
    /// Kubernetes, so each such rule needs `identity`.
    ///
    /// # Errors
    ///
    /// The error of the store or of a KMS; or [`Incomplete`](crate::ErrorKind::Incomplete) if it
    /// is cancelled, a KMS key ID changes, or the layout's prefixes leave out a resource that the config has a key for.
    /// Unreadable values are in the report instead.
    pub async fn verify(&self, proposed: &Registry) -> Result<VerifyReport> {
        self.check_reach(proposed.config())?;
        self.verify_within_reach(proposed).await
    }

    pub(crate) async fn verify_within_reach(&self, proposed: &Registry) -> Result<VerifyReport> {
        let mut verification = Verification::start(self, proposed).await?;
        while let Some(records) = verification.walk.pager.next_page().await? {
            verification.page(&records).await?;
            verification.walk.pager.report_progress(None);
        }
        verification.finish().await
    }
}

pub(crate) struct Verification<'s, S> {
    walk: Walk<'s, S>,
    store: StoreId,
    sampler: Sampler,
}

impl<'s, S: Store> Verification<'s, S> {
    pub(crate) async fn start(scan: &'s Scan<'s, S>, proposed: &Registry) -> Result<Self> {
        let mut walk = Walk::start(scan, &proposed.with_empty_caches()?).await?;
        let store = scan.store.identify().await?;
        walk.summary.warnings.clone_from(&store.caveats);
        Ok(Self { walk, store, sampler: Sampler::default() })
    }

    pub(crate) async fn page(&mut self, records: &[Record]) -> Result<()> {
        for (record, finding) in records.iter().zip(self.walk.find(records).await?) {
            let outcome = self.decide(record, finding);
            // No plan takes a proof of a backup, so none has to recognise it.
            if !self.store.is_backup {
                self.sampler.note(record, &outcome);
            }
            self.walk.count(record, outcome);
        }
        self.walk.refresh().await
    }

    /// The policy: every value is left, and one that only this crate could open fails.
    fn decide(&mut self, record: &Record, finding: Finding) -> Outcome {
        if let Finding::Opens(OpenedObject { resource, opened }) = &finding {
            if let Err(error) = check_not_shadowed(record, opened) {
                return Outcome::Failed(error);
            }
            if !opened.authenticated && is_encrypted(&record.value) {
                self.walk.summary.unauthenticated += 1;
                if self.walk.scan.allows(Risk::Malformed) && !parses_to_its_end(&opened.data) {
                    self.walk.summary.add_malformed(&record.key);
                }
            }
            if opened.stale {
                self.walk.resources.note_stale(resource);
            }
        }
        finding.outcome()
    }

    pub(crate) async fn finish(mut self) -> Result<VerifyReport> {
        self.walk.finish().await?;
        let Self { walk, store, sampler } = self;
        let passed = walk.summary.check().and_then(|()| check_key_ids_are_known(walk.registry(), &store));
        let (first_revision, latest_revision) = walk.pager.revisions();
        let proof = Proof {
            config_hash: walk.registry().config().hash().into(),
            scope: walk.scan.scope.clone(),
            prefixes: walk.scan.prefixes()?,
            revision: first_revision,
            stale: walk.summary.stale,
            store,
            sample: sampler.finish(latest_revision),
            resources: walk.resources,
        };
        Ok(VerifyReport { summary: walk.summary, proof: passed.map(|()| proof), leftovers: walk.leftovers })
    }
}

/// Nothing writes to a backup. So there a KMS matters only if it is first in a rule: the values of any
/// other are stale whatever their key ID.
fn check_key_ids_are_known(registry: &Registry, store: &StoreId) -> Result<()> {
    let is_first = |kms: &Kms, rule: &Rule| matches!(rule.providers.first(), Some(ProviderConfig::Kms(first)) if first.name == kms.name());
    let matters =
        |kms: &Kms| !store.is_backup || registry.config().rules().iter().any(|rule| is_first(kms, rule));
    let is_unknown = |kms: &Kms| kms.version() == Version::V2 && kms.key_id().is_none();
    if registry.kms_providers().iter().any(|kms| is_unknown(kms) && matters(kms)) {
        return Err(Error::incomplete(
            "every value opens, but a decrypt-only KMS cannot say whether its key ID changed",
        ));
    }
    Ok(())
}
