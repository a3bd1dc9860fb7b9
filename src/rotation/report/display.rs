//! The reports in words, for a host's log. Stored names are escaped, and the wording may change.

use std::fmt::{self, Display, Formatter};

use super::census::{Census, CensusRow};
use super::results::{Proof, RewriteReport, VerifyReport};
use super::summary::Summary;
use crate::error::Result;
use crate::support::escape::{Escaped, quoted};

/// The counts that are not 0 on one line, and then each warning and each cause of failure.
impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} current", self.current)?;
        let others = [
            (self.stale, "stale"),
            (self.rewritten + self.caught_up, "rewritten"),
            (self.deleted, "deleted meanwhile"),
            (self.internal, "bookkeeping"),
            (self.unmapped, "unmapped"),
            (self.failed, "failed"),
            (self.unauthenticated, "without authentication"),
            (self.malformed, "malformed"),
        ];
        for (count, outcome) in others.into_iter().filter(|&(count, _)| count > 0) {
            write!(f, ", {count} {outcome}")?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))?;
        self.causes.iter().try_for_each(|cause| write!(f, "\n{cause}"))
    }
}

/// Whether the job is complete, and its summary.
impl Display for RewriteReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", verdict("rewrite", self.check()), self.summary)
    }
}

/// Whether every value opens and none is stale, its summary, and what the proof covers.
impl Display for VerifyReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\n{}",
            verdict("verification", self.proof_with_nothing_stale().map(drop)),
            self.summary
        )?;
        self.proof.iter().try_for_each(|proof| write!(f, "\n{proof}"))
    }
}

fn verdict(job: &str, result: Result<()>) -> String {
    match result {
        Ok(()) => format!("The {job} has succeeded."),
        Err(error) => format!("The {job} has not succeeded: {error}"),
    }
}

/// What it covers.
impl Display for Proof {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (prefixes, revision, hash) = (self.prefixes.join(" and "), self.revision, &self.config_hash);
        let which = if self.scope.is_whole() { "" } else { " in scope" };
        write!(
            f,
            "Every value{which} under {} that has not changed since revision {revision} opens under {hash}.",
            Escaped(prefixes.as_bytes())
        )
    }
}

/// A line for each row.
impl Display for Census {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = Vec::from_iter(self.rows.iter().map(CensusRow::to_string));
        f.write_str(&if rows.is_empty() { "no values".into() } else { rows.join("\n") })?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))?;
        self.other_roots
            .iter()
            .try_for_each(|root| write!(f, "\nwarning: there are objects under {}", quoted(root)))
    }
}

impl Display for CensusRow {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} under {}",
            Escaped(self.resource.as_bytes()),
            self.values,
            Escaped(self.provider.as_bytes())
        )?;
        self.version.iter().try_for_each(|version| write!(f, " {}", Escaped(version.as_bytes())))?;
        self.name.iter().try_for_each(|name| write!(f, " {}", quoted(name)))?;
        self.kms_key_id.iter().try_for_each(|id| write!(f, " with the key ID {}", quoted(id)))
    }
}
