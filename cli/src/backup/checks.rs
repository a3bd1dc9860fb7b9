//! The commands that give a verdict on a backup: census and verify.

use clap::{ArgGroup, Args};
use k8s_enc::backup::{Audit, Backup};
use k8s_enc::config::Config;
use serde::Serialize;

use super::audit::{self, AuditJson};
use super::source::{Keys, Source, registry};
use crate::common::Result;
use crate::common::gates::{Failures, Findings, Gates, print_failures};
use crate::common::json::{self, Reply, join};
use crate::common::output::{note, say};
use crate::common::report::{Output, note_warnings, print_census, print_summary};
use crate::common::risks::ValueRisks;

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    keys: Keys,
    /// Also look at what stays behind in history, in kine's old_value, in free space and in other files
    #[arg(long)]
    history: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    risks: ValueRisks,
}

#[derive(Args)]
#[command(group(ArgGroup::new("with").required(true).args(["config", "k3s_token_file"])))]
pub(crate) struct Verify {
    #[command(flatten)]
    pub(crate) check: Check,
    /// Fail too if a value is not under the config's write key
    #[arg(long, help_heading = "For scripts")]
    deny_stale: bool,
    #[command(flatten)]
    failures: Failures,
}

/// What both commands add to their JSON.
#[derive(Serialize)]
struct CheckJson<'a> {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_narrowed: bool,
    #[serde(flatten)]
    findings: Option<Findings<'a>>,
    /// Only of a verification.
    #[serde(skip_serializing_if = "Option::is_none")]
    audit: Option<Reply<AuditJson<'a>>>,
}

impl Check {
    pub(crate) async fn census(&self, output: &mut Output) -> Result {
        let (backup, config) = self.keys.open(&self.source, output).await?;
        let audit = self.audit(&backup).await?;
        let fields = self.judge(&backup, audit.as_ref(), config.as_ref(), output)?;
        if let Some(audit) = audit.as_ref().filter(|_| self.history) {
            output.print(&audit.check(), join(AuditJson::new(audit), fields), || {
                audit::print(&backup, audit)
            })?;
            note_warnings(&audit.live);
            return Ok(audit.check()?);
        }
        let census = self.source.scan(&backup)?.census().await?;
        if census.rows.is_empty() {
            return Err("the backup has no live keys under the prefixes that were read".into());
        }
        note_warnings(&census);
        output.print(&Ok(()), join(json::Census::new(&census), fields), || print_census(&census))
    }

    /// The gates go by an audit even without `--history`, since that sees every live key, and knows a Secret by its content.
    async fn audit(&self, backup: &Backup) -> Result<Option<Audit>> {
        let is_needed = self.history || self.gates.are_set();
        Ok(if is_needed {
            Some(self.source.scan(backup)?.allow(self.risks.allowed()).audit().await?)
        } else {
            None
        })
    }

    fn judge<'a>(
        &self,
        backup: &Backup,
        audit: Option<&'a Audit>,
        config: Option<&Config>,
        output: &mut Output,
    ) -> Result<CheckJson<'a>> {
        let is_narrowed = self.source.is_narrowed()?;
        if is_narrowed {
            note("keys outside the prefixes that were given are left out");
        }
        let findings = match audit.map(|audit| (audit::places(backup, audit), &audit.unread)) {
            Some((places, unread)) if self.history => self.gates.apply(&places, unread, config, output),
            Some((places, _)) => self.gates.apply(&places[..1], &[], config, output),
            None => None,
        };
        Ok(CheckJson { is_narrowed, findings, audit: None })
    }
}

impl Verify {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let Check { source, keys, history, risks, .. } = &self.check;
        let (backup, config) = keys.open(source, output).await?;
        let registry = registry(config.ok_or("give --config or --k3s-token-file")?).await?;
        let report =
            self.failures.watch(source.scan(&backup)?.allow(risks.allowed())).verify(&registry).await?;
        let audit = self.check.audit(&backup).await?;
        let mut fields = self.check.judge(&backup, audit.as_ref(), Some(registry.config()), output)?;
        let (audit, failures) = (audit.as_ref().filter(|_| *history), self.failures.take());
        fields.audit = audit.map(|audit| Reply::new(&audit.check(), AuditJson::new(audit)));
        let nothing_stale = report.proof_with_nothing_stale().map(drop);
        let audited = report.check_opens().and(audit.map_or(Ok(()), Audit::check));
        let whole = audited.clone().and(nothing_stale);
        let ending = if self.deny_stale { whole.clone() } else { audited };
        output.lead(
            &ending,
            format_args!("Every live value that was read opens under {}.", registry.config().hash()),
        )?;
        let text = || {
            if report.check_opens().is_ok() && report.proof().is_err() {
                say("The KMS did not give its key ID, so some that count as current may be stale.")?;
            }
            print_summary(report.summary()).and_then(|()| print_failures(failures.as_deref()))?;
            audit.iter().try_for_each(|audit| say("").and_then(|()| audit::print(&backup, audit)))
        };
        output.print(&whole, join(json::Verification::new(&report, failures.as_deref()), fields), text)?;
        Ok(ending?)
    }
}
