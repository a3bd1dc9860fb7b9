//! What the store holds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use k8s_enc::config::Config;
use k8s_enc::rotation::{Census, CensusRow, Risk, Summary, Verdict, VerifyReport};

use super::Problem;
use crate::cluster::Cluster;
use crate::common::output::{counted, say, warn};
use crate::common::table::print_table;
use crate::common::{Result, loader};

/// So that it fits on one screen.
const MAX_NAMED: usize = 3;

pub(super) struct Values<'a> {
    pub(super) census: Census,
    verified: Option<(&'a Config, k8s_enc::Result<VerifyReport>)>,
    allows_plaintext: bool,
    reads_every_secret: bool,
}

impl<'a> Values<'a> {
    pub(super) async fn read(
        cluster: &Cluster,
        config: Option<&'a Config>,
        allowed: Vec<Risk>,
    ) -> Result<Self> {
        let (allows_plaintext, scan) =
            (allowed.contains(&Risk::Plaintext), cluster.scan(|_| {}).allow(allowed));
        let census = scan.census().await?;
        census.check()?;
        let verified = match config {
            Some(config) => Some((config, scan.verify(&loader().build(config.clone())?).await)),
            None => None,
        };
        let home = cluster.layout.home_of("secrets").unwrap_or_default();
        let reads_every_secret = cluster.layout.prefixes().iter().any(|prefix| home.starts_with(prefix));
        Ok(Self { census, verified, allows_plaintext, reads_every_secret })
    }

    pub(super) fn summary(&self) -> Option<&Summary> {
        Some(self.verified.as_ref()?.1.as_ref().ok()?.summary())
    }

    pub(super) fn check_nothing_stale(&self) -> k8s_enc::Result<()> {
        let Some((_, Ok(report))) = &self.verified else { return Ok(()) };
        report.proof().map_or(Ok(()), |_| report.proof_with_nothing_stale().map(drop))
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        match (&self.verified, self.summary().map_or(&[][..], |summary| &summary.causes)) {
            (Some((_, Ok(report))), []) => {
                problems.extend(report.check_opens().err().as_ref().map(Problem::of))
            }
            (Some((_, Ok(report))), causes) => problems.extend(causes.iter().take(MAX_NAMED).map(|cause| {
                let (verdict, values) = (Verdict::of(&report.check_opens()), counted(cause.values, "value"));
                Problem::new(
                    verdict,
                    format!("{values} cannot be read, {}: {}", such_as(&cause.keys), cause.message),
                )
            })),
            (Some((_, Err(error))), _) => problems.push(Problem::of(error)),
            (None, _) if self.objects().next().is_none() => {
                problems.push(Problem::new(
                    Verdict::Incomplete,
                    "the store has no object under this etcd prefix".into(),
                ));
            }
            (None, _) => {
                let malformed = self.objects().filter(|row| row.provider == "(malformed)");
                problems.extend(malformed.take(MAX_NAMED).map(|row| {
                    Problem::new(
                        Verdict::Unreadable,
                        format!("{} damaged, {}", values_are(row.values), such_as(&row.keys)),
                    )
                }));
            }
        }
        if !self.reads_every_secret && problems.is_empty() {
            problems.push(Problem::new(Verdict::Incomplete, "--within leaves Secrets out".into()));
        }
        let must_be_encrypted = |resource| match &self.verified {
            Some((config, _)) => config.writes_encrypted(resource),
            None => resource == "secrets",
        };
        let plain = self
            .objects()
            .filter(|row| is_plain(row) && must_be_encrypted(&row.resource) && !self.allows_plaintext);
        let (mut count, mut keys) = (0, Vec::new());
        for row in plain {
            count += row.values;
            keys.extend(row.keys.iter().cloned());
        }
        if count > 0 {
            let why = format!("{} not encrypted, {}", values_are(count), such_as(&keys));
            problems.push(Problem::new(Verdict::Plaintext, why));
        }
        let leftovers = self.check_nothing_stale().err().filter(|error| error.verdict() != Verdict::Stale);
        problems.extend(leftovers.as_ref().map(Problem::of));
        problems
    }

    /// For when there is no problem.
    pub(super) fn verdict(&self) -> String {
        let secrets = Vec::from_iter(self.objects().filter(|row| row.resource == "secrets"));
        let state = match &self.verified {
            Some((config, _)) if !config.writes_encrypted("secrets") => {
                "The config does NOT encrypt Secrets."
            }
            _ if secrets.is_empty() => "The store has no Secret.",
            _ if secrets.iter().any(|row| is_plain(row)) => "Some Secrets are NOT encrypted.",
            _ => "Secrets are encrypted.",
        };
        match self.summary().map(|summary| summary.stale) {
            None => format!("{state} No value was opened, for lack of --config."),
            Some(0) => format!("{state} Every value opens."),
            Some(stale) => {
                format!("{state} Every value opens, but {} not under the write key.", values_are(stale))
            }
        }
    }

    /// A row for each key.
    pub(super) fn print(&self) -> Result {
        self.summary().iter().flat_map(|summary| &summary.warnings).for_each(warn);
        let mut by_key = BTreeMap::<_, Vec<&CensusRow>>::new();
        for row in self.census.rows.iter().filter(|row| row.resource != "(internal)") {
            by_key.entry((is_plain(row), key_of(row))).or_default().push(row);
        }
        let rows = by_key.into_iter().map(|((_, key), mut rows)| {
            // The core group's names are the short ones.
            rows.sort_by_key(|row| {
                (row.resource != "secrets", row.resource.contains('.'), Reverse(row.values))
            });
            let named = rows.iter().take(MAX_NAMED).map(|row| row.resource.escape_debug().to_string());
            let more = rows.len().checked_sub(MAX_NAMED + 1).map(|more| format!("and {} more", more + 1));
            let values = rows.iter().map(|row| row.values).sum::<u64>();
            [key, Vec::from_iter(named.chain(more)).join(", "), values.to_string()]
        });
        say("")?;
        print_table(["KEY", "RESOURCES", "VALUES"], 2, rows)
    }

    fn objects(&self) -> impl Iterator<Item = &CensusRow> {
        self.census.rows.iter().filter(|row| !row.resource.starts_with('('))
    }
}

fn is_plain(row: &CensusRow) -> bool {
    row.provider == "identity"
}

fn key_of(row: &CensusRow) -> String {
    let provider = row.provider.escape_debug();
    match (&row.name, &row.kms_key_id) {
        _ if is_plain(row) => "not encrypted".into(),
        (Some(name), Some(id)) => format!("{provider} {name:?}, key ID {id:?}"),
        (Some(name), None) => format!("{provider} {name:?}"),
        (None, _) => provider.to_string(),
    }
}

fn values_are(count: u64) -> String {
    format!("{} {}", counted(count, "value"), if count == 1 { "is" } else { "are" })
}

fn such_as(keys: &[bytes::Bytes]) -> String {
    let named = keys.iter().take(MAX_NAMED).map(|key| format!("\"{}\"", key.escape_ascii()));
    format!("{} {}", if keys.len() == 1 { "namely" } else { "such as" }, Vec::from_iter(named).join(", "))
}
