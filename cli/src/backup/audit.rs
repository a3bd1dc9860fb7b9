//! Printing an audit.

use k8s_enc::backup::{Audit, Backup, Format};
use serde::Serialize;

use crate::common::Result;
use crate::common::gates::Place;
use crate::common::json::{Row, rows};
use crate::common::output::say;
use crate::common::report::print_census;

#[derive(Serialize)]
pub(crate) struct AuditJson<'a> {
    live: Vec<Row<'a>>,
    history: Vec<Row<'a>>,
    old_values: Vec<Row<'a>>,
    free_space: Vec<Row<'a>>,
    other_files: Vec<Row<'a>>,
    unerased_bytes: u64,
    unread: &'a [String],
    warnings: &'a [String],
}

impl<'a> AuditJson<'a> {
    pub(crate) fn new(audit: &'a Audit) -> Self {
        Self {
            live: rows(&audit.live),
            history: rows(&audit.history),
            old_values: rows(&audit.old_values),
            free_space: rows(&audit.free_space),
            other_files: rows(&audit.other_files),
            unerased_bytes: audit.unerased_bytes,
            unread: &audit.unread,
            warnings: &audit.live.warnings,
        }
    }
}

pub(crate) fn places<'a>(backup: &Backup, audit: &'a Audit) -> Vec<Place<'a>> {
    let place = |name, census, is_searched| Place { name, census, is_searched };
    let mut places = vec![Place::live(&audit.live), place("history", &audit.history, false)];
    if backup.format() == Format::Kine {
        places.push(place("old_value", &audit.old_values, false));
    }
    places.push(place("free space", &audit.free_space, true));
    places.push(place("other files", &audit.other_files, true));
    places
}

pub(crate) fn print(backup: &Backup, audit: &Audit) -> Result {
    let places = places(backup, audit);
    print_verdict(&places, audit)?;
    say(format_args!("This is revision {} of the {}.", backup.revision(), backup.format()))?;
    for Place { name, census, .. } in &places {
        let title = if *name == "live" { "Live".into() } else { format!("In {name}") };
        if census.rows.is_empty() {
            say(format_args!("\n{title}: no value was found."))?;
        } else {
            say(format_args!("\n{title}:"))?;
            print_census(census)?;
        }
    }
    Ok(())
}

fn print_verdict(places: &[Place<'_>], audit: &Audit) -> Result {
    let rows = places.iter().flat_map(|place| &place.census.rows);
    let plain_secrets = rows.filter(|row| row.resource == "secrets" && row.provider == "identity");
    match plain_secrets.map(|row| row.values).sum::<u64>() {
        0 if !audit.unread.is_empty() => say("Whether the file has unencrypted Secrets is not known.")?,
        0 if audit.check().is_err() => {}
        0 => say("No unencrypted Secret was found.")?,
        values => say(format_args!("Unencrypted values of Secrets in this file: {values}."))?,
    }
    audit.unread.iter().try_for_each(|part| say(format_args!("Not read: {part}.")))?;
    if audit.unerased_bytes > 0 {
        say(format_args!(
            "Free space has {} bytes that are not erased. They may hold parts of values that cannot be \
             recognised, and `backup reencrypt` leaves them out.",
            audit.unerased_bytes
        ))?;
    }
    Ok(())
}
