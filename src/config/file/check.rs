//! From a file's bytes to its rules and warnings, or to its faults.

use std::mem;

use super::fields::{Field, Reader};
use super::finding::{ConfigError, Finding};
use super::model::Rule;
use super::syntax::tree::Node;
use super::{decode, hints, lint, syntax, validate};

pub(super) fn file(file: &[u8]) -> Result<(Vec<Rule>, Vec<Finding>), ConfigError> {
    let (checked, ignored) = syntax::parse(file, tree).map_err(|fault| with_hint_from_line(fault, file))?;
    match checked {
        Ok((rules, warnings)) => Ok((rules, warnings.into_iter().chain(ignored).collect())),
        Err(mut faults) => {
            faults[0] = with_hint_from_line(faults[0].clone(), file);
            if let Some(ignored) = ignored {
                faults[0].message += &format!("; at {ignored}");
            }
            Err(ConfigError::new(faults))
        }
    }
}

fn with_hint_from_line(mut fault: Finding, file: &[u8]) -> Finding {
    let hint = fault.line.and_then(|line| syntax::look_at_line(file, line, hints::of_text));
    if let Some(hint) = hint.filter(|hint| !fault.message.contains(hint)) {
        fault.message.extend(["; the line ", hint]);
    }
    fault
}

/// The error has at least one fault.
fn tree(root: &Node<'_>) -> Result<(Vec<Rule>, Vec<Finding>), Vec<Finding>> {
    let mut reader = Reader::new(root);
    let rules = decode::rules(&mut reader, &Field::root(root));

    let has_room = reader.has_room();
    let mut faults = mem::take(&mut reader.faults);
    if has_room {
        let invalid = validate::faults(&rules).into_iter().filter(|fault| !reader.has_reported(fault));
        faults.extend(invalid.map(|fault| reader.locate(fault)));
    }
    if !faults.is_empty() {
        faults.sort_by_key(Finding::line);
        if let Some(line) = hints::line_of_inner_config(root) {
            faults[0].message +=
                &format!("; the file is another object, and the config is inside it at line {line}");
        }
        return Err(faults);
    }

    let mut warnings = lint::warnings(&rules);
    warnings.extend(reader.odd_values(&warnings));
    let mut warnings: Vec<_> = warnings.into_iter().map(|warning| reader.locate(warning)).collect();
    warnings.sort_by_key(Finding::line);
    Ok((rules, warnings))
}
