//! Going through a store under a config: reading each page, finding what its values are, and counting what became of them.

use std::sync::OnceLock;

use super::coverage::Unmatched;
use super::definitions::Definitions;
use super::finding::{Failure, Finder, Finding};
use super::pager::Pager;
use super::retry::{KmsSign, KnownFailures, Retries, is_under_a_kms};
use super::setup::Scan;
use super::timeouts::{wait, wait_until_healthy};
use crate::config::Registry;
use crate::error::{Error, Result};
use crate::format::header::is_encrypted;
use crate::kms::Kms;
use crate::resource::Resource;
use crate::resource::builtin::is_built_in;
use crate::rotation::report::resources::StoredResources;
use crate::rotation::report::summary::Outcome;
use crate::rotation::report::{Problem, Summary};
use crate::rotation::store::{Record, Store};
use crate::support::escape::quoted;

pub(crate) struct Walk<'s, S> {
    pub(crate) scan: &'s Scan<'s, S>,
    pub(crate) pager: Pager<'s, S>,
    finder: Finder<'s, S>,
    retries: Retries<'s>,
    /// The KMS providers that were healthy at the start.
    pub(super) providers: Vec<Kms>,
    /// The key ID of each KMS v2 among them, in the order of the file. What is stale depends on them.
    pub(super) key_ids: Vec<String>,
    pub(crate) summary: Summary,
    pub(super) resources: StoredResources,
    unmatched: Unmatched,
    /// Once it has finished: fails if a slip has kept it from values that it was meant for.
    pub(crate) leftovers: Result<()>,
}

impl<'s, S: Store> Walk<'s, S> {
    /// Waits until every KMS is healthy.
    pub(crate) async fn start(scan: &'s Scan<'s, S>, registry: &Registry) -> Result<Self> {
        wait_until_healthy(registry.kms_providers(), &scan.cancel).await?;
        Self::new(scan, registry, registry.kms_providers().into(), KnownFailures::default())
    }

    fn new(
        scan: &'s Scan<'s, S>,
        registry: &Registry,
        providers: Vec<Kms>,
        known_failures: KnownFailures,
    ) -> Result<Self> {
        let (registry, definitions) = (registry.clone(), Definitions::default());
        Ok(Self {
            scan,
            pager: scan.pager(scan.prefixes()?),
            finder: Finder {
                scan,
                registry,
                definitions,
                known_failures,
                unknown_compression: OnceLock::new(),
            },
            retries: Retries::new(scan, providers.clone()),
            key_ids: providers.iter().filter_map(Kms::key_id).collect(),
            providers,
            summary: Summary::default(),
            resources: StoredResources::default(),
            unmatched: Unmatched::new(scan.scope.clone()),
            leftovers: Ok(()),
        })
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.finder.registry
    }

    /// A finding for each record. It fails only if the store does, a KMS stays down, or the job is cancelled.
    pub(crate) async fn find(&mut self, records: &[Record]) -> Result<Vec<Finding>> {
        let findings = self.open(records).await?;
        for (record, finding) in
            records.iter().zip(&findings).filter(|(record, _)| !is_encrypted(&record.value))
        {
            match finding {
                Finding::Unmapped { .. } => self.resources.note_plaintext(record, None),
                // Under a root that is too short, a Secret's key reads as a custom resource's.
                Finding::Opens(object) => {
                    let resource = Resource::parse(&object.resource);
                    if !is_built_in(resource) && self.registry().config().positions(resource).is_empty() {
                        self.resources.note_plaintext(record, Some(resource.group));
                    }
                }
                _ => {}
            }
        }
        Ok(findings)
    }

    async fn open(&mut self, records: &[Record]) -> Result<Vec<Finding>> {
        self.scan.cancel.check()?;
        let (layout, mut findings) = (&*self.scan.layout, Vec::with_capacity(records.len()));
        for record in records {
            let location = layout.locate(&record.key);
            self.resources.note(&location, &record.key);
            self.unmatched.note(&location);
            if !is_encrypted(&record.value) {
                self.finder.definitions.load(self.scan, self.finder.registry.config(), &location).await?;
            }
            if !self.retries.are_needed() {
                findings.push(self.finder.find(record, location).await.unwrap_or_else(Finding::Unreadable));
            }
        }
        if !self.retries.are_needed() {
            return Ok(findings);
        }
        let finder = &self.finder;
        let attempt = |index: usize| async move {
            let record = &records[index];
            let finding =
                finder.find(record, layout.locate(&record.key)).await.unwrap_or_else(Finding::Unreadable);
            let is_new = || finder.known_failures.check(record).is_ok();
            let sign = match &finding {
                Finding::Unreadable(Failure { error, .. }) if error.is_retryable() && is_new() => {
                    KmsSign::Failed(error.clone())
                }
                Finding::Opens(_) if is_under_a_kms(record) => KmsSign::Served,
                _ => KmsSign::None,
            };
            (finding, sign)
        };
        self.retries
            .run(records.len(), attempt, |index, error| finder.known_failures.add(&records[index], error))
            .await
    }

