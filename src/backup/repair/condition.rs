//! Whether a value that does not open is lost for good.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use crate::config::Registry;
use crate::error::{Error, ErrorKind, GrpcCode, Result};
use crate::format::header::{Header, is_encrypted};
use crate::format::object::looks_like_object;
use crate::resource::Location;
use crate::rotation::scan::finding::{Failure, Finding, OpenedObject};
use crate::rotation::scan::walk::Walk;
use crate::rotation::{Record, Scan, Store};

/// Each rewrite through a shim adds a layer.
const MAX_LAYERS: usize = 8;

pub(super) enum Condition {
    /// Bookkeeping, a key of no known resource that stands in nobody's way, or one out of scope.
    NoObject,
    /// If it opens only after layers of encryption have been taken off, `wrapped` says so.
    Opens {
        object: OpenedObject,
        wrapped: Option<Error>,
    },
    Lost {
        resource: String,
        cause: Error,
    },
    /// It does not open now, or not here.
    InDoubt(Error),
}

pub(super) async fn conditions(
    walk: &mut Walk<'_, impl Store>,
    records: &[Record],
) -> Result<Vec<Condition>> {
    let mut conditions = Vec::new();
    for (record, finding) in records.iter().zip(walk.find(records).await?) {
        conditions.push(condition(walk, record.clone(), finding).await?);
    }
    Ok(conditions)
}

async fn condition(
    walk: &mut Walk<'_, impl Store>,
    mut layer: Record,
    mut finding: Finding,
) -> Result<Condition> {
    let mut wrapped = None;
    for _ in 0..MAX_LAYERS {
        let Failure { error: cause, inner } = match finding {
            Finding::Opens(object) => return Ok(Condition::Opens { object, wrapped }),
            Finding::Unreadable(failure) => failure,
            _ => return Ok(Condition::NoObject),
        };
        let object = match walk.scan.layout.locate(&layer.key) {
            Location::Object(object) if is_loss(&cause, &layer.value) => object,
            _ => return Ok(Condition::InDoubt(cause)),
        };
        if walk.may_be_anothers(&layer, &object).await? {
            let doubt = "it may be another server's, so name its resource in the config";
            return Ok(Condition::InDoubt(cause.followed_by(doubt)));
        }
        let Some(inner) = inner else {
            return Ok(Condition::Lost { resource: object.resource.into(), cause });
        };
        layer.value = inner;
        wrapped.get_or_insert(cause);
        finding = walk.find(slice::from_ref(&layer)).await?.remove(0);
    }
    Ok(wrapped.map_or(Condition::NoObject, Condition::InDoubt))
}

fn is_loss(error: &Error, value: &[u8]) -> bool {
    match error.kind() {
        ErrorKind::UnknownKey => match Header::parse(value) {
            // An unencrypted object only needs `identity`.
            Ok(header) if !header.is_encrypted() => !looks_like_object(value),
            // A newer release may have more providers.
            Ok(header) => matches!(
                (header.provider(), header.version()),
                ("aescbc" | "aesgcm" | "secretbox" | "kms", Some("v1")) | ("kms", Some("v2"))
            ),
            Err(_) => true,
        },
        ErrorKind::Undecryptable | ErrorKind::DamagedFrame => error.risk().is_none(),
        // A healthy KMS says this of the value. Its other refusals speak of the caller, or of a key that is only disabled.
        ErrorKind::Rejected => matches!(
            error.grpc_code(),
            Some(GrpcCode::InvalidArgument | GrpcCode::NotFound | GrpcCode::DataLoss)
        ),
        _ => false,
    }
}

/// The resources of whose encrypted values none opens, with how many are lost. For them the config is probably wrong.
pub(super) async fn unopened(
    scan: &Scan<'_, impl Store>,
    registry: &Registry,
) -> Result<BTreeMap<String, u64>> {
    let (mut walk, mut opened, mut lost) =
        (Walk::start_despite_outages(scan, registry).await?, BTreeSet::new(), BTreeMap::new());
    while let Some(mut records) = walk.pager.next_page().await? {
        records.retain(|record| is_encrypted(&record.value));
        for condition in conditions(&mut walk, &records).await? {
            match condition {
                Condition::Opens { object, .. } => _ = opened.insert(object.resource),
                Condition::Lost { resource, .. } => *lost.entry(resource).or_default() += 1,
                Condition::NoObject | Condition::InDoubt(_) => {}
            }
        }
        walk.pager.report_progress(None);
    }
    lost.retain(|resource, _| !opened.contains(resource.as_str()));
    Ok(lost)
}
