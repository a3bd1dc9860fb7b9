//! Whether one stored value opens under a config, and can be believed.

use super::scope::Scope;
use super::summary::{Outcome, incomplete};
use crate::chain::Chain;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::format::header::{ENCRYPTED, Header};
use crate::format::object::looks_like_object;
use crate::kms::Kms;
use crate::op;
use crate::resource::Resource;
use crate::resource::layout::{Layout, Location};
use crate::rotation::store::Record;
use crate::support::escape::quoted;
use crate::value::{Context, Opened};

pub(super) struct Judge<'a> {
    pub(super) registry: &'a Registry,
    pub(super) layout: &'a dyn Layout,
    pub(super) scope: &'a Scope,
}

pub(super) enum Verdict {
    /// An object of `resource`, opened.
    Object { resource: String, opened: Opened },
    /// Anything else: nothing is to be written.
    Other(Outcome),
}

impl Judge<'_> {
    pub(super) async fn judge(&self, record: &Record) -> Verdict {
        let location = self.layout.locate(&record.key);
        let is_encrypted = record.value.starts_with(ENCRYPTED.as_bytes());
        let outcome = match location {
            _ if !self.scope.contains(&location) => Ok(Outcome::OutOfScope),
            Location::Object(object) => match open(&self.registry.chain(&object.resource), record).await {
                Ok(opened) => return Verdict::Object { resource: object.resource.into(), opened },
                Err(error) => Err(error),
            },
            Location::Internal if is_encrypted => Err(unreadable(
                record,
                ErrorKind::UnknownKey,
                "it is encrypted, and the server never decrypts this key",
            )),
            Location::Internal => Ok(Outcome::Internal),
            Location::Unmapped if is_encrypted => self.open_unmapped(record).await,
            Location::Unmapped => Ok(Outcome::Unmapped { stale: false }),
        };
        Verdict::Other(outcome.unwrap_or_else(Outcome::Failed))
    }

    /// With its resource unknown, a value is shown to open only if it does under every rule that
    /// could be its own: those that name a directory of its key, or else all the wildcards.
    async fn open_unmapped(&self, record: &Record) -> Result<Outcome> {
        let listed = || self.registry.config().rules().iter().flat_map(|rule| &rule.resources);
        let is_named = |text: &str| {
            record.key.split(|&byte| byte == b'/').any(|part| part == Resource::parse(text).name.as_bytes())
        };
        if !listed().any(|text| is_named(text) || Resource::parse(text) == Resource::ALL) {
            return Err(unreadable(
                record,
                ErrorKind::UnknownKey,
                "it is encrypted, and the layout does not know its resource",
            ));
        }
        let mut stale = false;
        for resource in listed().filter(|text| is_named(text) || Resource::parse(text).is_wildcard()) {
            let opened = open(&self.registry.chain(resource), record).await;
            stale |= opened.map_err(|error| error.context("the layout does not know this key"))?.stale;
        }
        Ok(Outcome::Unmapped { stale })
    }
}

/// A wrong aescbc key passes the padding check once in 256 values. Rewriting what it gives would
/// destroy the value.
async fn open(chain: &Chain, record: &Record) -> Result<Opened> {
    let opened = chain.transform_from_storage(&record.value, &Context::new(&record.key)).await?;
    if opened.authenticated || looks_like_object(&opened.data) {
        return Ok(opened);
    }
    let header = Header::parse(&record.value)?;
    let why = format!(
        "what {header} gives is not a Kubernetes object, so the value is damaged or the key is wrong"
    );
    Err(unreadable(record, ErrorKind::Undecryptable, &why))
}

fn unreadable(record: &Record, kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, format_args!("cannot read {}: {why}", quoted(&record.key)))
}

/// The KMS v2 key IDs that a job began with. What is stale depends on them.
pub(super) struct KeyIds(pub(super) Vec<String>);

impl KeyIds {
    /// Asks every KMS provider now.
    pub(super) async fn poll(registry: &Registry) -> Result<Self> {
        op::all(registry.kms_providers().iter().map(Kms::poll)).await?;
        Ok(Self::known(registry))
    }

    /// Between pages: polls what is due, so that a long job keeps its seed and notices a change.
    pub(super) async fn recheck(&self, registry: &Registry) -> Result<()> {
        registry.refresh().await?;
        self.expect(&Self::known(registry))
    }

    /// At the end of a job.
    pub(super) async fn confirm(&self, registry: &Registry) -> Result<()> {
        self.expect(&Self::poll(registry).await?)
    }

    fn known(registry: &Registry) -> Self {
        Self(registry.kms_providers().iter().filter_map(Kms::key_id).collect())
    }

    fn expect(&self, now: &Self) -> Result<()> {
        if self.0 == now.0 {
            Ok(())
        } else {
            Err(incomplete("a KMS key ID changed during the scan; run it again"))
        }
    }
}
