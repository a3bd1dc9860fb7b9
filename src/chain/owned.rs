//! The entries of a chain with their observer, in a form that a chain or a future can hold.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::table::{Dispatch, Table};
use crate::observe::Hook;
use crate::op::{ListOp, Op};
use crate::transformer::{Transformer, list};
use crate::value::{Allowance, Context, Opened, Stored};

#[derive(Clone)]
pub(super) struct OwnedDispatch {
    table: Arc<Table>,
    hook: Hook,
    /// It is kept only if something may name it.
    resource: Option<Arc<str>>,
    is_covered: bool,
}

impl Dispatch<'_> {
    pub(super) fn keep(self) -> OwnedDispatch {
        let resource = (self.hook.is_set() || !self.is_covered).then(|| self.resource().into());
        OwnedDispatch {
            table: Arc::clone(self.table),
            hook: self.hook.clone(),
            resource,
            is_covered: self.is_covered,
        }
    }
}

impl OwnedDispatch {
    pub(super) fn new(table: Arc<Table>) -> Self {
        Self { table, hook: Hook::default(), resource: None, is_covered: true }
    }

    #[inline]
    pub(super) fn dispatch(&self) -> Dispatch<'_> {
        let name = self.resource.as_deref().unwrap_or_default().as_bytes();
        Dispatch { table: &self.table, hook: &self.hook, name, group: b"", is_covered: self.is_covered }
    }
}

impl Transformer for OwnedDispatch {
    #[inline]
    fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.dispatch().read(stored, cx)
    }

    #[inline]
    fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.dispatch().write(plain, cx, out)
    }

    fn refresh(&self) -> Op<()> {
        self.dispatch().refresh()
    }

    fn check_health(&self) -> Op<()> {
        self.dispatch().check_health()
    }

    fn is_identity(&self) -> bool {
        self.dispatch().is_identity()
    }

    fn seal_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.dispatch().write_bytes(plain, cx)
    }

    fn open_list<'a>(&'a self, values: Vec<(Stored<'a>, Context<'a>)>) -> ListOp<'a, Opened> {
        let dispatch = self.dispatch();
        list::read(values, Allowance::DEFAULT_LIMIT, move |stored, _, cx| dispatch.read(stored, cx))
    }

    fn seal_list<'a>(&'a self, values: Vec<(&'a [u8], Context<'a>)>) -> ListOp<'a, Vec<u8>> {
        list::write(
            values,
            |values| self.dispatch().write_together(values),
            |plain, cx| self.seal(plain, cx, Vec::new()),
        )
    }
}

impl fmt::Debug for OwnedDispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.entries.fmt(f)
    }
}
