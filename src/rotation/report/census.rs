//! What a store holds, as its values' headers tell.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::survey::root_of;
use super::verdict::with_verdict;
use crate::config::{Config, ProviderConfig};
use crate::error::{Error, Result};
use crate::format::header::Header;
use crate::resource::Resource;
use crate::resource::layout::Location;
use crate::support::escape::quoted;

const MAX_OTHER_ROOTS: usize = 8;

/// The result of [`Scan::census`](crate::rotation::Scan::census).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Census {
    /// Sorted by group.
    pub rows: Vec<CensusRow>,
    /// Other etcd prefixes than the layout's, under which the store has built-in objects: at most eight.
    /// Escape them before you print them.
    pub other_roots: Vec<String>,
}

impl Census {
    /// Fails if the scan saw no key, as it does at a wrong endpoint.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete).
    pub fn check(&self) -> Result<()> {
        if self.rows.is_empty() {
            Err(Error::incomplete("the scan saw no keys; check the endpoint"))
        } else {
            Ok(())
        }
    }

    /// The write keys of `config` that no stored value of their resources uses yet, each in words.
    ///
    /// That is what a config looks like that the API servers have not loaded, and a rewrite under such a
    /// config would leave them unable to read. A key that is in use counts too if its rule covers a
    /// resource with no encrypted value, since the servers may have a narrower rule.
    pub fn unused_write_keys(&self, config: &Config) -> Vec<String> {
        let mut rows_by_rule = BTreeMap::<usize, Vec<&CensusRow>>::new();
        for row in self.rows.iter().filter(|row| row.is_of_a_resource()) {
            if let Some(&rule) = config.positions(Resource::parse(&row.resource)).first() {
                rows_by_rule.entry(rule).or_default().push(row);
            }
        }
        let rules = rows_by_rule.into_iter();
        rules
            .filter_map(|(rule, rows)| describe_if_unused(&config.rules()[rule].providers[0], &rows))
            .collect()
    }

    /// The rows, with a [verdict](crate::rotation::error_to_json).
    pub fn to_json(&self) -> String {
        with_verdict(json!({"rows": self.rows_to_json(), "other_roots": self.other_roots}), &self.check())
    }

    pub(crate) fn rows_to_json(&self) -> Value {
        let rows = self.rows.iter().map(|row| {
            json!({
                "resource": row.resource, "provider": row.provider, "version": row.version, "name": row.name,
                "kms_key_id": row.kms_key_id, "values": row.values, "bytes": row.bytes,
            })
        });
        rows.collect()
    }
}

/// `rows` are those of the writer's rule, sorted by resource.
fn describe_if_unused(writer: &ProviderConfig, rows: &[&CensusRow]) -> Option<String> {
    let key = match write_name(writer) {
        Some(name) => format!("{} {}", writer.kind(), quoted(name)),
        None => writer.kind().into(),
    };
    if !rows.iter().any(|row| row.is_written_by(writer)) {
        return Some(key);
    }
    let resources = rows.chunk_by(|a, b| a.resource == b.resource);
    let mut unencrypted = resources
        .filter(|rows| rows.iter().all(|row| row.provider == "identity" && !row.is_written_by(writer)));
    let first = quoted(&unencrypted.next()?[0].resource);
    Some(match unencrypted.count() {
        0 => format!("{key} for {first}"),
        others => format!("{key} for {first} and {others} more resources"),
    })
}

fn write_name(writer: &ProviderConfig) -> Option<&str> {
    match writer {
        ProviderConfig::Kms(kms) => Some(&kms.name),
        _ => Some(writer.local()?.1.first()?.name()),
    }
}

/// The values of one resource under one key, by what their [`Header`]s say.
///
/// Its text is stored text, so escape it before you print it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct CensusRow {
    /// The resource, or `(internal)` or `(unmapped)`.
    pub resource: String,
    /// [`Header::provider`], or `(malformed)`.
    pub provider: String,
    /// [`Header::version`].
    pub version: Option<String>,
    /// [`Header::name`].
    pub name: Option<String>,
    /// [`Header::kms_key_id`].
    pub kms_key_id: Option<String>,
    /// How many values there are.
    pub values: u64,
    /// Their stored bytes.
    pub bytes: u64,
}

/// The values and the bytes of each row so far.
#[derive(Default)]
pub(crate) struct CensusCounter {
    rows: BTreeMap<CensusRow, (u64, u64)>,
    other_roots: BTreeSet<String>,
}

impl CensusCounter {
    pub(crate) fn add(&mut self, key: &[u8], location: Location<'_>, value: &[u8], len: u64) {
        let is_under_a_known_root = || self.other_roots.iter().any(|root| key.starts_with(root.as_bytes()));
        if location == Location::Unmapped
            && self.other_roots.len() < MAX_OTHER_ROOTS
            && !is_under_a_known_root()
        {
            self.other_roots.extend(root_of(key));
        }
        let (values, bytes) = self.rows.entry(CensusRow::empty(location, value)).or_default();
        *values += 1;
        *bytes += len;
    }

    pub(crate) fn finish(self) -> Census {
        let rows = self.rows.into_iter().map(|(row, (values, bytes))| CensusRow { values, bytes, ..row });
        Census { rows: rows.collect(), other_roots: self.other_roots.into_iter().collect() }
    }
}

impl CensusRow {
    fn is_of_a_resource(&self) -> bool {
        !self.resource.starts_with('(')
    }

    fn is_written_by(&self, writer: &ProviderConfig) -> bool {
        let is_named = match (write_name(writer), &self.name) {
            // A header may end a name at any of its colons.
            (Some(name), Some(start)) => {
                name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
            }
            (name, _) => name.is_none(),
        };
        let is_other_api =
            matches!(writer, ProviderConfig::Kms(kms) if self.version != Some(kms.version.to_string()));
        is_named && !is_other_api && self.provider == writer.kind()
    }

    fn empty(location: Location<'_>, value: &[u8]) -> Self {
        let header = Header::parse(value).ok();
        Self {
            resource: match location {
                Location::Object(object) => object.resource.into(),
                Location::Internal => "(internal)".into(),
                Location::Unmapped => "(unmapped)".into(),
            },
            provider: header.map_or("(malformed)", |header| header.provider()).into(),
            version: header.and_then(|header| header.version()).map(Into::into),
            name: header.and_then(|header| header.name()).map(Into::into),
            kms_key_id: header.and_then(|header| header.kms_key_id()).map(Into::into),
            values: 0,
            bytes: 0,
        }
    }
}
