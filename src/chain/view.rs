//! A chain's entries together with their observer, borrowed or owned.

use std::borrow::Cow;
use std::sync::Arc;

use super::table::Table;
use crate::observe::Hook;

/// A chain's entries, and who is told of their work. It only borrows, so that a registry can put one
/// together for each call without allocating or counting references.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch<'a> {
    pub(super) table: &'a Arc<Table>,
    pub(super) audience: Option<Audience<'a>>,
}

/// An observer, and what it is told.
#[derive(Clone, Copy)]
pub(crate) struct Audience<'a> {
    pub(crate) hook: &'a Hook,
    /// The resource's name. It is joined to its group only when there is something to report.
    pub(crate) name: &'a [u8],
    pub(crate) group: &'a [u8],
    pub(crate) hears_success: bool,
}

/// A [`Dispatch`] that a chain or a future can hold.
#[derive(Clone)]
pub(super) struct OwnedDispatch {
    pub(super) table: Arc<Table>,
    pub(super) audience: Option<OwnedAudience>,
}

#[derive(Clone)]
pub(super) struct OwnedAudience {
    hook: Hook,
    resource: Arc<str>,
    hears_success: bool,
}

impl Dispatch<'_> {
    pub(super) fn keep(self) -> OwnedDispatch {
        let audience = self.audience.map(|audience| OwnedAudience {
            hook: audience.hook.clone(),
            resource: audience.resource().into(),
            hears_success: audience.hears_success,
        });
        OwnedDispatch { table: Arc::clone(self.table), audience }
    }
}

impl OwnedDispatch {
    #[inline]
    pub(super) fn dispatch(&self) -> Dispatch<'_> {
        let audience = self.audience.as_ref().map(|OwnedAudience { hook, resource, hears_success }| {
            Audience { hook, name: resource.as_bytes(), group: b"", hears_success: *hears_success }
        });
        Dispatch { table: &self.table, audience }
    }
}

impl<'a> Audience<'a> {
    pub(super) fn resource(self) -> Cow<'a, str> {
        let [name, group] = [self.name, self.group].map(String::from_utf8_lossy);
        if group.is_empty() { name } else { [name, group].join(".").into() }
    }
}