    pub(crate) fn count(&mut self, record: &Record, outcome: Outcome) {
        if let Outcome::Failed(error) = &outcome {
            (self.scan.on_problem)(&Problem { key: record.key.clone(), error: error.clone() });
        }
        self.summary.add(record, outcome);
    }

    /// Between pages: polls what is due, so that a long job keeps its seed and notices a new key ID.
    pub(crate) async fn refresh(&self) -> Result<()> {
        match wait(self.registry().refresh(), &self.scan.cancel).await {
            Ok(()) => self.check_key_ids(),
            Err(_) => self.confirm_key_ids().await,
        }
    }

    /// After the last page: asks every KMS once more, and adds the mistakes that only a whole scan can show.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        self.confirm_key_ids().await?;
        if let Some(key) = self.finder.unknown_compression.get() {
            self.summary.warnings.push(format!(
                "some values, such as {}, are compressed in a way that this release does not know; their checksums \
                 are right and their bytes are kept, but what they hold was not checked",
                quoted(key)
            ));
        }
        if self.scan.scope.is_whole() {
            self.resources.advise(self.finder.registry.config(), &mut self.summary);
        }
        let unmatched = self.unmatched.check(self.scan).await;
        self.leftovers =
            unmatched.and_then(|()| self.scan.check_no_leftovers(&self.resources, self.registry().config()));
        Ok(())
    }

    async fn confirm_key_ids(&self) -> Result<()> {
        wait_until_healthy(&self.providers, &self.scan.cancel).await?;
        self.check_key_ids()
    }

    fn check_key_ids(&self) -> Result<()> {
        if self.providers.iter().filter_map(Kms::key_id).eq(self.key_ids.iter().cloned()) {
            return Ok(());
        }
        Err(Error::incomplete("a KMS key ID changed during the scan; run it again"))
    }
}

#[cfg(all(feature = "backup", unix))]
impl<'s, S: Store> Walk<'s, S> {
    /// Goes on without each KMS that is down, whose values then fail at once.
    pub(crate) async fn start_despite_outages(scan: &'s Scan<'s, S>, registry: &Registry) -> Result<Self> {
        let checks = futures_util::future::join_all(
            registry.kms_providers().iter().map(|kms| wait(kms.poll(), &scan.cancel)),
        )
        .await;
        scan.cancel.check()?;
        let (mut healthy, mut down) = (Vec::new(), KnownFailures::default());
        for (kms, check) in registry.kms_providers().iter().zip(checks) {
            match check {
                Ok(()) => healthy.push(kms.clone()),
                Err(error) => down
                    .providers
                    .push((kms.prefix().into(), error.with_kind(crate::error::ErrorKind::Unavailable))),
            }
        }
        Self::new(scan, registry, healthy, down)
    }

    /// Whether `value` is under a KMS that was down at the start.
    pub(crate) fn is_kms_down(&self, value: &[u8]) -> bool {
        self.finder.known_failures.providers.iter().any(|(prefix, _)| value.starts_with(prefix.as_bytes()))
    }

    /// For a value or two: no KMS is checked, and nothing is tried again.
    pub(crate) fn without_retries(scan: &'s Scan<'s, S>, registry: &Registry) -> Result<Self> {
        Self::new(scan, registry, Vec::new(), KnownFailures::default())
    }

    /// Whether `record` has the key of a custom object, and nothing shows that it is this server's.
    pub(crate) async fn may_be_anothers(
        &mut self,
        record: &Record,
        object: &crate::resource::Object<'_>,
    ) -> Result<bool> {
        let Finder { registry, definitions, .. } = &mut self.finder;
        definitions.load(self.scan, registry.config(), &self.scan.layout.locate(&record.key)).await?;
        let is_uncovered = registry.find_chain(&object.resource).is_none();
        Ok(definitions.lack(registry.config(), object) || (is_uncovered && object.custom_root.is_some()))
    }
}
