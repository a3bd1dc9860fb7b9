//! From an etcd key to the chain that serves it, or to a refusal.

use std::mem;

use bytes::Bytes;

use super::registry::Registry;
use crate::chain::Dispatch;
use crate::error::Error;
use crate::format::header::is_encrypted;
use crate::observe::Direction;
use crate::op::{Needs, Op, Step};
use crate::resource::layout::{Location, Locator};
use crate::resource::{RawResource, Resource, may_cover};
use crate::support::escape::quoted;
use crate::value::{Context, Opened, Plaintext, Stored, Unsealed};

/// How a key that holds no known object is named to an observer.
const NO_RESOURCE: RawResource<'static> = RawResource { name: b"", group: b"" };

#[derive(Clone, Copy)]
pub(super) struct Router<'a> {
    pub(super) registry: &'a Registry,
    pub(super) locator: &'a Locator,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    ReadEncrypted,
    ReadPlaintext,
    Write,
}

impl<'a> Router<'a> {
    #[inline(always)]
    pub(super) fn read(self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        if let Some(resource) = self.locator.resource(cx.key()) {
            return self.registry.dispatch(resource).read(stored, cx);
        }
        let access = if is_encrypted(&stored) { Access::ReadEncrypted } else { Access::ReadPlaintext };
        self.route_in_full(access, cx, |dispatch| dispatch.read(stored, cx))
    }

    #[inline]
    pub(super) fn write(self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.route_write(cx, |dispatch| {
            if self.registry.has_sealed(plain) {
                return dispatch.refuse(Direction::ToStorage, sealed_already(), cx);
            }
            dispatch.write(plain, cx, out)
        })
    }

    pub(super) fn write_bytes(self, mut plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        let op = self.route_write(cx, |dispatch| {
            if self.registry.has_sealed(&plain) {
                return dispatch.refuse(Direction::ToStorage, sealed_already(), cx);
            }
            dispatch.write_bytes(mem::take(&mut plain), cx)
        });
        if !plain.is_empty() {
            // It was refused.
            drop(Plaintext::given_up(plain));
        }
        op
    }

    /// Appends one step to `steps` for each value. Neighbours of one resource are sealed together.
    pub(super) fn write_together(self, values: &[Unsealed<'_>], steps: &mut Vec<Step<Vec<u8>>>) {
        let mut rest = values;
        while let [(plain, cx), later @ ..] = rest {
            let run = self.with_resource(cx, |resource| {
                let is_same = |(plain, cx): &&Unsealed<'_>| {
                    !self.registry.has_sealed(plain)
                        && self.with_resource(cx, |other| other == resource) == Some(true)
                };
                (!self.registry.has_sealed(plain)).then(|| {
                    let run = 1 + later.iter().take_while(is_same).count();
                    self.registry.dispatch(resource).write_together(&rest[..run], steps);
                    run
                })
            });
            let run = run.flatten();
            if run.is_none() {
                steps.push(Step {
                    op: self.write(plain, cx, Vec::new()),
                    len: plain.len(),
                    needs: Needs::default(),
                });
            }
            rest = &rest[run.unwrap_or(1)..];
        }
    }

    /// Whether every chain that may be the key's is identity.
    pub(super) fn is_identity(self, key: &[u8]) -> bool {
        let is_identity = |resource: Resource<'_>| self.registry.dispatch(resource).is_identity();
        if let Some(resource) = self.locator.resource(key) {
            return self.registry.dispatch(resource).is_identity();
        }
        match self.locator.locate(key) {
            Location::Object(object) => {
                is_identity(Resource::parse(&object.resource)) && object.lookalikes().all(is_identity)
            }
            Location::Internal => true,
            Location::Unmapped => self.may_cover(key).all(|listed| is_identity(Resource::parse(listed))),
        }
    }

    /// Lends the key's resource, if it holds a known object beyond doubt.
    #[inline]
    fn with_resource<T>(self, cx: &Context<'_>, call: impl FnOnce(RawResource<'_>) -> T) -> Option<T> {
        if let Some(resource) = self.locator.resource(cx.key()) {
            return Some(call(resource));
        }
        match self.locator.locate(cx.key()) {
            Location::Object(object) if object.lookalikes().next().is_none() => {
                Some(call(Resource::parse(&object.resource).into()))
            }
            _ => None,
        }
    }

    #[inline]
    fn route_write<T>(self, cx: &Context<'_>, call: impl FnOnce(Dispatch<'_>) -> Op<T>) -> Op<T> {
        match self.locator.resource(cx.key()) {
            Some(resource) => call(self.registry.dispatch(resource)),
            None => self.route_in_full(Access::Write, cx, call),
        }
    }

    #[inline(never)]
    fn route_in_full<T>(
        self,
        access: Access,
        cx: &Context<'_>,
        call: impl FnOnce(Dispatch<'_>) -> Op<T>,
    ) -> Op<T> {
        let direction = if access == Access::Write { Direction::ToStorage } else { Direction::FromStorage };
        let identity = self.registry.uncovered(NO_RESOURCE);
        match self.locator.locate(cx.key()) {
            Location::Object(object) => {
                let dispatch = self.registry.dispatch(Resource::parse(&object.resource));
                let stores_plaintext = access == Access::Write && dispatch.writes_plaintext();
                let objects = |other: &Resource<'_>| {
                    stores_plaintext && !self.registry.dispatch(*other).writes_plaintext()
                };
                match object.lookalikes().find(objects) {
                    Some(other) => {
                        dispatch.refuse(direction, may_be_covered(&RawResource::from(other).joined()), cx)
                    }
                    None => call(dispatch),
                }
            }
            Location::Internal => call(identity),
            Location::Unmapped => match self.objector(access, cx.key()) {
                Some(listed) => identity.refuse(direction, may_be_covered(listed), cx),
                None => call(identity),
            },
        }
    }

    /// The first name in the config that may cover `key`, and whose chain would not act as identity does.
    fn objector(&self, access: Access, key: &[u8]) -> Option<&'a str> {
        let objects = |listed: Resource<'_>| match access {
            Access::ReadEncrypted => true,
            Access::ReadPlaintext => !self.registry.dispatch(listed).reads_plaintext(),
            Access::Write => !self.registry.dispatch(listed).writes_plaintext(),
        };
        self.may_cover(key).find(|listed| objects(Resource::parse(listed)))
    }

    /// The names in the config that may cover `key`.
    fn may_cover(self, key: &[u8]) -> impl Iterator<Item = &'a str> {
        let listed = self.registry.config().rules().iter().flat_map(|rule| &rule.resources);
        listed.map(String::as_str).filter(move |listed| may_cover(Resource::parse(listed), key))
    }
}

#[cold]
fn may_be_covered(listed: &str) -> Error {
    Error::invalid_input(format_args!(
        "the layout does not know this key, and the rule for {} may cover it; \
         check the layout's root, or teach it this directory",
        quoted(listed)
    ))
}

#[cold]
fn sealed_already() -> Error {
    Error::invalid_input(
        "the value is encrypted already, with a key of this config; \
         a rewrite must go to the store itself, and not through a shim",
    )
}
