//! What a stored value is, and why if it does not open so that an API server could use it.

use std::borrow::Cow;
use std::sync::OnceLock;

use bytes::Bytes;

use super::definitions::Definitions;
use super::retry::KnownFailures;
use super::setup::Scan;
use super::timeouts::wait;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result, Risk};
use crate::format::content::{Content, parses_to_its_end};
use crate::format::header::{Header, is_encrypted};
use crate::format::object::looks_like_object;
use crate::resource::builtin::{full_name, is_built_in_group};
use crate::resource::layout::{Layout, Location, is_label};
use crate::resource::{Resource, could_be_built_in, may_cover};
use crate::rotation::report::summary::Outcome;
use crate::rotation::store::{Record, Store};
use crate::support::escape::quoted;
use crate::value::{Context, Opened};

pub(crate) enum Finding {
    Opens(OpenedObject),
    OutOfScope,
    /// The bookkeeping of the API server or of the store, which is never encrypted.
    Internal,
    /// It is of no known resource, or may be another server's, and is no problem.
    Unmapped {
        stale: bool,
    },
    Unreadable(Failure),
}

pub(crate) struct OpenedObject {
    pub(crate) resource: Cow<'static, str>,
    pub(crate) opened: Opened,
}

pub(crate) struct Failure {
    pub(crate) error: Error,
    /// What it opened to, if it failed for being encrypted twice.
    #[cfg_attr(not(all(feature = "backup", unix)), expect(dead_code, reason = "only a repair looks inside"))]
    pub(crate) inner: Option<Bytes>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, inner: None }
    }
}

impl Finding {
    /// How the value counts if it is left as it is.
    pub(crate) fn outcome(self) -> Outcome {
        match self {
            Self::Opens(object) if object.opened.stale => Outcome::Stale,
            Self::Opens(_) => Outcome::Current,
            Self::OutOfScope => Outcome::OutOfScope,
            Self::Internal => Outcome::Internal,
            Self::Unmapped { stale } => Outcome::Unmapped { stale },
            Self::Unreadable(failure) => Outcome::Failed(failure.error),
        }
    }
}

pub(super) struct Finder<'s, S> {
    pub(super) scan: &'s Scan<'s, S>,
    pub(super) registry: Registry,
    pub(super) definitions: Definitions,
    pub(super) known_failures: KnownFailures,
    /// The first key whose frame is intact and could not be looked into.
    pub(super) unknown_compression: OnceLock<Bytes>,
}

