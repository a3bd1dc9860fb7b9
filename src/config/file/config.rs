//! A config that has passed validation, with the file that it came from.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::check::{MAX_FILE_LEN, Schema};
use super::finding::{ConfigError, Finding};
use super::model::{ProviderConfig, Rule};
use super::{decode, lint, validate, write};
use crate::error::{Error, ErrorKind, Result};
use crate::resource::{Index, RawResource};
use crate::support::escape::quoted;
use crate::support::hash::sha256;
use crate::value::Plaintext;

const SCHEMA: Schema<Rule> =
    Schema { decode: decode::rules, faults: validate::faults, warnings: lint::warnings };

/// An `EncryptionConfiguration` that kube-apiserver would accept. Cheap to clone.
///
/// It is only data. A [`Registry`](crate::config::Registry) turns it into chains.
///
/// ```
/// use k8s_enc::config::{Config, ProviderConfig, Rule};
/// use k8s_enc::{Key, Secret};
///
/// let key = Key::new("key1", Secret::generate()?);
/// let providers = [ProviderConfig::AesGcm(vec![key]), ProviderConfig::Identity];
/// let config = Config::new([Rule::new(["secrets"], providers)])?;
/// assert_eq!(Config::parse(config.to_json())?.rules(), config.rules());
///
/// let error = Config::parse("apiVersion: v1\nkind: EncryptionConfig\nresources: []").unwrap_err();
/// assert_eq!(error.to_string(), "line 3: resources: needs at least one item");
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone)]
pub struct Config(Arc<Inner>);

struct Inner {
    file: Plaintext,
    hash: String,
    rules: Vec<Rule>,
    index: Index,
    warnings: Vec<Finding>,
}

impl Config {
    /// Validates rules made in code. The config's [`file`](Self::file) is their YAML.
    ///
    /// # Errors
    ///
    /// Every fault that kube-apiserver would find.
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> Result<Self, ConfigError> {
        let forget_lines =
            |findings: &mut [Finding]| findings.iter_mut().for_each(|finding| finding.line = None);
        // Reading back what was written leaves one way in, and proves that the file says the same.
        let mut parsed = Inner::parse(&write::yaml(&Vec::from_iter(rules)));
        match &mut parsed {
            Ok(inner) => forget_lines(&mut inner.warnings),
            Err(error) => forget_lines(&mut error.faults),
        }
        parsed.map(Arc::new).map(Self)
    }

    /// Parses and validates the bytes of a YAML or JSON file.
    ///
    /// # Errors
    ///
    /// Every fault that kube-apiserver would find, or the limit that the file is over.
    pub fn parse(file: impl AsRef<[u8]>) -> Result<Self, ConfigError> {
        Inner::parse(file.as_ref()).map(Arc::new).map(Self)
    }

    /// Reads, parses and validates a file.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig), with the path and the faults in its message.
    /// If the file cannot be read, its source is the [`io::Error`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(read(path)?).map_err(|error| at_path(path, error))
    }

    /// The items of the file's `resources` list.
    pub fn rules(&self) -> &[Rule] {
        &self.0.rules
    }

    /// What is valid but surely a mistake, such as `secret` for `secrets`, or identity first.
    pub fn warnings(&self) -> &[Finding] {
        &self.0.warnings
    }

    /// The file, byte for byte. **It holds the keys.**
    pub fn file(&self) -> &[u8] {
        &self.0.file
    }

    /// The hash of [`file`](Self::file) as kube-apiserver reports it: `sha256:` and hex.
    pub fn hash(&self) -> &str {
        &self.0.hash
    }

    /// The rules as YAML, without the file's comments or layout.
    pub fn to_yaml(&self) -> Plaintext {
        write::yaml(self.rules())
    }

    /// The rules as JSON.
    pub fn to_json(&self) -> Plaintext {
        write::json(self.rules())
    }

    /// Every name and wildcard that a rule lists.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &str> {
        self.rules().iter().flat_map(|rule| &rule.resources).map(String::as_str)
    }

    /// The positions of the rules whose providers, joined, serve `resource`.
    pub(crate) fn positions<'a>(&self, resource: impl Into<RawResource<'a>>) -> &[usize] {
        self.index().slot(resource.into()).map_or(&[], |slot| &self.index().lists()[slot])
    }

    /// The providers of `resource`, in order. It has none if no rule covers it.
    pub(crate) fn providers(
        &self,
        resource: RawResource<'_>,
    ) -> impl Iterator<Item = &ProviderConfig> + use<'_> {
        self.positions(resource).iter().flat_map(|&rule| &self.rules()[rule].providers)
    }

    /// Whether the values of `resource` are encrypted when they are written.
    pub(crate) fn encrypts<'a>(&self, resource: impl Into<RawResource<'a>>) -> bool {
        self.providers(resource.into()).next().is_some_and(|first| *first != ProviderConfig::Identity)
    }

    /// Whether new values of `resource`, such as `secrets` or `deployments.apps`, are written encrypted.
    pub fn writes_encrypted(&self, resource: &str) -> bool {
        self.encrypts(crate::resource::Resource::parse(resource))
    }

    /// Whether a value of `resource` may be under a key or a KMS, which may be one that only reads.
    pub fn has_key_for(&self, resource: &str) -> bool {
        self.providers(crate::resource::Resource::parse(resource).into())
            .any(|provider| *provider != ProviderConfig::Identity)
    }

    /// Makes faults of the warnings about the names of resources, each of which matches nothing.
    pub(in crate::config) fn check_names(&self) -> Result<(), ConfigError> {
        let is_of_a_name = |warning: &&Finding| warning.path.contains("].resources[");
        let faults = Vec::from_iter(self.warnings().iter().filter(is_of_a_name).cloned());
        if faults.is_empty() { Ok(()) } else { Err(ConfigError { faults }) }
    }

    #[inline]
    pub(in crate::config) fn index(&self) -> &Index {
        &self.0.index
    }

    /// Applies the stricter rule that holds when the server reloads its file.
    pub(crate) fn check_reloadable(&self) -> Result<(), ConfigError> {
        let faults = validate::repeated_kms_names(self.rules(), true);
        if faults.is_empty() { Ok(()) } else { Err(ConfigError { faults }) }
    }
}

impl Inner {
    fn parse(file: &[u8]) -> Result<Self, ConfigError> {
        let (rules, warnings) = SCHEMA.check(file)?;
        let index = Index::new(rules.iter().map(|rule| &rule.resources[..]));
        Ok(Self { file: file.into(), hash: sha256(file), index, rules, warnings })
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("hash", &self.hash()).field("rules", &self.rules()).finish()
    }
}

/// At most one byte over the limit, so that an endless file is refused too.
pub(in crate::config) fn read(path: &Path) -> Result<Plaintext> {
    // With all the room there from the start, growing leaves no copy of the keys behind.
    let mut bytes = Vec::with_capacity(MAX_FILE_LEN + 2);
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes));
    let bytes = Plaintext::from(bytes);
    read.map(|_| bytes).map_err(|error| unreadable(path, error))
}

/// The message names the cause and the source holds it, in other words, so that a report that prints both
/// says nothing twice.
fn unreadable(path: &Path, error: io::Error) -> Error {
    let why = match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".into(),
        kind => format!("it cannot be read ({kind})"),
    };
    at_path(path, why).with_source(error)
}

pub(in crate::config) fn at_path(path: &Path, why: impl fmt::Display) -> Error {
    let path = quoted(path.as_os_str().as_encoded_bytes());
    Error::new(ErrorKind::InvalidConfig, format_args!("config {path}: {why}"))
}
