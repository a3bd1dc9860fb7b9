//! Whose a stored value is, and whether it opens under a config.

use super::definitions::Definitions;
use super::open::{is_encrypted, open, unreadable};
use super::settings::Settings;
use super::summary::Outcome;
use super::unmapped;
use crate::config::Registry;
use crate::error::{ErrorKind, Result};
use crate::resource::Resource;
use crate::resource::builtin::is_built_in_group;
use crate::resource::layout::{Location, Object};
use crate::rotation::store::{Record, Store};
use crate::value::Opened;

pub(super) struct Judge<'s, S> {
    pub(super) settings: &'s Settings<'s, S>,
    pub(super) registry: Registry,
    definitions: Definitions,
}

pub(super) enum Verdict {
    /// An object of `resource`, opened.
    Object { resource: String, opened: Opened },
    /// Anything else: nothing is to be written.
    Other(Outcome),
}

impl<'s, S: Store> Judge<'s, S> {
    pub(super) fn new(settings: &'s Settings<'s, S>, registry: &Registry) -> Self {
        Self { settings, registry: registry.clone(), definitions: Definitions::default() }
    }

    /// Reads what it needs from the store to judge `records`.
    pub(super) async fn prepare(&mut self, records: &[Record]) -> Result<()> {
        for record in records.iter().filter(|record| !is_encrypted(&record.value)) {
            let location = self.settings.layout.locate(&record.key);
            if let Location::Object(object) = &location
                && self.settings.scope.contains(&location)
                && let Some(root) = self.needs_definition(object)
            {
                self.definitions.read(self.settings, root).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn judge(&self, record: &Record) -> Verdict {
        self.try_judge(record).await.unwrap_or_else(|error| Verdict::Other(Outcome::Failed(error)))
    }

    async fn try_judge(&self, record: &Record) -> Result<Verdict> {
        let Settings { layout, scope, cancel, .. } = self.settings;
        let (location, is_plain) = (layout.locate(&record.key), !is_encrypted(&record.value));
        let outcome = match location {
            _ if !scope.contains(&location) => Outcome::OutOfScope,
            Location::Object(object) if is_plain && self.lacks_definition(&object) => {
                let Resource { name, group } = Resource::parse(&object.resource);
                // Kubernetes keeps some of its own resources in directories of this shape too.
                if is_built_in_group(group) {
                    let directory = format!("{group}/{name}");
                    unmapped::expect_readable(&self.registry, &object.resource, &directory, record, cancel)
                        .await?;
                }
                Outcome::Unmapped { stale: false }
            }
            Location::Object(object) => {
                let opened = open(&self.registry.chain(&object.resource), record, cancel).await?;
                return Ok(Verdict::Object { resource: object.resource.into(), opened });
            }
            Location::Internal if is_plain => Outcome::Internal,
            Location::Internal => {
                let why = "it is encrypted, and the server never decrypts this key";
                return Err(unreadable(record, ErrorKind::UnknownKey, why));
            }
            Location::Unmapped if is_plain => {
                unmapped::judge_plain(&self.registry, &**layout, record, cancel).await?
            }
            Location::Unmapped => unmapped::judge_encrypted(&self.registry, record, cancel).await?,
        };
        Ok(Verdict::Other(outcome))
    }

    /// An aggregated API server stores its objects as if they were custom resources, and has a config
    /// of its own. Encrypting one with our key would destroy it. So where only a wildcard covers an
    /// unencrypted custom object, it needs a definition, under the root that this gives.
    fn needs_definition<'k>(&self, object: &Object<'k>) -> Option<&'k str> {
        let (root, config) = (object.custom_root?, self.registry.config());
        let resource = Resource::parse(&object.resource);
        let rule = &config.rules()[*config.positions(resource).first()?];
        let is_named = rule.resources.iter().any(|text| Resource::parse(text) == resource);
        (!is_named).then_some(root)
    }

    fn lacks_definition(&self, object: &Object<'_>) -> bool {
        self.needs_definition(object).is_some_and(|root| !self.definitions.has(root, &object.resource))
    }
}
