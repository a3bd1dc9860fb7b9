//! Printing an audit.

use k8s_enc::backup::{Audit, Backup, Format};

use crate::common::Result;
use crate::common::output::say;
use crate::common::report::print_census;

pub(crate) fn print(backup: &Backup, audit: &Audit) -> Result {
    say(format_args!("This is revision {} of the {}.", backup.revision(), backup.format()))?;
    let mut places = vec![("Live", &audit.live), ("In history", &audit.history)];
    if backup.format() == Format::Kine {
        places.push(("In old_value", &audit.old_values));
    }
    places.push(("In free space", &audit.free_space));
    for (place, census) in &places {
        if census.rows.is_empty() {
            say(format_args!("\n{place}: no value was found."))?;
        } else {
            say(format_args!("\n{place}:"))?;
            print_census(census)?;
        }
    }

    let rows = places.iter().flat_map(|(_, census)| &census.rows);
    let plain_secrets = rows.filter(|row| row.resource == "secrets" && row.provider == "identity");
    match plain_secrets.map(|row| row.values).sum::<u64>() {
        0 if audit.check().is_err() => {}
        0 => say("\nNo unencrypted Secret was found.")?,
        values => say(format_args!("\nUnencrypted values of Secrets in this file: {values}."))?,
    }
    if audit.unerased_bytes > 0 {
        say(format_args!(
            "Free space has {} bytes that are not erased. They may hold parts of values that cannot be \
             recognised, and `backup reencrypt` leaves them out.",
            audit.unerased_bytes
        ))?;
    }
    Ok(())
}
