//! Whose a stored value is, and whether it opens under a config so that an API server could use it.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use bytes::Bytes;

use super::jobs::Scan;
use super::patience::wait;
use crate::config::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::format::content::Content;
use crate::format::header::{Header, is_encrypted};
use crate::format::object::looks_like_object;
use crate::resource::builtin::is_built_in_group;
use crate::resource::layout::{Layout, Location, Object, is_label};
use crate::resource::{Resource, could_be_built_in, may_cover};
use crate::rotation::report::summary::Outcome;
use crate::rotation::store::{Record, Store};
use crate::support::escape::quoted;
use crate::value::{Context, Opened};

const DEFINITIONS: &str = "apiextensions.k8s.io/customresourcedefinitions/";

pub(crate) struct Judge<'s, S> {
    scan: &'s Scan<'s, S>,
    pub(super) registry: Registry,
    /// The names of the CustomResourceDefinitions under each root that has been read.
    definitions: HashMap<String, HashSet<Vec<u8>>>,
    /// The first key whose frame is intact and could not be looked into.
    unknown_compression: OnceLock<Bytes>,
}

pub(crate) enum Judgement {
    /// An object of `resource`, opened.
    Object { resource: String, opened: Opened },
    /// Anything else: nothing is to be written.
    Other(Outcome),
}

impl<'s, S: Store> Judge<'s, S> {
    pub(crate) fn new(scan: &'s Scan<'s, S>, registry: &Registry) -> Self {
        Self {
            scan,
            registry: registry.clone(),
            definitions: HashMap::new(),
            unknown_compression: OnceLock::new(),
        }
    }

    /// What the user should know of the values that have passed so far.
    pub(super) fn warning(&self) -> Option<String> {
        Some(format!(
            "some values, such as {}, are compressed in a way that this release does not know; their checksums are \
             right and their bytes are kept, but what they hold was not checked",
            quoted(self.unknown_compression.get()?)
        ))
    }

    /// Reads what it needs from the store to judge `records`.
    pub(crate) async fn load_definitions(&mut self, records: &[Record]) -> Result<()> {
        self.load_definitions_of(records.iter().filter(|record| !is_encrypted(&record.value))).await
    }

    /// Whether `record` has the key of a custom object, and nothing shows that it is this server's.
    #[cfg(all(feature = "backup", unix))]
    pub(crate) async fn may_be_anothers(&mut self, record: &Record, object: &Object<'_>) -> Result<bool> {
        self.load_definitions_of([record].into_iter()).await?;
        let is_uncovered = self.registry.find_chain(&object.resource).is_none();
        Ok(self.lacks_definition(object) || (is_uncovered && object.custom_root.is_some()))
    }

    async fn load_definitions_of(&mut self, records: impl Iterator<Item = &Record>) -> Result<()> {
        for record in records {
            let location = self.scan.layout.locate(&record.key);
            if let Location::Object(object) = &location
                && self.scan.scope.contains(&location)
                && let Some(root) =
                    self.needs_definition(object).filter(|root| !self.definitions.contains_key(*root))
            {
                let (directory, mut names) = (format!("{root}{DEFINITIONS}"), HashSet::new());
                let mut pager = self.scan.pager(vec![directory.clone()]);
                while let Some(records) = pager.next_page().await? {
                    names.extend(records.iter().map(|record| record.key[directory.len()..].to_vec()));
                }
                self.definitions.insert(root.into(), names);
            }
        }
        Ok(())
    }

    pub(crate) async fn judge(&self, record: &Record) -> Judgement {
        self.try_judge(record).await.unwrap_or_else(|error| Judgement::Other(Outcome::Failed(error)))
    }

    async fn try_judge(&self, record: &Record) -> Result<Judgement> {
        let (location, is_plain) = (self.scan.layout.locate(&record.key), !is_encrypted(&record.value));
        let outcome = match location {
            _ if !self.scan.scope.contains(&location) => Outcome::OutOfScope,
            Location::Object(object) if is_plain && self.lacks_definition(&object) => {
                let Resource { name, group } = Resource::parse(&object.resource);
                // Kubernetes keeps some of its own resources in directories of this shape too.
                if is_built_in_group(group) {
                    self.expect_readable(&object.resource, &format!("{group}/{name}"), record).await?;
                }
                Outcome::Unmapped { stale: false }
            }
            Location::Object(object) => {
                let opened = self.open(&object.resource, record).await?;
                return Ok(Judgement::Object { resource: object.resource.into(), opened });
            }
            Location::Internal if is_plain => Outcome::Internal,
            Location::Internal => {
                return Err(unreadable(
                    &record.key,
                    ErrorKind::UnknownKey,
                    "it is encrypted, and the server never decrypts this key",
                ));
            }
            Location::Unmapped if is_plain => self.judge_unmapped_plain(record).await?,
            Location::Unmapped => self.judge_unmapped_encrypted(record).await?,
        };
        Ok(Judgement::Other(outcome))
    }

