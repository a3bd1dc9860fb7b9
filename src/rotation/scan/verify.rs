//! Proving that a config opens everything in a store.

use std::sync::Mutex;

use super::jobs::Scan;
use super::judge::{Judge, Judgement, check_not_shadowed};
use super::patience::KeyIds;
use super::visitor::Visitor;
use crate::config::{ProviderConfig, Registry, Rule};
use crate::error::{Error, Result};
use crate::format::content::parses_to_its_end;
use crate::format::header::is_encrypted;
use crate::kms::{Kms, Version};
use crate::rotation::report::sample::Sampler;
use crate::rotation::report::summary::Outcome;
use crate::rotation::report::survey::Survey;
use crate::rotation::report::{Proof, Summary, VerifyReport};
use crate::rotation::store::{Record, Store, StoreId};
use crate::support::sync::locked;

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
        let (prefixes, cancel) = (self.prefixes()?, &self.cancel);
        // Its KMS caches are empty, so nothing seen earlier counts.
        let registry = &Registry::build(proposed.settings(), None, proposed.config().clone())?;
        let mut judge = Judge::new(self, registry);
        let key_ids = KeyIds::poll(registry, cancel).await?;
        let store = self.store.identify().await?;

        let (mut pager, mut visitor) = (self.pager(prefixes.clone()), Visitor::new(self, registry));
        let (summary, mut sampler, mut survey) =
            (Mutex::new(Summary::default()), Sampler::default(), Survey::default());
        while let Some(records) = pager.next_page().await? {
            judge.load_definitions(&records).await?;
            survey.note_page(&*self.layout, &records);
            let mut count = |record: &Record, outcome| {
                self.report_problem(record, &outcome);
                // No plan takes a proof of a backup, so none has to recognise it.
                if !store.is_backup {
                    sampler.note(record, &outcome);
                }
                if matches!(outcome, Outcome::Stale) {
                    survey.note_stale(&*self.layout, &record.key);
                }
                locked(summary.lock()).add(record, outcome);
            };
            if registry.kms_providers().is_empty() && self.rate.is_none() {
                // Nothing waits or is tried again, and arranging for that costs as much as opening a short value.
                cancel.check()?;
                for record in &records {
                    count(record, outcome_of(&judge, record, &summary).await);
                }
            } else {
                let (judge, summary) = (&judge, &summary);
                visitor
                    .visit_page(
                        records,
                        |record| async move { Ok(outcome_of(judge, &record, summary).await) },
                        count,
                    )
                    .await?;
            }
            key_ids.recheck(registry, cancel).await?;
            self.report_progress(&pager, None);
        }
        key_ids.confirm(registry, cancel).await?;
        let mut summary = locked(summary.into_inner());
        summary.warnings.extend(self.store.caveats().into_iter().chain(judge.warning()));
        if self.scope.is_whole() {
            survey.advise(registry.config(), &mut summary);
        }

        let proof =
            summary.check().and_then(|()| check_key_ids_are_known(registry, &store)).map(|()| Proof {
                config_hash: registry.config().hash().into(),
                scope: self.scope.clone(),
                prefixes,
                revision: pager.first_revision(),
                stale: summary.stale,
                store,
                sample: sampler.finish(pager.latest_revision()),
                survey,
            });
        Ok(VerifyReport { summary, proof })
    }
}

async fn outcome_of<S: Store>(judge: &Judge<'_, S>, record: &Record, summary: &Mutex<Summary>) -> Outcome {
    match judge.judge(record).await {
        Judgement::Object { opened, .. } => {
            if let Err(error) = check_not_shadowed(record, &opened) {
                return Outcome::Failed(error);
            }
            if !opened.authenticated && is_encrypted(&record.value) {
                locked(summary.lock()).add_unauthenticated(&record.key, parses_to_its_end(&opened.data));
            }
            if opened.stale { Outcome::Stale } else { Outcome::Current }
        }
        Judgement::Other(outcome) => outcome,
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
