//! Proving that a config opens everything in a store.

use super::judge::{Judge, Verdict};
use super::key_ids::KeyIds;
use super::open::check_not_shadowed;
use super::sample::{Sample, Sampler};
use super::scope::Scope;
use super::settings::Settings;
use super::summary::{Outcome, Summary, incomplete};
use super::survey::Survey;
use super::visitor::Visitor;
use super::{json, verdict};
use crate::config::{ProviderConfig, Registry, Rule};
use crate::error::Result;
use crate::kms::{Kms, Version};
use crate::rotation::store::{Record, Store, StoreId};

/// The result of [`Scan::verify`](super::Scan::verify): a scan that ran to its end.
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

    /// Whether every value in scope opens. Unlike a proof, it says nothing of what is stale, so a
    /// decrypt-only KMS is enough for it. Use it to test a backup, and never to retire a key.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if a value does not open, or if no object was seen.
    pub fn check_opens(&self) -> Result<()> {
        self.summary.check()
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

    /// The proof, but only if no value is stale either. Ask for this one before a key goes, since a
    /// KMS opens a stale value with a key that the config does not show.
    ///
    /// # Errors
    ///
    /// As for [`proof`](Self::proof), or [`Incomplete`](crate::ErrorKind::Incomplete) if a value is stale.
    pub fn proof_with_nothing_stale(&self) -> Result<Proof> {
        let proof = self.proof()?;
        proof.check_nothing_stale().map(|()| proof)
    }

    /// The summary and the proof, with a [verdict](super::error_to_json).
    pub fn to_json(&self) -> String {
        let mut fields = json::summary(&self.summary);
        if let Ok(Proof { config_hash, revision, prefixes, .. }) = &self.proof {
            fields["proof"] =
                serde_json::json!({"config_hash": config_hash, "revision": revision, "prefixes": prefixes});
        }
        json::with_verdict(fields, &self.proof_with_nothing_stale().map(drop))
    }
}

/// Evidence that every value in a scope opened under one config. Only [`Scan::verify`](super::Scan::verify) makes it.
///
/// It cannot be stored, because it ages. It speaks of the store that was scanned, and of each value
/// that has not changed since [`revision`](Self::revision). It does not cover backups, etcd's history,
/// or what a server writes later, which may be while the scan is still running. Nor does it cover the
/// unencrypted values among the [`unmapped`](Summary::unmapped) ones.
#[derive(Clone, Debug)]
pub struct Proof {
    config_hash: String,
    scope: Scope,
    prefixes: Vec<String>,
    revision: i64,
    stale: u64,
    pub(in crate::rotation) store: StoreId,
    pub(in crate::rotation) sample: Sample,
    pub(in crate::rotation) survey: Survey,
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

    pub(in crate::rotation) fn check_nothing_stale(&self) -> Result<()> {
        let why = match self.stale {
            0 => return Ok(()),
            1 => "1 value is still stale, so it needs an old key".into(),
            stale => format!("{stale} values are still stale, so they need an old key"),
        };
        Err(incomplete(why).with_verdict(verdict::STALE))
    }
}

pub(super) async fn run<S: Store>(settings: &Settings<'_, S>, proposed: &Registry) -> Result<VerifyReport> {
    let (prefixes, cancel) = (settings.prefixes()?, &settings.cancel);
    // Its KMS caches are empty, so nothing seen earlier counts.
    let registry = &Registry::build(proposed.settings(), None, proposed.config().clone())?;
    let mut judge = Judge::new(settings, registry);
    let key_ids = KeyIds::poll(registry, cancel).await?;
    let store = settings.store.identify().await?;

    let (mut pager, mut visitor) = (settings.pager(prefixes.clone()), Visitor::new(settings, registry));
    let (mut summary, mut sampler, mut survey) = (Summary::default(), Sampler::default(), Survey::default());
    while let Some(records) = pager.next_page().await? {
        judge.prepare(&records).await?;
        survey.note_page(&*settings.layout, &records);
        let count = |record: &Record, outcome| {
            settings.report_problem(record, &outcome);
            sampler.note(record, &outcome);
            if matches!(outcome, Outcome::Stale) {
                survey.note_stale(&*settings.layout, &record.key);
            }
            summary.add(&record.key, outcome);
        };
        visitor.visit_page(records, |record| visit(&judge, record), count).await?;
        key_ids.recheck(registry, cancel).await?;
        settings.report_progress(&pager, None);
    }
    key_ids.confirm(registry, cancel).await?;
    if settings.scope.is_whole() {
        survey.advise(registry.config(), &mut summary);
    }

    let proof = summary.check().and_then(|()| check_key_ids_are_known(registry, &store)).map(|()| Proof {
        config_hash: registry.config().hash().into(),
        scope: settings.scope.clone(),
        prefixes,
        revision: pager.first_revision(),
        stale: summary.stale,
        store,
        sample: sampler.finish(pager.latest_revision()),
        survey,
    });
    Ok(VerifyReport { summary, proof })
}

async fn visit<S: Store>(judge: &Judge<'_, S>, record: Record) -> Result<Outcome> {
    Ok(match judge.judge(&record).await {
        Verdict::Object { opened, .. } => match check_not_shadowed(&record, &opened) {
            Err(error) => Outcome::Failed(error),
            Ok(()) if opened.stale => Outcome::Stale,
            Ok(()) => Outcome::Current,
        },
        Verdict::Other(outcome) => outcome,
    })
}

/// Nothing writes to a backup. So there a KMS matters only if it is first in a rule: the values of any
/// other are stale whatever their key ID.
fn check_key_ids_are_known(registry: &Registry, store: &StoreId) -> Result<()> {
    let is_first = |kms: &Kms, rule: &Rule| matches!(rule.providers.first(), Some(ProviderConfig::Kms(first)) if first.name == kms.name());
    let matters =
        |kms: &Kms| !store.is_backup || registry.config().rules().iter().any(|rule| is_first(kms, rule));
    let is_unknown = |kms: &Kms| kms.version() == Version::V2 && kms.key_id().is_none();
    if registry.kms_providers().iter().any(|kms| is_unknown(kms) && matters(kms)) {
        return Err(incomplete(
            "every value opens, but a decrypt-only KMS cannot say whether its key ID changed",
        ));
    }
    Ok(())
}
