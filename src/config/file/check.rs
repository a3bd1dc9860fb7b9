//! From a file's bytes to its rules and warnings, or to its faults.

use std::mem;

use super::fields::{Field, Reader};
use super::finding::{ConfigError, Finding};
use super::syntax::tree::Node;
use super::{hints, syntax};

/// The longest config file that is read: 4 MiB.
pub const MAX_FILE_LEN: usize = 4 << 20;

/// One kind of file, whose rules are of type `R`.
pub(super) struct Schema<R> {
    pub(super) decode: fn(&mut Reader, &Field<'_>) -> Vec<R>,
    pub(super) faults: fn(&[R]) -> Vec<Finding>,
    pub(super) warnings: fn(&[R]) -> Vec<Finding>,
}

impl<R> Schema<R> {
    pub(super) fn check(&self, file: &[u8]) -> Result<(Vec<R>, Vec<Finding>), ConfigError> {
        if file.len() > MAX_FILE_LEN {
            let message = format!("the file is over the limit of {} MiB", MAX_FILE_LEN >> 20);
            return Err(ConfigError { faults: vec![Finding::at_path("", message)] });
        }
        let (checked, ignored) = syntax::parse(file, |root| self.check_tree(root))
            .map_err(|fault| ConfigError { faults: vec![with_hint_from_line(fault, file)] })?;
        match checked {
            Ok((rules, warnings)) => Ok((rules, warnings.into_iter().chain(ignored).collect())),
            Err(mut faults) => {
                faults[0] = with_hint_from_line(faults[0].clone(), file);
                if let Some(ignored) = ignored {
                    faults[0].message += &format!("; at {ignored}");
                }
                Err(ConfigError { faults })
            }
        }
    }

    /// The error has at least one fault.
    fn check_tree(&self, root: &Node<'_>) -> Result<(Vec<R>, Vec<Finding>), Vec<Finding>> {
        let (mut reader, top) = (Reader::new(root), Field::root(root));
        if !top.is_present() {
            reader.fault(&top, "the file, or its first document, is empty");
            return Err(reader.faults);
        }
        let rules = (self.decode)(&mut reader, &top);

        let has_room = reader.has_room();
        let mut faults = mem::take(&mut reader.faults);
        if has_room {
            let invalid = (self.faults)(&rules).into_iter().filter(|fault| !reader.has_reported(fault));
            faults.extend(invalid.map(|fault| reader.locate(fault)));
        }
        if !faults.is_empty() {
            faults.sort_by_key(Finding::line);
            return Err(faults);
        }

        let mut warnings = (self.warnings)(&rules);
        warnings.extend(reader.odd_values(&warnings));
        let mut warnings: Vec<_> = warnings.into_iter().map(|warning| reader.locate(warning)).collect();
        warnings.sort_by_key(Finding::line);
        Ok((rules, warnings))
    }
}

fn with_hint_from_line(mut fault: Finding, file: &[u8]) -> Finding {
    let hint = fault.line.and_then(|line| syntax::look_at_line(file, line, hints::of_text));
    if let Some(hint) = hint.filter(|hint| !fault.message.contains(hint)) {
        fault.message.extend(["; the line ", hint]);
    }
    fault
}
