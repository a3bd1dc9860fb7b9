//! From a file's bytes to its rules and warnings, or to the faults that best explain its refusal.

use std::mem;

use super::fields::{Field, Reader};
use super::finding::{ConfigError, Finding};
use super::model::Rule;
use super::slips::{Refusal, first_slip, wrapper};
use super::syntax::tree::Node;
use super::{decode, lint, syntax, validate};

pub(super) fn file(file: &[u8]) -> Result<(Vec<Rule>, Vec<Finding>), ConfigError> {
    let (checked, ignored) = syntax::parse(file, |root| tree(root, file))
        .map_err(|fault| first_slip(file, Refusal::Syntax(&fault)).unwrap_or(fault))?;
    let (rules, mut warnings) = checked?;
    warnings.extend(ignored);
    Ok((rules, warnings))
}

fn tree(root: &Node<'_>, file: &[u8]) -> Result<(Vec<Rule>, Vec<Finding>), ConfigError> {
    let mut reader = Reader::default();
    let rules = decode::rules(&mut reader, &Field::root(root));

    let has_room = reader.has_room();
    let mut faults = mem::take(&mut reader.faults);
    if has_room {
        let invalid = validate::faults(&rules).into_iter().filter(|fault| !reader.has_reported(fault));
        faults.extend(invalid.map(|fault| reader.locate(fault)));
    }
    if !faults.is_empty() {
        faults.sort_by_key(Finding::line);
        let cause = wrapper::find(root).or_else(|| first_slip(file, Refusal::Fields(&faults)));
        return Err(cause.map_or(ConfigError::new(faults), ConfigError::from));
    }

    let mut warnings = lint::warnings(&rules);
    warnings.extend(reader.odd_values(&warnings));
    let mut warnings: Vec<_> = warnings.into_iter().map(|warning| reader.locate(warning)).collect();
    warnings.sort_by_key(Finding::line);
    Ok((rules, warnings))
}
