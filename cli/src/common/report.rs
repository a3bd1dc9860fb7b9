//! What a command prints: words and tables, or one JSON object.

use std::process::ExitCode;

use k8s_enc::rotation::{Census, Summary, Verdict, VerifyReport};
use k8s_enc::{Error, ErrorKind};
use serde::Serialize;

use super::Result;
use super::json::Reply;
use super::output::{escape_controls, note, say, shorten_hashes, warn};
use super::progress::clear_bar;
use super::risks::way_on;
use super::table::print_table;

const MAX_UNMAPPED_SHOWN: usize = 10;

pub(crate) struct Output {
    is_json: bool,
    has_printed: bool,
    /// A verdict and its message, for a report that would pass by itself.
    failure: Option<(&'static str, String)>,
}

impl Output {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json, has_printed: false, failure: None }
    }

    pub(crate) fn fail(&mut self, verdict: &'static str, message: String) {
        self.failure.get_or_insert((verdict, message));
    }

    /// Prints a command's result in the form that was asked for. `ending` gives the JSON its verdict.
    pub(crate) fn print(
        &mut self,
        ending: &k8s_enc::Result<()>,
        fields: impl Serialize,
        text: impl FnOnce() -> Result,
    ) -> Result {
        clear_bar();
        self.has_printed = true;
        if !self.is_json {
            return text();
        }
        let mut reply = Reply::new(ending, fields);
        if let (Some((verdict, message)), Verdict::Ok | Verdict::Stale) = (&self.failure, Verdict::of(ending))
        {
            reply.verdict = verdict.to_string();
            reply.message = Some(message.clone());
        }
        say(escape_controls(&serde_json::to_string(&reply)?))
    }

    /// Shows how the command ended, and gives its exit status.
    pub(crate) fn finish(mut self, result: Result) -> ExitCode {
        clear_bar();
        let result = result.and(self.failure.take().map_or(Ok(()), |(_, message)| Err(message.into())));
        let Err(error) = result else { return ExitCode::SUCCESS };
        let error = error
            .downcast::<Error>()
            .map_or_else(|other| Error::new(ErrorKind::InvalidInput, other), |error| *error);
        if !self.has_printed {
            _ = self.print(&Err(error.clone()), (), || Ok(()));
        }
        note(format_args!("{error:#}{}", way_on(&error)));
        ExitCode::FAILURE
    }
}

pub(crate) fn note_warnings(census: &Census) {
    census.warnings.iter().for_each(warn);
    for root in &census.other_roots {
        note(format_args!(
            "there are objects under {root:?}; give that as --etcd-prefix if they are this server's"
        ));
    }
}

pub(crate) fn print_census(census: &Census) -> Result {
    let text = |text: Option<&str>| text.unwrap_or("-").escape_debug().to_string();
    let rows = census.rows.iter().map(|row| {
        let provider = match &row.version {
            Some(version) => format!("{} {version}", row.provider),
            None => row.provider.clone(),
        };
        [
            text(Some(&row.resource)),
            text(Some(&provider)),
            text(row.name.as_deref()),
            text(row.kms_key_id.as_deref()),
            row.values.to_string(),
            row.bytes.to_string(),
        ]
    });
    print_table(["RESOURCE", "PROVIDER", "KEY NAME", "KMS KEY ID", "VALUES", "BYTES"], 4, rows)?;
    match census.rows.iter().map(|row| row.compressed).sum::<u64>() {
        0 => Ok(()),
        values => say(format_args!(
            "Compressed among the unencrypted values: {values}. Encrypted values may be compressed too."
        )),
    }
}

pub(crate) fn print_verification(report: &VerifyReport) -> Result {
    print_summary(report.summary())?;
    let Ok(proof) = report.proof() else { return Ok(()) };
    say(format_args!("\n{}", shorten_hashes(&proof)))?;
    if report.summary().unmapped > 0 {
        say(
            "That leaves out the unencrypted values among the unmapped ones, which may be another server's.",
        )?;
    }
    if proof.stale() > 0 {
        say(format_args!(
            "{} are stale: rewrite them before you retire any key, in the file or in a KMS.",
            proof.stale()
        ))?;
    }
    Ok(())
}

/// Prints the warnings, the keys that were left alone, and the problems, on standard error.
pub(crate) fn note_findings(summary: &Summary) {
    summary.warnings.iter().for_each(warn);
    for key in summary.unmapped_keys.iter().take(MAX_UNMAPPED_SHOWN) {
        note(format_args!(
            "\"{}\" belongs to no known resource of this server, and was left alone",
            key.escape_ascii()
        ));
    }
    if summary.unmapped > MAX_UNMAPPED_SHOWN as u64 {
        note(format_args!(
            "so do {} more keys; --json lists up to 1,000",
            summary.unmapped - MAX_UNMAPPED_SHOWN as u64
        ));
    }
    summary.causes.iter().for_each(note);
}

pub(crate) fn print_summary(summary: &Summary) -> Result {
    note_findings(summary);
    let rows = [
        ("current", summary.current),
        ("stale", summary.stale),
        ("rewritten", summary.rewritten + summary.caught_up),
        ("deleted meanwhile", summary.deleted),
        ("never encrypted", summary.internal),
        ("unmapped", summary.unmapped),
        ("failed", summary.failed),
    ];
    print_table(["OUTCOME", "VALUES"], 1, rows.map(|(outcome, count)| [outcome.into(), count.to_string()]))?;
    if summary.unauthenticated > 0 {
        say(format_args!(
            "\nValues that have no authentication, so that a changed byte may not show: {}.",
            summary.unauthenticated
        ))?;
    }
    if summary.malformed > 0 {
        say(format_args!(
            "Values that are damaged, since they open and do not parse to their end: {}.",
            summary.malformed
        ))?;
    }
    summary.malformed_keys.iter().try_for_each(|key| say(format_args!("  \"{}\"", key.escape_ascii())))
}
