//! Counting what a store holds, without keys.

use std::collections::BTreeMap;

use super::settings::Settings;
use crate::error::Result;
use crate::format::header::Header;
use crate::resource::layout::Location;
use crate::rotation::store::Store;

/// The result of [`Scan::census`](super::Scan::census).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Census {
    /// Sorted by group.
    pub rows: Vec<CensusRow>,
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

pub(super) async fn run<S: Store>(settings: &Settings<'_, S>) -> Result<Census> {
    let mut counts = BTreeMap::<CensusRow, (u64, u64)>::new();
    let mut pager = settings.pager(settings.prefixes()?);
    while let Some(records) = pager.next_page().await? {
        for record in records {
            let location = settings.layout.locate(&record.key);
            if settings.scope.contains(&location) {
                let (values, bytes) = counts.entry(CensusRow::empty(location, &record.value)).or_default();
                *values += 1;
                *bytes += record.value.len() as u64;
            }
        }
        settings.report_progress(&pager, None);
    }
    let rows = counts.into_iter().map(|(row, (values, bytes))| CensusRow { values, bytes, ..row });
    Ok(Census { rows: rows.collect() })
}

impl CensusRow {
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
