//! The flags with which an operator who knows better lets a job go on.

use clap::Args;
use k8s_enc::Error;
use k8s_enc::rotation::Risk;

pub(crate) const RISKS: &str = "Going on if you know better";

/// For each job that opens values.
#[derive(Args)]
#[command(next_help_heading = RISKS)]
pub(crate) struct ValueRisks {
    /// Go on although --within leaves out a resource that the config has a key for, or an audit cannot read everything
    #[arg(long)]
    allow_unread: bool,
    /// Go on although objects that the config seems meant to encrypt end up in plaintext
    #[arg(long)]
    allow_plaintext: bool,
    /// Go on although a name in the config or in a flag matches nothing, and looks misspelt
    #[arg(long)]
    allow_unmatched_names: bool,
    /// Take an aescbc value that opens and does not parse as it is
    #[arg(long)]
    allow_malformed: bool,
}

impl ValueRisks {
    pub(crate) fn allowed(&self) -> Vec<Risk> {
        chosen([
            (Risk::Unread, self.allow_unread),
            (Risk::Plaintext, self.allow_plaintext),
            (Risk::UnmatchedNames, self.allow_unmatched_names),
            (Risk::Malformed, self.allow_malformed),
        ])
    }
}

pub(crate) fn chosen<const N: usize>(flags: [(Risk, bool); N]) -> Vec<Risk> {
    flags.into_iter().filter_map(|(risk, is_given)| is_given.then_some(risk)).collect()
}

/// What follows the message of `error`: the flag that goes on, if there is one. Each is named after its risk.
pub(crate) fn way_on(error: &Error) -> String {
    let Some(risk) = error.risk() else { return String::new() };
    let dashed = |c: char| if c.is_uppercase() { format!("-{}", c.to_lowercase()) } else { c.into() };
    format!("; if you know better, add --allow{}", String::from_iter(format!("{risk:?}").chars().map(dashed)))
}
