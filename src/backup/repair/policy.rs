//! What is to become of each key in a repair.

use super::condition::{Condition, Unopened};
use super::fields::{is_being_deleted, may_hold_an_address};
use super::options::RepairOptions;
use super::report::Remedy;
use super::source::{Found, is_earlier_state};
use super::survey::{Diagnosis, Survey};
use crate::config::Registry;
use crate::error::{Error, Risk};
use crate::format::header::is_encrypted;
use crate::rotation::Record;
use crate::rotation::scan::finding::OpenedObject;

const NO_RULE: &str = "the config does not encrypt its resource, so add a rule for that";
const UNRELATED: &str = "nothing shows that the backup is this cluster's";
const ALLOCATED: &str = "its address may be another's by now, so create it through the API server";

pub(super) struct Decision {
    pub(super) remedy: Remedy,
    pub(super) cause: Option<Error>,
    /// What the key is to hold, if it is to be written.
    pub(super) object: Option<OpenedObject>,
}

pub(super) struct Policy<'a> {
    pub(super) registry: &'a Registry,
    pub(super) options: &'a RepairOptions<'a>,
    pub(super) survey: &'a Survey,
    pub(super) allows_unrelated_backup: bool,
}

impl Policy<'_> {
    /// For a key in the store. `old` is what the backup has for it. `None` if it needs nothing.
    pub(super) fn mend(&self, record: &Record, live: Condition, old: Option<Found>) -> Option<Decision> {
        Some(match live {
            Condition::NoObject | Condition::Opens { flaw: None, .. } => return None,
            Condition::Opens { object, flaw: Some(flaw), .. }
                if self.lacks_rule(record, &object.resource) =>
            {
                leave(flaw.followed_by(NO_RULE))
            }
            Condition::Opens { object, flaw, needs_other_config: true } => {
                write(Remedy::Resealed, flaw, object)
            }
            Condition::Opens { object, flaw, .. } => write(Remedy::Unwrapped, flaw, object),
            Condition::InDoubt(cause) => leave(cause),
            Condition::Unopened(unopened) => self.mend_unopened(record, unopened, old),
        })
    }

    fn mend_unopened(&self, record: &Record, unopened: Unopened, old: Option<Found>) -> Decision {
        let (cause, is_named) = (unopened.cause.clone(), self.options.names_as_damaged(&record.key));
        if self.lacks_rule(record, &unopened.resource) {
            return leave(cause.followed_by(NO_RULE));
        }
        if !self.survey.confirms(record, &unopened) {
            return leave(cause.followed_by("it was not so when the repair began, so run that again"));
        }
        let may_delete = match self.survey.diagnose(&unopened) {
            _ if is_named => true,
            Diagnosis::KeyLost => self.options.delete,
            Diagnosis::Damaged => false,
            Diagnosis::KeyMissing => return leave(cause.followed_by("its key was not named as lost")),
            Diagnosis::Refused => return leave(cause.followed_by("other values open under its key")),
        };
        if self.survey.kinship.is_this_clusters() == Some(false) && !self.allows_unrelated_backup {
            return unrelated(cause.followed_by(UNRELATED));
        }
        let cause = match old {
            Some((old, Condition::Opens { object, .. })) => return self.replace(record, cause, &old, object),
            Some((_, Condition::Unopened(old))) if is_named || old.lost_as.is_some() => {
                cause.followed_by("the backup's value does not open either")
            }
            Some((_, Condition::Unopened(Unopened { cause: doubt, .. }) | Condition::InDoubt(doubt))) => {
                let advice = "give the config that opens the backup, or go on without the backup";
                return leave(doubt.context("in the backup").followed_by(advice));
            }
            _ => cause,
        };
        let remedy = if may_delete { Remedy::Deleted } else { Remedy::Left };
        Decision { remedy, cause: Some(cause), object: None }
    }

    fn replace(&self, live: &Record, cause: Error, old: &Record, object: OpenedObject) -> Decision {
        if !is_earlier_state(old, live) {
            if !self.allows_unrelated_backup {
                return unrelated(cause.followed_by(&format!(
                    "the backup has no earlier state of it, but an object that was created at revision {}, and not {}, \
                     and last written at {}",
                    old.create_revision, live.create_revision, old.mod_revision
                )));
            }
            if may_hold_an_address(&object) {
                return leave(cause.followed_by(ALLOCATED));
            }
        }
        write(Remedy::Replaced { revision: old.mod_revision }, Some(cause), object)
    }

    /// For a key that only the backup has. `obstacle` says why the store could not hold it.
    pub(super) fn create(&self, old: &Record, condition: Condition, obstacle: Option<String>) -> Decision {
        let skip = Decision { remedy: Remedy::Skipped, cause: None, object: None };
        let object = match condition {
            Condition::NoObject => return skip,
            // Without its lease it would never expire.
            Condition::Opens { .. } if old.lease != 0 => return skip,
            Condition::Opens { object, .. } => object,
            Condition::Unopened(Unopened { cause, .. }) | Condition::InDoubt(cause) => {
                return leave(cause.context("in the backup"));
            }
        };
        if self.survey.kinship.is_this_clusters() != Some(true) && !self.allows_unrelated_backup {
            return unrelated(Error::incomplete(UNRELATED));
        }
        let obstacle = match obstacle {
            _ if self.lacks_rule(old, &object.resource) => NO_RULE.into(),
            _ if may_hold_an_address(&object) => ALLOCATED.into(),
            _ if is_being_deleted(&object) => "it was being deleted when the backup was taken".into(),
            Some(obstacle) => obstacle,
            None => return write(Remedy::Created { revision: old.mod_revision }, None, object),
        };
        leave(Error::incomplete(obstacle))
    }

    /// Whether an encrypted value would give way to an unencrypted one.
    fn lacks_rule(&self, record: &Record, resource: &str) -> bool {
        is_encrypted(&record.value) && !self.registry.config().writes_encrypted(resource)
    }
}

fn write(remedy: Remedy, cause: Option<Error>, object: OpenedObject) -> Decision {
    Decision { remedy, cause, object: Some(object) }
}

fn leave(cause: Error) -> Decision {
    Decision { remedy: Remedy::Left, cause: Some(cause), object: None }
}

fn unrelated(cause: Error) -> Decision {
    leave(cause.with_risk(Some(Risk::UnrelatedBackup)))
}
