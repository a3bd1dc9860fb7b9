//! What a store holds, as its values' headers tell.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::problem::MAX_KEYS_SHOWN;
use super::resources::root_of;
use crate::config::{Config, ProviderConfig};
use crate::error::{Error, Result};
use crate::format::header::Header;
use crate::format::object::FRAME_MAGIC;
use crate::resource::Resource;
use crate::resource::layout::Location;
use crate::support::escape::{counted, quoted};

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
    /// What the census could not see or vouch for. Show these to the user.
    pub warnings: Vec<String>,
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
        others => format!("{key} for {first} and {}", counted(others as u64, "other resource")),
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
    /// How many of them are seen to be in a compression frame. A census has no keys, so this is 0 for values that
    /// are encrypted, whatever they hold.
    pub compressed: u64,
    /// The first three etcd keys that were met, as far as they are known.
    pub keys: Vec<Bytes>,
}

#[derive(Default)]
pub(crate) struct CensusCounter {
    rows: Vec<CensusRow>,
    /// The position of each row, by a copy of it that has counted nothing.
    positions: BTreeMap<CensusRow, usize>,
    /// The position of the last value's row. Most values share it, and finding it again would allocate.
    last: usize,
    other_roots: BTreeSet<String>,
}

impl CensusCounter {
    pub(crate) fn add(&mut self, key: &[u8], location: Location<'_>, value: &[u8], len: u64) {
        let is_under_a_known_root = || {
            let mut rests = self.other_roots.iter().filter_map(|root| key.strip_prefix(root.as_bytes()));
            rests.any(|rest| rest.starts_with(b"/"))
        };
        if location == Location::Unmapped
            && self.other_roots.len() < MAX_OTHER_ROOTS
            && !is_under_a_known_root()
        {
            self.other_roots.extend(root_of(key));
        }
        let group = Group::of(&location, value);
        if self.rows.get(self.last).map(CensusRow::group) != Some(group) {
            self.last = *self.positions.entry(group.empty_row()).or_insert_with_key(|row| {
                self.rows.push(row.clone());
                self.rows.len() - 1
            });
        }
        let row = &mut self.rows[self.last];
        if row.keys.len() < MAX_KEYS_SHOWN && !key.is_empty() {
            row.keys.push(Bytes::copy_from_slice(key));
        }
        row.values += 1;
        row.bytes += len;
        row.compressed += u64::from(value.starts_with(FRAME_MAGIC));
    }

    pub(crate) fn finish(mut self) -> Census {
        self.rows.sort();
        Census { rows: self.rows, other_roots: self.other_roots.into_iter().collect(), warnings: Vec::new() }
    }
}

/// What the values of a row have in common.
#[derive(Clone, Copy, PartialEq)]
struct Group<'a> {
    resource: &'a str,
    provider: &'a str,
    version: Option<&'a str>,
    name: Option<&'a str>,
    kms_key_id: Option<&'a str>,
}

impl<'a> Group<'a> {
    fn of(location: &'a Location<'_>, value: &'a [u8]) -> Self {
        let header = Header::parse(value).ok();
        Self {
            resource: match location {
                Location::Object(object) => &object.resource,
                Location::Internal => "(internal)",
                Location::Unmapped => "(unmapped)",
            },
            provider: header.map_or("(malformed)", |header| header.provider()),
            version: header.and_then(|header| header.version()),
            name: header.and_then(|header| header.name()),
            kms_key_id: header.and_then(|header| header.kms_key_id()),
        }
    }

    fn empty_row(self) -> CensusRow {
        CensusRow {
            resource: self.resource.into(),
            provider: self.provider.into(),
            version: self.version.map(Into::into),
            name: self.name.map(Into::into),
            kms_key_id: self.kms_key_id.map(Into::into),
            values: 0,
            bytes: 0,
            compressed: 0,
            keys: Vec::new(),
        }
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

    fn group(&self) -> Group<'_> {
        Group {
            resource: &self.resource,
            provider: &self.provider,
            version: self.version.as_deref(),
            name: self.name.as_deref(),
            kms_key_id: self.kms_key_id.as_deref(),
        }
    }
}
