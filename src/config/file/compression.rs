//! The file that says which resources are compressed.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::check::Schema;
use super::config::{at_path, read};
use super::decode::text;
use super::fields::{Field, Reader};
use super::finding::{ConfigError, Finding};
use super::quantity::{self, NANOS_IN_ONE};
use super::validate::{EMPTY_LIST, Faults, MISSING, verdicts_on_names};
use crate::compression::{Compressed, Policies, Policy, SECRETS};
use crate::error::Result;
use crate::resource::Resource;
use crate::resource::layout::{Layout, Locator};
use crate::transformer::Transformer;

const API_VERSION: &str = "apiserver.config.k8s.io/v1alpha1";
const KIND: &str = "StorageCompressionConfiguration";
const DEFAULT_MIN_SIZE: usize = 1024;

/// One item of the file's list: some resources, and their policy.
type Entry = (Vec<String>, Policy);

const SCHEMA: Schema<Entry> = Schema { decode: entries, faults, warnings };

/// A `StorageCompressionConfiguration` that kube-apiserver 1.38 would accept. Cheap to clone.
///
/// The server reads this file once, when it starts. The default is a config that compresses nothing, under which
/// frames are still read.
///
/// ```
/// use k8s_enc::Chain;
/// use k8s_enc::config::CompressionConfig;
///
/// let config = CompressionConfig::parse(
///     "apiVersion: apiserver.config.k8s.io/v1alpha1\n\
///      kind: StorageCompressionConfiguration\n\
///      compressionResources: [{resources: ['*.*'], algorithm: Deflate, minSize: 2Ki}]",
/// )?;
/// assert_eq!(config.policy("deployments.apps").min_size(), Some(2048));
/// assert_eq!(config.policy("secrets").min_size(), None);
/// let pods = config.wrap(Chain::identity(), "pods");
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CompressionConfig {
    pub(in crate::config) policies: Arc<Policies>,
    warnings: Arc<[Finding]>,
}

impl CompressionConfig {
    /// Parses and validates the bytes of a YAML or JSON file.
    ///
    /// # Errors
    ///
    /// Every fault that kube-apiserver would find, or the limit that the file is over.
    pub fn parse(file: impl AsRef<[u8]>) -> Result<Self, ConfigError> {
        let (entries, warnings) = SCHEMA.check(file.as_ref())?;
        Ok(Self { policies: Arc::new(Policies::new(entries)), warnings: warnings.into() })
    }

    /// Reads, parses and validates a file.
    ///
    /// # Errors
    ///
    /// As for [`Config::load`](super::Config::load).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(read(path)?).map_err(|error| at_path(path, error))
    }

    /// The policy for `resource`, such as `pods` or `deployments.apps`. No wildcard selects `secrets`.
    pub fn policy(&self, resource: &str) -> Policy {
        self.policies.of(Resource::parse(resource).into())
    }

    /// What is valid but risky, such as compressing Secrets. Show these to the user.
    pub fn warnings(&self) -> &[Finding] {
        &self.warnings
    }

    /// Puts the [`policy`](Self::policy) for `resource` before `inner`, which is that resource's chain.
    pub fn wrap<T: Transformer>(&self, inner: T, resource: &str) -> Compressed<T> {
        Compressed::new(inner, resource, self.policy(resource))
    }

    /// Puts every policy before `inner`, which is usually a [`ByKey`](crate::config::ByKey) with the same `layout`.
    ///
    /// The server's own bookkeeping is not compressed. A key that the layout does not know may be another
    /// program's, so its value is neither framed nor taken out of a frame.
    ///
    /// This looks each key up a second time, which [`Loader::compression`](crate::config::Loader::compression) does not.
    pub fn wrap_by_key<T: Transformer>(&self, inner: T, layout: impl Layout + 'static) -> Compressed<T> {
        Compressed::by_key(inner, Arc::clone(&self.policies), Locator::new(layout))
    }
}

impl Default for CompressionConfig {
    fn default() -> Self {
        Self { policies: Arc::new(Policies::new(Vec::new())), warnings: Arc::default() }
    }
}

fn entries(reader: &mut Reader, root: &Field<'_>) -> Vec<Entry> {
    let [api_version, kind, list] = reader.map(root, ["apiVersion", "kind", "compressionResources"]);
    for (field, expected) in [(api_version, API_VERSION), (kind, KIND)] {
        if reader.text(&field) != Some(expected) {
            reader.fault(&field, format_args!("must be {expected}"));
        }
    }
    reader.list(&list, entry)
}

fn entry(reader: &mut Reader, field: &Field<'_>) -> Entry {
    let [resources, algorithm, min_size] = reader.map(field, ["resources", "algorithm", "minSize"]);
    let resources = reader.list(&resources, text);
    // The size is checked under every algorithm.
    let size = reader.spelling(&min_size).map_or(Some(DEFAULT_MIN_SIZE), |text| size(&text));
    let deflate = size.and_then(|size| Policy::deflate(size).ok()).unwrap_or_else(|| {
        let (least, most) = Policy::MIN_SIZES.into_inner();
        reader
            .fault(&min_size, format_args!("must be a quantity from {least} to {most}, such as 512 or 2Ki"));
        Policy::NONE
    });
    match reader.text(&algorithm) {
        Some("Deflate") => return (resources, deflate),
        Some("None") => {}
        _ if !algorithm.is_present() => reader.fault(&algorithm, MISSING),
        _ => reader.fault(&algorithm, "must be Deflate or None"),
    }
    (resources, Policy::NONE)
}

/// The server checks the range before it rounds up.
fn size(text: &str) -> Option<usize> {
    let nanos = quantity::nanos(text.trim())?;
    let rounded_down = usize::try_from(nanos / NANOS_IN_ONE).ok()?;
    Policy::MIN_SIZES.contains(&rounded_down).then_some(nanos.div_ceil(NANOS_IN_ONE) as usize)
}

fn faults(entries: &[Entry]) -> Vec<Finding> {
    let (mut faults, mut earlier) = (Faults(Vec::new()), HashSet::new());
    for (i, (names, _)) in entries.iter().enumerate() {
        faults.unless(!names.is_empty(), || format!("compressionResources[{i}].resources"), EMPTY_LIST);
        for (j, verdict) in verdicts_on_names(names, &earlier, Some(Resource::parse(SECRETS))).enumerate() {
            let is_new = !earlier.contains(&Resource::parse(&names[j]));
            faults.check(if is_new { verdict } else { Err("is listed in an earlier item") }, || path(i, j));
        }
        earlier.extend(names.iter().map(|text| Resource::parse(text)));
    }
    faults.0
}

fn warnings(entries: &[Entry]) -> Vec<Finding> {
    let why = "compresses Secrets; a compressed value's length tells something of its content, even when it is encrypted";
    let compressing = entries.iter().enumerate().filter(|(_, (_, policy))| *policy != Policy::NONE);
    let naming_secrets = compressing.filter_map(|(i, (names, _))| {
        Some(path(i, names.iter().position(|text| Resource::parse(text) == Resource::parse(SECRETS))?))
    });
    naming_secrets.map(|path| Finding::at_path(path, why)).collect()
}

fn path(entry: usize, position: usize) -> String {
    format!("compressionResources[{entry}].resources[{position}]")
}
