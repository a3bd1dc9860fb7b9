//! What is to become of each key in a repair.

use super::condition::Condition;
use super::report::Remedy;
use crate::config::Registry;
use crate::error::{Error, ErrorKind};
use crate::format::header::is_encrypted;
use crate::rotation::Record;
use crate::rotation::scan::finding::OpenedObject;

const NO_RULE: &str = "the config does not encrypt its resource, so add a rule for that";

pub(super) struct Decision {
    pub(super) remedy: Remedy,
    pub(super) cause: Option<Error>,
    /// What the key is to hold, if it is to be written.
    pub(super) object: Option<OpenedObject>,
}

pub(super) struct Policy<'a> {
    pub(super) registry: &'a Registry,
    pub(super) may_delete: bool,
}

impl Policy<'_> {
    /// For a key in the store. `backup` is what the backup has for a lost one. `None` if it needs nothing.
    pub(super) fn mend(
        &self,
        record: &Record,
        live: Condition,
        backup: Option<(Record, Condition)>,
    ) -> Option<Decision> {
        let cause = match live {
            Condition::NoObject | Condition::Opens { wrapped: None, .. } => return None,
            Condition::Opens { object, wrapped } => return write(Remedy::Unwrapped, wrapped, object),
            Condition::InDoubt(cause) => return leave(cause),
            Condition::Lost { resource, cause } if self.lacks_rule(record, &resource) => {
                return leave(cause.followed_by(NO_RULE));
            }
            Condition::Lost { cause, .. } => cause,
        };
        let cause = match backup {
            Some((old, Condition::Opens { object, .. })) => {
                return write(Remedy::Replaced { revision: old.mod_revision }, Some(cause), object);
            }
            Some((_, Condition::InDoubt(doubt))) => return leave(doubt.context("in the backup")),
            Some(_) => cause.followed_by("the backup's value does not open either"),
            None => cause,
        };
        let remedy = if self.may_delete { Remedy::Deleted } else { Remedy::Left };
        Some(Decision { remedy, cause: Some(cause), object: None })
    }

    /// For a key that only the backup has.
    pub(super) fn create(&self, old: &Record, condition: Condition) -> Option<Decision> {
        let skip = Some(Decision { remedy: Remedy::Skipped, cause: None, object: None });
        match condition {
            Condition::NoObject => skip,
            // Without its lease it would never expire.
            Condition::Opens { .. } if old.lease != 0 => skip,
            Condition::Opens { object, .. } if self.lacks_rule(old, &object.resource) => {
                leave(Error::new(ErrorKind::UnknownKey, NO_RULE))
            }
            Condition::Opens { object, .. } => {
                write(Remedy::Created { revision: old.mod_revision }, None, object)
            }
            Condition::Lost { cause, .. } | Condition::InDoubt(cause) => {
                leave(cause.context("in the backup"))
            }
        }
    }

    /// Whether an encrypted value would give way to an unencrypted one.
    fn lacks_rule(&self, record: &Record, resource: &str) -> bool {
        is_encrypted(&record.value) && self.registry.chain(resource).is_identity()
    }
}

fn write(remedy: Remedy, cause: Option<Error>, object: OpenedObject) -> Option<Decision> {
    Some(Decision { remedy, cause, object: Some(object) })
}

fn leave(cause: Error) -> Option<Decision> {
    Some(Decision { remedy: Remedy::Left, cause: Some(cause), object: None })
}