impl<S: Store> Finder<'_, S> {
    /// The definitions that an unencrypted `record` needs must have been loaded.
    pub(super) async fn find(&self, record: &Record, location: Location<'_>) -> Result<Finding, Failure> {
        let is_plain = !is_encrypted(&record.value);
        match location {
            _ if !self.scan.scope.contains(&location) => Ok(Finding::OutOfScope),
            Location::Object(object)
                if is_plain && self.definitions.lack(self.registry.config(), &object) =>
            {
                let Resource { name, group } = Resource::parse(&object.resource);
                // Kubernetes keeps some of its own resources in directories of this shape too.
                if is_built_in_group(group) {
                    self.expect_readable(&object.resource, &format!("{group}/{name}"), record).await?;
                }
                Ok(Finding::Unmapped { stale: false })
            }
            Location::Object(object) => {
                let resource = full_name(Resource::parse(&object.resource).into());
                Ok(Finding::Opens(OpenedObject { opened: self.open(&resource, record).await?, resource }))
            }
            Location::Internal if is_plain => Ok(Finding::Internal),
            Location::Internal => {
                let why = "it is encrypted, and the server never decrypts this key";
                Err(unreadable(&record.key, ErrorKind::UnknownKey, why).into())
            }
            Location::Unmapped if is_plain => Ok(self.find_unmapped_plain(record).await?),
            Location::Unmapped => Ok(self.find_unmapped_encrypted(record).await?),
        }
    }

    async fn open(&self, resource: &str, record: &Record) -> Result<Opened, Failure> {
        let Record { key, value, .. } = record;
        self.known_failures.check(record)?;
        let opening = self.registry.open(resource, value, &Context::new(key));
        let opened = wait(opening, &self.scan.cancel).await?;
        let content = match Content::of(&opened.data) {
            Ok(content) => content,
            Err(error) if error.kind() == ErrorKind::UnknownCompression => {
                self.unknown_compression.get_or_init(|| key.clone());
                return Ok(opened);
            }
            Err(error) => return Err(error.about_key("cannot read", key, "").into()),
        };
        if is_encrypted(content.bytes()) {
            let why = "it is encrypted twice, as by a rewrite through an encrypting proxy, so no API server can use it";
            let inner = Some(Bytes::copy_from_slice(content.bytes()));
            return Err(Failure { error: unreadable(key, ErrorKind::Undecryptable, why), inner });
        }
        // A wrong aescbc key passes the padding check once in 256 values. Rewriting what it gives would
        // destroy the value. A frame's checksum shows that the key is right.
        if opened.authenticated || content.is_framed() {
            return Ok(opened);
        }
        if content.encoding().is_some() {
            if !is_encrypted(value) || self.scan.allows(Risk::Malformed) || parses_to_its_end(&opened.data) {
                return Ok(opened);
            }
            let why = "it opens, and does not parse to its end, so it is damaged";
            return Err(unreadable(key, ErrorKind::Undecryptable, why)
                .with_risk(Some(Risk::Malformed))
                .into());
        }
        let header = Header::parse(value)?;
        let why = format!(
            "what {header} gives is not a Kubernetes object, so the value is damaged or the key is wrong"
        );
        Err(unreadable(key, ErrorKind::Undecryptable, &why).into())
    }

    /// A value whose resource the layout does not know is never written, but it can stand in the way of a
    /// proof. It is shown to open only if it does under every rule that could be its own.
    async fn find_unmapped_encrypted(&self, record: &Record) -> Result<Finding> {
        let (names, mut stale) = (self.names_that_may_cover(&record.key), false);
        // If the value is not of a narrower wildcard's group, no rule covers it.
        let is_sure = |listed: Resource<'_>| !listed.is_wildcard() || listed == Resource::ALL;
        if !names.iter().any(|text| is_sure(Resource::parse(text))) {
            let why = "it is encrypted, and the layout does not know its resource";
            return Err(unreadable(&record.key, ErrorKind::UnknownKey, why));
        }
        for resource in names {
            let opened = self.open(resource, record).await;
            let opened =
                opened.map_err(|failure| failure.error.context("the layout does not know this key"))?;
            check_not_shadowed(record, &opened)?;
            stale |= opened.stale;
        }
        Ok(Finding::Unmapped { stale })
    }

    /// An unencrypted object may be of a built-in resource that is newer than this release. Each rule that
    /// could then be its own must read it.
    async fn find_unmapped_plain(&self, record: &Record) -> Result<Finding> {
        if let Some(directory) = directory_below_root(&*self.scan.layout, &record.key) {
            for resource in self.names_that_may_cover(format!("{directory}/name").as_bytes()) {
                if could_be_built_in(Resource::parse(resource).group) {
                    self.expect_readable(resource, directory, record).await?;
                }
            }
        }
        Ok(Finding::Unmapped { stale: false })
    }

    /// Fails if `record` is an object that the API server could not read, were it of `resource`.
    async fn expect_readable(&self, resource: &str, directory: &str, record: &Record) -> Result<()> {
        if !looks_like_object(&record.value) {
            return Ok(());
        }
        match self.open(resource, record).await.map_err(|failure| failure.error) {
            Err(error) if error.kind() == ErrorKind::UnknownKey => {}
            result => return result.map(drop),
        }
        let why = format!(
            "it is not encrypted, and may be of a built-in resource that is newer than this release, which the \
             config could not read without identity; map the directory {} to its resource, or leave it out of the scan",
            quoted(directory)
        );
        Err(unreadable(&record.key, ErrorKind::UnknownKey, &why))
    }

    fn names_that_may_cover(&self, key: &[u8]) -> Vec<&str> {
        let listed = self.registry.config().rules().iter().flat_map(|rule| &rule.resources);
        listed.map(String::as_str).filter(|text| may_cover(Resource::parse(text), key)).collect()
    }
}

/// Fails for a value that opens here, and would not in kube-apiserver. A rewrite mends it.
pub(super) fn check_not_shadowed(record: &Record, opened: &Opened) -> Result<()> {
    if !opened.is_shadowed {
        return Ok(());
    }
    let why = "an API server would take the garbage that an earlier key of the same name gives; rewrite the \
               store under this config";
    Err(unreadable(&record.key, ErrorKind::Undecryptable, why))
}

pub(crate) fn unreadable(key: &[u8], kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, why).about_key("cannot read", key, "")
}

/// The `DIRECTORY` of a key that has a built-in object's shape, `ROOT/DIRECTORY/[NAMESPACE/]NAME`.
///
/// A layout does not tell its root. But a directory is right below it if the layout would find a
/// Secret there, were the directory called `secrets`.
fn directory_below_root<'k>(layout: &dyn Layout, key: &'k [u8]) -> Option<&'k str> {
    let key = str::from_utf8(key).ok()?;
    key.rmatch_indices('/').skip(1).take(2).find_map(|(slash, _)| {
        let (root, path) = key.split_at(slash + 1);
        let (directory, tail) = path.split_once('/')?;
        let as_secret = format!("{root}secrets/{tail}");
        let is_below_root = matches!(layout.locate(as_secret.as_bytes()), Location::Object(_));
        (is_below_root && is_label(directory)).then_some(directory)
    })
}