    async fn open(&self, resource: &str, record: &Record) -> Result<Opened> {
        let opening =
            self.registry.chain(resource).transform_from_storage(&record.value, &Context::new(&record.key));
        let opened = wait(opening, &self.scan.cancel).await?;
        let content = match Content::of(&opened.data) {
            Ok(content) => content,
            Err(error) if error.kind() == ErrorKind::UnknownCompression => {
                self.unknown_compression.get_or_init(|| record.key.clone());
                return Ok(opened);
            }
            Err(error) => return Err(error.about_key("cannot read", &record.key, "")),
        };
        if is_encrypted(content.bytes()) {
            let why = "it is encrypted twice, as by a rewrite through an encrypting proxy, so no API server can use it";
            return Err(unreadable(&record.key, ErrorKind::Undecryptable, why));
        }
        // A wrong aescbc key passes the padding check once in 256 values. Rewriting what it gives would
        // destroy the value. A frame's checksum shows that the key is right.
        if opened.authenticated || content.is_framed() || content.encoding().is_some() {
            return Ok(opened);
        }
        let header = Header::parse(&record.value)?;
        let why = format!(
            "what {header} gives is not a Kubernetes object, so the value is damaged or the key is wrong"
        );
        Err(unreadable(&record.key, ErrorKind::Undecryptable, &why))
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
        let is_defined =
            |root| self.definitions.get(root).is_some_and(|names| names.contains(object.resource.as_bytes()));
        self.needs_definition(object).is_some_and(|root| !is_defined(root))
    }

    /// A value whose resource the layout does not know is never written, but it can stand in the way of a
    /// proof. It is shown to open only if it does under every rule that could be its own.
    async fn judge_unmapped_encrypted(&self, record: &Record) -> Result<Outcome> {
        // If the value is not of a narrower wildcard's group, no rule covers it.
        let is_sure = |listed: Resource<'_>| !listed.is_wildcard() || listed == Resource::ALL;
        if !self.names_that_may_cover(&record.key).any(|text| is_sure(Resource::parse(text))) {
            return Err(unreadable(
                &record.key,
                ErrorKind::UnknownKey,
                "it is encrypted, and the layout does not know its resource",
            ));
        }
        let mut stale = false;
        for resource in Vec::from_iter(self.names_that_may_cover(&record.key)) {
            let opened = self.open(resource, record).await;
            let opened = opened.map_err(|error| error.context("the layout does not know this key"))?;
            check_not_shadowed(record, &opened)?;
            stale |= opened.stale;
        }
        Ok(Outcome::Unmapped { stale })
    }

    /// An unencrypted object may be of a built-in resource that is newer than this release. Each rule that
    /// could then be its own must read it.
    async fn judge_unmapped_plain(&self, record: &Record) -> Result<Outcome> {
        if let Some(directory) = directory_below_root(&*self.scan.layout, &record.key) {
            let key = format!("{directory}/name");
            let is_kubernetes = |text: &&str| could_be_built_in(Resource::parse(text).group);
            for resource in Vec::from_iter(self.names_that_may_cover(key.as_bytes()).filter(is_kubernetes)) {
                self.expect_readable(resource, directory, record).await?;
            }
        }
        Ok(Outcome::Unmapped { stale: false })
    }

    /// Fails if `record` is an object that the API server could not read, were it of `resource`.
    async fn expect_readable(&self, resource: &str, directory: &str, record: &Record) -> Result<()> {
        if !looks_like_object(&record.value) {
            return Ok(());
        }
        match self.open(resource, record).await {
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

    fn names_that_may_cover(&self, key: &[u8]) -> impl Iterator<Item = &str> {
        let listed = self.registry.config().rules().iter().flat_map(|rule| &rule.resources);
        listed.map(String::as_str).filter(move |text| may_cover(Resource::parse(text), key))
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
