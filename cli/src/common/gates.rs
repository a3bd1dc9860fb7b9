//! The flags with which a script makes a census or a verification fail.

use std::sync::{Arc, Mutex};

use clap::Args;
use k8s_enc::config::{Config, Registry};
use k8s_enc::rotation::{Census, CensusRow, Problem, Scan, Store, Summary};
use serde_json::{Value, json};

use super::Result;
use super::output::note;
use super::report::Output;

#[derive(Args)]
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

impl Gates {
    pub(crate) fn are_set(&self) -> bool {
        self.deny_plaintext || !self.deny_key.is_empty()
    }

    /// Has `output` fail if one of `places` has what is denied, or if that cannot be ruled out. The first is the live one.
    pub(crate) fn apply(
        &self,
        places: &[Place<'_>],
        unread: &[String],
        config: Option<&Config>,
        output: &mut Output,
    ) -> Result {
        if !self.are_set() {
            return Ok(());
        }
        let (registry, mut denied) = (config.cloned().map(Registry::new).transpose()?, Vec::new());
        for place in places {
            for row in place.census.rows.iter().filter(|row| self.denies(row, place, registry.as_ref())) {
                note(format_args!("denied ({}): {row}", place.name));
                denied.push(json!({
                    "place": place.name, "resource": row.resource, "provider": row.provider, "name": row.name,
                    "kms_key_id": row.kms_key_id, "values": row.values,
                }));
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
        output.add("denied", denied.into());
        Ok(())
    }

    pub(crate) fn apply_to_store(
        &self,
        census: &Census,
        config: Option<&Config>,
        output: &mut Output,
    ) -> Result {
        if self.are_set() {
            const UNREAD: &str =
                "keys outside --within, and keys that do not start with /, which no API server writes";
            note(format_args!("not read: {UNREAD}"));
            output.add("unread", json!([UNREAD]));
        }
        self.apply(&[Place::live(census)], &[], config, output)
    }

    fn denies(&self, row: &CensusRow, place: &Place<'_>, registry: Option<&Registry>) -> bool {
        if row.provider != "identity" {
            // A header may end a name at any of its colons.
            let is_named = |key: &str| {
                row.name.as_ref().is_some_and(|name| format!("{key}:").starts_with(&format!("{name}:")))
            };
            return self.deny_key.iter().any(|key| is_named(key) || row.kms_key_id.as_ref() == Some(key));
        }
        // An object that was found without its key could be of any resource, so `*.*` covers it.
        let is_object = !row.resource.starts_with('(') || (place.is_searched && row.resource == "(unmapped)");
        let has_key = registry.is_some_and(|registry| !registry.chain(&row.resource).is_identity());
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
pub(crate) struct Failures {
    /// List every key that failed, and not three for each cause
    #[arg(long)]
    all_failures: bool,
    /// Fail too if an aescbc value opens, and its protobuf or JSON does not parse
    #[arg(long)]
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

    pub(crate) fn apply(&self, summary: &Summary, output: &mut Output) {
        if self.deny_malformed && summary.malformed > 0 {
            output.fail("denied", format!("values that do not parse: {}", summary.malformed));
        }
        if !self.all_failures {
            return;
        }
        let mut problems = self.problems.lock().expect("nothing panics with it");
        problems.sort_by(|a, b| a.key.cmp(&b.key));
        output.add_lines(problems.iter().map(|Problem { key, error, .. }| {
            format!("failed \"{}\": {:?}", key.escape_ascii(), error.kind())
        }));
        let to_json = |Problem { key, error, .. }: &Problem| json!({"key": String::from_utf8_lossy(key), "kind": format!("{:?}", error.kind()), "message": error.to_string()});
        output.add("failures", problems.iter().map(to_json).collect::<Value>());
    }
}
