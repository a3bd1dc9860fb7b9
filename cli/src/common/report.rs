//! What a command prints: words and tables, or one JSON object.

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use k8s_enc::config::Config;
use k8s_enc::rotation::{Census, Summary, Verdict};
use k8s_enc::{Error, ErrorKind};
use serde::Serialize;

use super::Result;
use super::json::Reply;
use super::output::{counted, escape_controls, note, say, shorten_hashes, warn};
use super::progress::clear_bar;
use super::risks::way_on;
use super::table::print_table;

const MAX_UNMAPPED_SHOWN: usize = 10;

pub(crate) struct Output {
    is_json: bool,
    has_printed: bool,
    /// The text has said why the command fails, so its end need not.
    has_explained: bool,
    /// A verdict and its message, for a report that would pass by itself.
    failure: Option<(String, String)>,
    config_warnings: Vec<String>,
}

impl Output {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json, has_printed: false, has_explained: false, failure: None, config_warnings: Vec::new() }
    }

    /// Loads a config, and shows its warnings.
    pub(crate) fn load_config(&mut self, path: &Path) -> Result<Config> {
        let config = Config::load(path)?;
        self.warn_of(path, &config);
        Ok(config)
    }

    pub(crate) fn warn_of(&mut self, path: &Path, config: &Config) {
        for warning in config.warnings().iter().map(|warning| format!("config {path:?}: {warning}")) {
            if !self.config_warnings.contains(&warning) {
                warn(&warning);
                self.config_warnings.push(warning);
            }
        }
    }

    pub(crate) fn fail(&mut self, verdict: impl ToString, message: String) {
        self.failure.get_or_insert((verdict.to_string(), message));
    }

    /// Call it if the text is to say by itself why the command fails.
    pub(crate) fn explains_itself(&mut self) {
        self.has_explained = !self.is_json;
    }

    /// Begins the text with how the command ends. A failure goes to standard error, as it would at the end.
    pub(crate) fn lead(&mut self, ending: &k8s_enc::Result<()>, success: impl Display) -> Result {
        if self.is_json {
            return Ok(());
        }
        match (ending, &self.failure) {
            (Ok(()), None) => return say(shorten_hashes(success)),
            (Ok(()), Some((_, message))) => note(message),
            (Err(error), _) => note(format_args!("{error:#}{}", way_on(error))),
        }
        self.has_explained = true;
        Ok(())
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
            return text().inspect_err(|_| self.has_explained = false);
        }
        let mut reply = Reply { config_warnings: self.config_warnings.clone(), ..Reply::new(ending, fields) };
        if let (Some((verdict, message)), Verdict::Ok | Verdict::Stale) = (&self.failure, Verdict::of(ending))
        {
            reply.verdict = verdict.clone();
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
        if !self.has_explained {
            note(format_args!("{error:#}{}", way_on(&error)));
        }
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

/// Prints the problems, the warnings, and the keys that were left alone, on standard error.
pub(crate) fn note_findings(summary: &Summary) {
    match &summary.causes[..] {
        // The verdict has given the cause, and the first key.
        [only] => only
            .keys
            .iter()
            .skip(1)
            .for_each(|key| note(format_args!("it is the same for \"{}\"", key.escape_ascii()))),
        causes => causes.iter().for_each(note),
    }
    summary.warnings.iter().for_each(warn);
    for key in summary.unmapped_keys.iter().take(MAX_UNMAPPED_SHOWN) {
        note(format_args!(
            "\"{}\" belongs to no known resource of this server, and was left alone",
            key.escape_ascii()
        ));
    }
    if summary.unmapped > MAX_UNMAPPED_SHOWN as u64 {
        let more = counted(summary.unmapped - MAX_UNMAPPED_SHOWN as u64, "more key");
        note(format_args!("it is the same for {more}; --json lists up to 1,000"));
    }
}

pub(crate) fn print_summary(summary: &Summary) -> Result {
    note_findings(summary);
    let rows = [
        ("current", summary.current),
        ("stale", summary.stale),
        ("rewritten", summary.rewritten + summary.caught_up),
        ("deleted meanwhile", summary.deleted),
        ("bookkeeping", summary.internal),
        ("unmapped", summary.unmapped),
        ("failed", summary.failed),
    ];
    let rows = rows.into_iter().filter(|&(outcome, count)| count > 0 || outcome == "current");
    say("")?;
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
