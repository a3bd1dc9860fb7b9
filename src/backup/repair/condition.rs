//! Whether a value opens under either config, with as many layers taken off as it takes.

use std::{fmt, slice};

use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::format::header::Header;
use crate::format::object::looks_like_object;
use crate::resource::{Location, Resource};
use crate::rotation::scan::finding::{Failure, Finding, OpenedObject};
use crate::rotation::scan::walk::Walk;
use crate::rotation::{Record, Scan, Store};
use crate::support::escape::quoted;

/// Each rewrite through a shim adds a layer.
const MAX_LAYERS: usize = 8;

pub(super) enum Condition {
    /// Bookkeeping, a key of no known resource that stands in nobody's way, or one out of scope.
    NoObject,
    Opens {
        object: OpenedObject,
        /// Why an API server could not read it all the same.
        flaw: Option<Error>,
        needs_other_config: bool,
    },
    Unopened(Unopened),
    /// It may well be sound, whatever the operator says.
    InDoubt(Error),
}

/// A value that may be lost.
pub(super) struct Unopened {
    pub(super) resource: String,
    pub(super) cause: Error,
    /// `None` if it has no header that names one.
    pub(super) key: Option<KeyName>,
    /// The name by which the operator has called that key lost.
    pub(super) lost_as: Option<String>,
}

/// An encryption key, as a value's header names it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeyName {
    /// Another rule may have another secret under the same name.
    pub(super) rules: Vec<usize>,
    pub(super) provider: String,
    pub(super) name: String,
    pub(super) kms_key_id: Option<String>,
}

/// Opens the values of one store, under its own config and then under the other.
pub(super) struct Reader<'s, S> {
    pub(super) walk: Walk<'s, S>,
    other: Option<Walk<'s, S>>,
    lost_keys: &'s [String],
}

impl<'s, S: Store> Reader<'s, S> {
    /// Its caches are empty, so that it asks each KMS afresh.
    pub(super) async fn start(
        scan: &'s Scan<'s, S>,
        own: &Registry,
        other: Option<&Registry>,
        lost_keys: &'s [String],
    ) -> Result<Self> {
        let other = match other.filter(|other| other.config().hash() != own.config().hash()) {
            Some(other) => Some(Walk::start_despite_outages(scan, &other.with_empty_caches()?).await?),
            None => None,
        };
        Ok(Self {
            walk: Walk::start_despite_outages(scan, &own.with_empty_caches()?).await?,
            other,
            lost_keys,
        })
    }

    pub(super) async fn conditions(&mut self, records: &[Record]) -> Result<Vec<Condition>> {
        let mut conditions = Vec::new();
        for (record, finding) in records.iter().zip(self.walk.find(records).await?) {
            conditions.push(self.condition(record.clone(), finding).await?);
        }
        Ok(conditions)
    }

    async fn condition(&mut self, mut layer: Record, mut finding: Finding) -> Result<Condition> {
        let (mut flaw, mut needs_other_config) = (None, false);
        for _ in 0..MAX_LAYERS {
            let mut failure = match finding {
                Finding::Opens(object) => return Ok(Condition::Opens { object, flaw, needs_other_config }),
                Finding::Unreadable(failure) => failure,
                _ => return Ok(Condition::NoObject),
            };
            let Location::Object(object) = self.walk.scan.layout.locate(&layer.key) else {
                return Ok(Condition::InDoubt(failure.error));
            };
            if self.walk.may_be_anothers(&layer, &object).await? {
                let doubt = "it may be another server's, so name its resource in the config";
                return Ok(Condition::InDoubt(failure.error.followed_by(doubt)));
            }
            flaw.get_or_insert_with(|| failure.error.clone());
            if let Some(other) = self.other.as_mut().filter(|_| failure.inner.is_none()) {
                match other.find(slice::from_ref(&layer)).await?.remove(0) {
                    Finding::Opens(object) => {
                        return Ok(Condition::Opens { object, flaw, needs_other_config: true });
                    }
                    Finding::Unreadable(others) if hope(&others) > hope(&failure) => {
                        needs_other_config = true;
                        failure = others;
                    }
                    _ => {}
                }
            }
            let Some(inner) = failure.inner else {
                return Ok(self.unopened(object.resource.into(), failure.error, &layer.value));
            };
            layer.value = inner;
            finding = self.walk.find(slice::from_ref(&layer)).await?.remove(0);
        }
        Ok(flaw.map_or(Condition::NoObject, Condition::InDoubt))
    }

    fn unopened(&self, resource: String, cause: Error, value: &[u8]) -> Condition {
        if self.other.iter().chain([&self.walk]).any(|walk| walk.is_kms_down(value)) {
            return Condition::InDoubt(
                cause.followed_by("if that KMS is gone for good, take it out of the config"),
            );
        }
        if !may_be_lost(&cause, value) {
            return Condition::InDoubt(cause);
        }
        let key = self.key_of(&resource, value);
        let lost_as = key
            .as_ref()
            .and_then(|key| self.lost_keys.iter().find(|name| key.is_called(name, value)))
            .cloned();
        Condition::Unopened(Unopened { resource, cause, key, lost_as })
    }

    pub(super) fn key_of(&self, resource: &str, value: &[u8]) -> Option<KeyName> {
        let header = Header::parse(value).ok()?;
        Some(KeyName {
            rules: self.walk.registry().config().positions(Resource::parse(resource)).into(),
            provider: format!("{}:{}", header.provider(), header.version()?),
            name: header.name()?.into(),
            kms_key_id: header.kms_key_id().map(String::from),
        })
    }
}

/// Of two configs' failures, the one with the higher number says more of the value.
fn hope(failure: &Failure) -> u8 {
    match failure.error.kind() {
        _ if failure.inner.is_some() => 3,
        ErrorKind::UnknownKey => 0,
        ErrorKind::Undecryptable => 1,
        _ => 2,
    }
}

fn may_be_lost(error: &Error, value: &[u8]) -> bool {
    match (error.kind(), Header::parse(value)) {
        // An unencrypted object only needs `identity`.
        (ErrorKind::UnknownKey, Ok(header)) if !header.is_encrypted() => !looks_like_object(value),
        // A newer release may have more providers.
        (ErrorKind::UnknownKey, Ok(header)) => matches!(
            (header.provider(), header.version()),
            ("aescbc" | "aesgcm" | "secretbox" | "kms", Some("v1")) | ("kms", Some("v2"))
        ),
        (ErrorKind::UnknownKey | ErrorKind::Undecryptable | ErrorKind::DamagedFrame, _) => true,
        (ErrorKind::Rejected | ErrorKind::Unavailable, Ok(header)) => header.provider() == "kms",
        _ => false,
    }
}

impl KeyName {
    /// A name may start with its provider, as in `aescbc:v1:key1`. It may go on past the colon at which the header of `value`
    /// seems to end it.
    fn is_called(&self, name: &str, value: &[u8]) -> bool {
        let name = name.strip_prefix(&format!("{}:", self.provider)).unwrap_or(name);
        let prefix = format!("k8s:enc:{}:{name}:", self.provider);
        name.starts_with(&self.name) && value.starts_with(prefix.as_bytes())
            || self.kms_key_id.as_deref() == Some(name)
    }
}

impl fmt::Display for KeyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.provider.replace(':', " "), quoted(&self.name))?;
        self.kms_key_id.iter().try_for_each(|id| write!(f, ", key ID {}", quoted(id)))
    }
}
