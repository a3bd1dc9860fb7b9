//! The JSON that several commands print. Scripts read these fields, so none may change its meaning.

use std::borrow::Cow;

use k8s_enc::bytes::Bytes;
use k8s_enc::rotation::{self, Verdict};
use serde::{Serialize, Serializer};

use super::risks::way_on;

/// What every command prints: its own fields, a verdict, and a message unless all is well.
#[derive(Serialize)]
pub(crate) struct Reply<T> {
    pub(super) verdict: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) config_warnings: Vec<String>,
    #[serde(flatten)]
    pub(super) fields: T,
}

impl<T> Reply<T> {
    pub(crate) fn new(ending: &k8s_enc::Result<()>, fields: T) -> Self {
        let message = ending.as_ref().err().map(|error| format!("{error}{}", way_on(error)));
        Self { verdict: Verdict::of(ending).to_string(), message, config_warnings: Vec::new(), fields }
    }
}

#[derive(Serialize)]
pub(crate) struct Row<'a>(#[serde(with = "RowFields")] pub(crate) &'a rotation::CensusRow);

#[derive(Serialize)]
#[serde(remote = "rotation::CensusRow")]
struct RowFields {
    resource: String,
    provider: String,
    version: Option<String>,
    name: Option<String>,
    kms_key_id: Option<String>,
    values: u64,
    bytes: u64,
    compressed: u64,
}

pub(crate) fn rows(census: &rotation::Census) -> Vec<Row<'_>> {
    census.rows.iter().map(Row).collect()
}

#[derive(Serialize)]
pub(crate) struct Summary<'a>(#[serde(with = "SummaryFields")] pub(crate) &'a rotation::Summary);

#[derive(Serialize)]
#[serde(remote = "rotation::Summary")]
struct SummaryFields {
    current: u64,
    stale: u64,
    rewritten: u64,
    caught_up: u64,
    deleted: u64,
    internal: u64,
    unmapped: u64,
    #[serde(serialize_with = "as_text")]
    unmapped_keys: Vec<Bytes>,
    failed: u64,
    unauthenticated: u64,
    malformed: u64,
    #[serde(serialize_with = "as_text")]
    malformed_keys: Vec<Bytes>,
    #[serde(serialize_with = "causes")]
    causes: Vec<rotation::Cause>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Cause<'a> {
    kind: String,
    provider: Option<&'a str>,
    key_name: Option<&'a str>,
    message: &'a str,
    values: u64,
    #[serde(serialize_with = "as_text")]
    keys: &'a [Bytes],
}

fn causes<S: Serializer>(causes: &[rotation::Cause], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(causes.iter().map(|cause| Cause {
        kind: format!("{:?}", cause.kind),
        provider: cause.provider.as_deref(),
        key_name: cause.key_name.as_deref(),
        message: &cause.message,
        values: cause.values,
        keys: &cause.keys,
    }))
}

fn as_text<S: Serializer>(keys: &[Bytes], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(keys.iter().map(|key| String::from_utf8_lossy(key)))
}

#[derive(Serialize)]
pub(crate) struct Census<'a> {
    rows: Vec<Row<'a>>,
    other_roots: &'a [String],
    warnings: &'a [String],
}

impl<'a> Census<'a> {
    pub(crate) fn new(census: &'a rotation::Census) -> Self {
        Self { rows: rows(census), other_roots: &census.other_roots, warnings: &census.warnings }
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
        Self { summary: Summary(report.summary()), proof, failures }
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
