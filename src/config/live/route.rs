//! One resource's way through a registry: its compression, its chain, and whether its key is still in force.

use std::mem;

use bytes::Bytes;

use super::registry::Registry;
use super::source::Lent;
use crate::chain::Dispatch;
#[cfg(feature = "compression")]
use crate::compression::Framer;
use crate::config::change::succession::check_write;
use crate::error::{Error, Result};
use crate::observe::Direction;
use crate::op::Op;
use crate::resource::{RawResource, Resource};
use crate::value::{Context, Opened, Plaintext, Stored, Unsealed};

#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    pub(super) lent: Lent<'a>,
    /// `None` for an etcd key that holds no known object.
    pub(super) resource: Option<RawResource<'a>>,
    pub(super) dispatch: Dispatch<'a>,
    #[cfg(feature = "compression")]
    pub(super) framer: Option<Framer<'a>>,
}

impl<'a> Lent<'a> {
    #[inline(always)]
    pub(super) fn route(self, resource: RawResource<'a>) -> Route<'a> {
        #[cfg(feature = "compression")]
        let settings = self.registry.settings();
        Route {
            lent: self,
            resource: Some(resource),
            dispatch: self.registry.dispatch(resource),
            #[cfg(feature = "compression")]
            framer: settings.compression.as_ref().map(|policies| Framer {
                policy: policies.of(resource),
                hook: &settings.hook,
                resource,
            }),
        }
    }
}

impl Route<'_> {
    #[inline(always)]
    pub(super) fn read(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        #[cfg(feature = "compression")]
        if let Some(framer) = &self.framer {
            let mut op = self.dispatch.read(stored, cx);
            framer.read(&mut op, cx);
            return op;
        }
        self.dispatch.read(stored, cx)
    }

    #[inline]
    pub(super) fn write(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.while_in_force(cx, || {
            #[cfg(feature = "compression")]
            if let Some(framer) = &self.framer {
                return framer.write(plain, cx, |plain, cx| self.dispatch.write(plain, cx, out));
            }
            self.dispatch.write(plain, cx, out)
        })
    }

    /// Leaves `plain` with the caller if the write is refused.
    pub(super) fn write_bytes(&self, plain: &mut Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.while_in_force(cx, || {
            let plain = mem::take(plain);
            #[cfg(feature = "compression")]
            if let Some(framer) = &self.framer {
                return framer.write_bytes(plain, cx, |plain, cx| self.dispatch.write_bytes(plain, cx));
            }
            self.dispatch.write_bytes(plain, cx)
        })
    }

    /// Whether `plain` could be sealed together with its neighbours.
    pub(super) fn may_write_together(&self, plain: &[u8]) -> bool {
        #[cfg(feature = "compression")]
        if self.framer.is_some_and(|framer| !framer.passes(plain)) {
            return false;
        }
        _ = plain;
        self.dispatch.may_write_together()
    }

    /// A finished write for each of a first part of `values`, which may be none.
    pub(super) fn write_together(&self, values: &[Unsealed<'_>]) -> Vec<Op<Vec<u8>>> {
        match values.iter().take_while(|(plain, _)| self.may_write_together(plain)).count() {
            count @ 1.. if self.check_kept().is_ok() => self.dispatch.write_together(&values[..count]),
            _ => Vec::new(),
        }
    }

    pub(super) fn is_identity(&self) -> bool {
        !self.compresses() && self.dispatch.is_identity() && self.check_kept().is_ok()
    }

    pub(super) fn compresses(&self) -> bool {
        #[cfg(feature = "compression")]
        if self.framer.is_some() {
            return true;
        }
        false
    }

    pub(super) fn refuse_write<T>(&self, error: Error, cx: &Context<'_>) -> Op<T> {
        self.dispatch.refuse(Direction::ToStorage, error, cx)
    }

    /// Lets `write` give a value only if the config in force reads it. One that waits is checked again at its end.
    #[inline(always)]
    fn while_in_force<T: 'static>(&self, cx: &Context<'_>, write: impl FnOnce() -> Op<T>) -> Op<T> {
        if let Err(error) = self.check_kept() {
            return self.refuse_write(error, cx);
        }
        let op = write();
        if op.is_ready() { op } else { self.check_at_the_end(op, cx) }
    }

    #[inline]
    fn check_kept(&self) -> Result<()> {
        match self.resource {
            Some(resource) if self.lent.is_kept => check_in_force(self.lent.registry, resource),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn check_at_the_end<T: 'static>(&self, op: Op<T>, cx: &Context<'_>) -> Op<T> {
        let Some(resource) = self.resource.filter(|_| self.lent.registry.in_force().is_some()) else {
            return op;
        };
        let (registry, resource, etcd_key) =
            (self.lent.registry.clone(), resource.joined(), cx.key().to_vec());
        op.and_then_op(move |stored| {
            let resource = Resource::parse(&resource).into();
            match check_in_force(&registry, resource) {
                Ok(()) => Op::ready(Ok(stored)),
                Err(error) => {
                    registry.dispatch(resource).refuse(Direction::ToStorage, error, &Context::new(&etcd_key))
                }
            }
        })
    }
}

#[inline]
fn check_in_force(registry: &Registry, resource: RawResource<'_>) -> Result<()> {
    match registry.in_force().map(|config| config.load()) {
        Some(config) if config.hash() != registry.config().hash() => {
            check_write(registry.config(), &config, resource)
        }
        _ => Ok(()),
    }
}

/// Lends `plain` to `write`, and wipes it if it is left over and nobody else shares it.
pub(super) fn giving_up(mut plain: Bytes, write: impl FnOnce(&mut Bytes) -> Op<Bytes>) -> Op<Bytes> {
    let op = write(&mut plain);
    if !plain.is_empty() {
        drop(Plaintext::given_up(plain));
    }
    op
}
