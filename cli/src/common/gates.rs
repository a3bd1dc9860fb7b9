//! The flags with which a script makes a census or a verification fail.

use std::sync::{Arc, Mutex};

use clap::Args;
use k8s_enc::config::Config;
use k8s_enc::rotation::{Census, CensusRow, Problem, Scan, Store};
use serde::Serialize;

use super::Result;
use super::json::Row;
use super::output::{note, say};
use super::report::Output;

#[derive(Args)]
#[command(next_help_heading = "For scripts")]
pub(crate) struct Gates {
    /// Fail if a Secret is not encrypted, or an object of any resource that the config has a key for
    #[arg(long)]
    deny_plaintext: bool,
    /// Fail if a value is under this key's name or KMS key ID; may be repeated
    #[arg(long, value_name = "NAME")]
    deny_key: Vec<String>,
}

/// Somewhere that values lie.
pub(crate) struct Place<'a> {
    pub(crate) name: &'static str,
    pub(crate) census: &'a Census,
    /// Its values were found by a search, so they may lack their keys or their ends.
    pub(crate) is_searched: bool,
}

impl<'a> Place<'a> {
    pub(crate) fn live(census: &'a Census) -> Self {
        Self { name: "live", census, is_searched: false }
    }
}

/// What the gates found, as JSON.
#[derive(Serialize)]
pub(crate) struct Findings<'a> {
    denied: Vec<Denied<'a>>,
    /// Only of a live store.
    #[serde(skip_serializing_if = "Option::is_none")]
    unread: Option<[&'static str; 1]>,
}

#[derive(Serialize)]
struct Denied<'a> {
    place: &'static str,
    #[serde(flatten)]
    row: Row<'a>,
}

impl Gates {
    pub(crate) fn are_set(&self) -> bool {
        self.deny_plaintext || !self.deny_key.is_empty()
    }

    /// Has `output` fail if one of `places` has what is denied, or if that cannot be ruled out. The first is the live one.
    pub(crate) fn apply<'a>(
        &self,
        places: &[Place<'a>],
        unread: &[String],
        config: Option<&Config>,
        output: &mut Output,
    ) -> Option<Findings<'a>> {
        if !self.are_set() {
            return None;
        }
        let mut denied = Vec::new();
        for place in places {
            for row in place.census.rows.iter().filter(|row| self.denies(row, place, config)) {
                note(format_args!("denied ({}): {row}", place.name));
                denied.push(Denied { place: place.name, row: Row(row) });
            }
        }
        if !denied.is_empty() {
            output.fail("denied", "values were found that --deny-plaintext or --deny-key denies".into());
        } else if let Some(doubt) = self.doubt(places, unread) {
            output.fail("incomplete", format!("what is denied cannot be ruled out: {doubt}"));
        } else {
            let names = Vec::from_iter(places.iter().map(|place| place.name));
            note(format_args!(
                "nothing that is denied was found among the values that were read: {}",
                names.join(", ")
            ));
        }
        Some(Findings { denied, unread: None })
    }

    pub(crate) fn apply_to_store<'a>(
        &self,
        census: &'a Census,
        config: Option<&Config>,
        output: &mut Output,
    ) -> Option<Findings<'a>> {
        const UNREAD: &str =
            "keys outside --within, and keys that do not start with /, which no API server writes";
        if self.are_set() {
            note(format_args!("not read: {UNREAD}"));
        }
        let findings = self.apply(&[Place::live(census)], &[], config, output)?;
        Some(Findings { unread: Some([UNREAD]), ..findings })
    }

    fn denies(&self, row: &CensusRow, place: &Place<'_>, config: Option<&Config>) -> bool {
        if row.provider != "identity" {
            // A header may end a name at any of its colons.
            let is_named = |key: &str| {
                row.name.as_ref().is_some_and(|name| format!("{key}:").starts_with(&format!("{name}:")))
            };
            return self.deny_key.iter().any(|key| is_named(key) || row.kms_key_id.as_ref() == Some(key));
        }
        // An object that was found without its key could be of any resource, so `*.*` covers it.
        let is_object = !row.resource.starts_with('(') || (place.is_searched && row.resource == "(unmapped)");
        let has_key = config.is_some_and(|config| config.writes_encrypted(&row.resource));
        self.deny_plaintext && (row.resource == "secrets" || (is_object && has_key))
    }

    fn doubt(&self, places: &[Place<'_>], unread: &[String]) -> Option<String> {
        let (live, mut rows) = (places[0].census, places.iter().flat_map(|place| &place.census.rows));
        let lacks_key_id = |row: &CensusRow| {
            (&*row.provider, row.version.as_deref(), &row.kms_key_id) == ("kms", Some("v2"), &None)
        };
        if let Some(part) = unread.first() {
            Some(format!("this was not read: {part}"))
        } else if self.deny_plaintext
            && (!live.other_roots.is_empty() || live.rows.iter().all(|row| row.resource.starts_with('(')))
        {
            Some("there are objects under another etcd prefix, or none under this one; give --etcd-prefix or --within".into())
        } else if !self.deny_key.is_empty() && rows.any(lacks_key_id) {
            Some("the key ID of a KMS v2 value could not be found".into())
        } else {
            None
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "For scripts")]
pub(crate) struct Failures {
    /// List every key that failed, and not three for each cause
    #[arg(long)]
    all_failures: bool,
    /// Fail if an aescbc value opens, and its protobuf or JSON does not parse. That is the default
    #[arg(long, conflicts_with = "allow_malformed")]
    deny_malformed: bool,
    #[arg(skip)]
    problems: Arc<Mutex<Vec<Problem>>>,
}

impl Failures {
    pub(crate) fn watch<'a, S: Store>(&self, scan: Scan<'a, S>) -> Scan<'a, S> {
        if !self.all_failures {
            return scan;
        }
        let problems = self.problems.clone();
        scan.on_problem(move |problem| problems.lock().expect("nothing panics with it").push(problem.clone()))
    }

    /// Gives every problem, in the order of their keys, if that was asked for.
    pub(crate) fn take(&self) -> Option<Vec<Problem>> {
        let mut problems = std::mem::take(&mut *self.problems.lock().expect("nothing panics with it"));
        problems.sort_by(|a, b| a.key.cmp(&b.key));
        self.all_failures.then_some(problems)
    }
}

pub(crate) fn print_failures(problems: Option<&[Problem]>) -> Result {
    let line = |problem: &Problem| {
        say(format_args!("failed \"{}\": {:?}", problem.key.escape_ascii(), problem.error.kind()))
    };
    problems.unwrap_or_default().iter().try_for_each(line)
}
