//! The commands that give a verdict on a backup: census and verify.

use clap::{ArgGroup, Args};
use k8s_enc::backup::{Audit, Backup};
use k8s_enc::config::Config;

use super::audit;
use super::source::{Keys, Source, registry};
use crate::common::Result;
use crate::common::gates::{Failures, Gates};
use crate::common::output::{note, say, shorten_hashes};
use crate::common::report::{Output, note_warnings, print_summary};

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    keys: Keys,
    /// Also look at what stays behind in history, in kine's old_value, in free space and in other files
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    gates: Gates,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("with").required(true).args(["config", "k3s_token_file"])))]
pub(crate) struct Verify {
    #[command(flatten)]
    pub(crate) check: Check,
    /// Fail too if a value is not under the config's write key
    #[arg(long)]
    deny_stale: bool,
    #[command(flatten)]
    failures: Failures,
}

impl Check {
    pub(crate) async fn census(&self, output: &mut Output) -> Result {
        let (backup, config) = self.keys.open(&self.source)?;
        if let Some(audit) = self.audit(&backup, config.as_ref(), output).await?.filter(|_| self.history) {
            output.print(|| audit.to_json(), || audit::print(&backup, &audit))?;
            note_warnings(&audit.live);
            return Ok(audit.check()?);
        }
        let census = self.source.scan(&backup)?.census().await?;
        if census.rows.is_empty() {
            return Err("the backup has no live keys under the prefixes that were read".into());
        }
        output.census(&census)
    }

    /// The gates go by an audit even without `--history`, since that sees every live key, and knows a Secret by its content.
    async fn audit(
        &self,
        backup: &Backup,
        config: Option<&Config>,
        output: &mut Output,
    ) -> Result<Option<Audit>> {
        if self.source.is_narrowed()? {
            note("keys outside the prefixes that were given are left out");
            output.add("is_narrowed", true.into());
        }
        if !self.history && !self.gates.are_set() {
            return Ok(None);
        }
        let audit = self.source.scan(backup)?.audit().await?;
        let places = audit::places(backup, &audit);
        let (places, unread) =
            if self.history { (&places[..], &audit.unread[..]) } else { (&places[..1], &[][..]) };
        self.gates.apply(places, unread, config, output)?;
        Ok(Some(audit))
    }
}

impl Verify {
    pub(crate) async fn run(&self, output: &mut Output) -> Result {
        let Check { source, keys, history, .. } = &self.check;
        let (backup, config) = keys.open(source)?;
        let registry = registry(config.ok_or("give --config or --k3s-token-file")?).await?;
        let report = self.failures.watch(source.scan(&backup)?).verify(&registry).await?;
        let audit = self.check.audit(&backup, Some(registry.config()), output).await?.filter(|_| *history);
        self.failures.apply(report.summary(), output);
        if let Some(audit) = &audit {
            output.add("audit", serde_json::from_str(&audit.to_json())?);
        }
        let print_text = || {
            if let Some(audit) = &audit {
                audit::print(&backup, audit).and_then(|()| say(""))?;
            }
            print_summary(report.summary())?;
            if report.check_opens().is_ok() {
                let hash = shorten_hashes(registry.config().hash());
                say(format_args!("\nEvery live value that was read opens under {hash}."))?;
                if report.proof().is_err() {
                    say("The KMS did not give its key ID, so some that count as current may be stale.")?;
                }
            }
            Ok(())
        };
        output.print(|| report.to_json(), print_text)?;
        report.check_opens()?;
        if self.deny_stale {
            report.proof_with_nothing_stale()?;
        }
        Ok(())
    }
}
