//! The JSON that several commands print. Scripts read these fields, so none may change its meaning.

use std::borrow::Cow;

use k8s_enc::bytes::Bytes;
use k8s_enc::rotation::{self, Verdict};
use serde::Serialize;

/// What every command prints: its own fields, a verdict, and a message unless all is well.
#[derive(Serialize)]
pub(crate) struct Reply<T> {
    pub(super) verdict: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<String>,
    #[serde(flatten)]
    pub(super) fields: T,
}

impl<T> Reply<T> {
    pub(crate) fn new(ending: &k8s_enc::Result<()>, fields: T) -> Self {
        let message = ending.as_ref().err().map(ToString::to_string);
        Self { verdict: Verdict::of(ending).to_string(), message, fields }
    }
}

#[derive(Serialize)]
pub(crate) struct Row<'a> {
    resource: &'a str,
    provider: &'a str,
    version: Option<&'a str>,
    name: Option<&'a str>,
    kms_key_id: Option<&'a str>,
    values: u64,
    bytes: u64,
    compressed: u64,
}

impl<'a> Row<'a> {
    pub(crate) fn new(row: &'a rotation::CensusRow) -> Self {
        Self {
            resource: &row.resource,
            provider: &row.provider,
            version: row.version.as_deref(),
            name: row.name.as_deref(),
            kms_key_id: row.kms_key_id.as_deref(),
            values: row.values,
            bytes: row.bytes,
            compressed: row.compressed,
        }
    }

    pub(crate) fn all(census: &'a rotation::Census) -> Vec<Self> {
        census.rows.iter().map(Self::new).collect()
    }
}

#[derive(Serialize)]
pub(crate) struct Summary<'a> {
    current: u64,
    stale: u64,
    rewritten: u64,
    caught_up: u64,
    deleted: u64,
    internal: u64,
    unmapped: u64,
    unmapped_keys: Vec<Cow<'a, str>>,
    failed: u64,
    unauthenticated: u64,
    malformed: u64,
    malformed_keys: Vec<Cow<'a, str>>,
    causes: Vec<Cause<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Cause<'a> {
    kind: String,
    provider: Option<&'a str>,
    key_name: Option<&'a str>,
    message: &'a str,
    values: u64,
    keys: Vec<Cow<'a, str>>,
}

impl<'a> Summary<'a> {
    pub(crate) fn new(summary: &'a rotation::Summary) -> Self {
        let cause = |cause: &'a rotation::Cause| Cause {
            kind: format!("{:?}", cause.kind),
            provider: cause.provider.as_deref(),
            key_name: cause.key_name.as_deref(),
            message: &cause.message,
            values: cause.values,
            keys: as_text(&cause.keys),
        };
        Self {
            current: summary.current,
            stale: summary.stale,
            rewritten: summary.rewritten,
            caught_up: summary.caught_up,
            deleted: summary.deleted,
            internal: summary.internal,
            unmapped: summary.unmapped,
            unmapped_keys: as_text(&summary.unmapped_keys),
            failed: summary.failed,
            unauthenticated: summary.unauthenticated,
            malformed: summary.malformed,
            malformed_keys: as_text(&summary.malformed_keys),
            causes: summary.causes.iter().map(cause).collect(),
            warnings: &summary.warnings,
        }
    }
}

fn as_text(keys: &[Bytes]) -> Vec<Cow<'_, str>> {
    keys.iter().map(|key| String::from_utf8_lossy(key)).collect()
}

#[derive(Serialize)]
pub(crate) struct Census<'a> {
    rows: Vec<Row<'a>>,
    other_roots: &'a [String],
    warnings: &'a [String],
}

impl<'a> Census<'a> {
    pub(crate) fn new(census: &'a rotation::Census) -> Self {
        Self { rows: Row::all(census), other_roots: &census.other_roots, warnings: &census.warnings }
    }
}

#[derive(Serialize)]
pub(crate) struct Verification<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proof: Option<Proof>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<Vec<Failure<'a>>>,
}

#[derive(Serialize)]
struct Proof {
    config_hash: String,
    revision: i64,
    prefixes: Vec<String>,
}

#[derive(Serialize)]
struct Failure<'a> {
    key: Cow<'a, str>,
    kind: String,
    message: String,
}

impl<'a> Verification<'a> {
    pub(crate) fn new(
        report: &'a rotation::VerifyReport,
        all_failures: Option<&'a [rotation::Problem]>,
    ) -> Self {
        let proof = report.proof().ok().map(|proof| Proof {
            config_hash: proof.config_hash().into(),
            revision: proof.revision(),
            prefixes: proof.prefixes().into(),
        });
        let failure = |problem: &'a rotation::Problem| Failure {
            key: String::from_utf8_lossy(&problem.key),
            kind: format!("{:?}", problem.error.kind()),
            message: problem.error.to_string(),
        };
        let failures = all_failures.map(|problems| problems.iter().map(failure).collect());
        Self { summary: Summary::new(report.summary()), proof, failures }
    }
}

/// The fields of two structs in one object. One that is `None` adds no field.
#[derive(Serialize)]
pub(crate) struct Joined<A, B> {
    #[serde(flatten)]
    first: A,
    #[serde(flatten)]
    second: B,
}

pub(crate) fn join<A, B>(first: A, second: B) -> Joined<A, B> {
    Joined { first, second }
}
