//! From an etcd key to the route that serves it, or to a refusal.

use bytes::Bytes;

use super::names::{check_name, slip_in};
use super::plaintext::{may_be_covered, rule_for};
use super::route::{Route, giving_up};
use super::source::Lent;
use crate::config::file::Config;
use crate::error::{Error, Result};
use crate::format::header::is_encrypted;
use crate::observe::Direction;
use crate::op::Op;
use crate::resource::layout::{Location, Locator};
use crate::resource::{RawResource, Resource, may_cover};
use crate::value::{Caller, Context, Opened, Stored, Unsealed};

/// How a key that holds no known object is named to an observer.
const NO_RESOURCE: RawResource<'static> = RawResource { name: b"", group: b"" };

#[derive(Clone, Copy)]
pub(super) struct Router<'a> {
    pub(super) lent: Lent<'a>,
    pub(super) locator: &'a Locator,
}

impl Router<'_> {
    #[inline(always)]
    pub(super) fn read(self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.read_as(self.locator.resource(cx.key()).map(|(resource, _)| resource), stored, cx)
    }

    /// `resource` is what the locator's short cut has found for the key.
    #[inline(always)]
    pub(super) fn read_as(
        self,
        resource: Option<RawResource<'_>>,
        stored: Stored<'_>,
        cx: &Context<'_>,
    ) -> Op<Opened> {
        match resource {
            Some(resource) => self.lent.route(resource).read(stored, cx),
            None => self.read_in_full(stored, cx),
        }
    }

    #[inline(never)]
    fn read_in_full(self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let (location, registry) = (self.locator.locate(cx.key()), self.lent.registry);
        let route = self.route_at(&location);
        let would_differ = |listed: &&str| {
            is_encrypted(&stored) || !registry.dispatch(Resource::parse(listed)).reads_plaintext()
        };
        if location == Location::Unmapped
            && let Some(listed) = may_cover_key(registry.config(), cx).find(would_differ)
        {
            return route.dispatch.refuse(Direction::FromStorage, may_be_covered(listed), cx);
        }
        route.read(stored, cx)
    }

    #[inline]
    pub(super) fn write(self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.with_route(cx, |route, doubt| match self.screen(route, doubt, plain, cx) {
            Ok(()) => route.write(plain, cx, out),
            Err(error) => route.refuse_write(error, cx),
        })
    }

    pub(super) fn write_bytes(self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        giving_up(plain, |plain| {
            self.with_route(cx, |route, doubt| match self.screen(route, doubt, plain, cx) {
                Ok(()) => route.write_bytes(plain, cx),
                Err(error) => route.refuse_write(error, cx),
            })
        })
    }

    /// Seals the first of `values` together with its neighbours of the same resource, if a cipher can.
    pub(super) fn write_together(self, values: &[Unsealed<'_>]) -> Vec<Op<Vec<u8>>> {
        let Some((plain, first)) = values.first() else { return Vec::new() };
        self.with_route(first, |route, _| {
            if !route.may_write_together(plain) {
                return Vec::new();
            }
            let joins = |(plain, cx): &&Unsealed<'_>| {
                !self.lent.registry.has_sealed(plain)
                    && self.with_route(cx, |other, _| other.resource == route.resource)
            };
            route.write_together(&values[..values.iter().take_while(joins).count()])
        })
    }

    /// Whether a value at this key is left as it is, whatever it says it is.
    pub(super) fn is_identity_at(self, cx: &Context<'_>) -> bool {
        self.with_route(cx, |route, doubt| route.is_identity() && (!doubt || self.is_identity()))
    }

    pub(super) fn is_identity(self) -> bool {
        let is_identity = |listed: &str| self.lent.route(Resource::parse(listed).into()).is_identity();
        self.lent.registry.config().listed().all(is_identity)
            && self.with_config_in_force(|config| config.listed().all(is_identity))
    }

    /// Lends the key's route, and whether there is any doubt that it is the right one.
    #[inline(always)]
    fn with_route<T>(self, cx: &Context<'_>, call: impl FnOnce(&Route<'_>, bool) -> T) -> T {
        let location;
        let (route, doubt) = match self.locator.resource(cx.key()) {
            Some((resource, is_known)) => (self.lent.route(resource), !is_known),
            None => {
                location = self.locator.locate(cx.key());
                let doubt = match &location {
                    Location::Object(object) => {
                        object.custom_root.is_some() || slip_in(Resource::parse(&object.resource)).is_some()
                    }
                    Location::Internal => false,
                    Location::Unmapped => true,
                };
                (self.route_at(&location), doubt)
            }
        };
        call(&route, doubt)
    }

    fn route_at<'r>(&'r self, location: &'r Location<'_>) -> Route<'r> {
        let resource = match location {
            Location::Object(object) => Some(Resource::parse(&object.resource).into()),
            Location::Internal | Location::Unmapped => None,
        };
        let registry = self.lent.registry;
        Route {
            lent: self.lent,
            resource,
            dispatch: resource
                .map_or(registry.uncovered(NO_RESOURCE), |resource| registry.dispatch(resource)),
            #[cfg(feature = "compression")]
            framer: registry.settings().compression.as_ref().and_then(|policies| {
                let (hook, resource) = (&registry.settings().hook, resource.unwrap_or(NO_RESOURCE));
                Some(crate::compression::Framer { policy: policies.at(location)?, hook, resource })
            }),
        }
    }

    /// Fails for a value that is encrypted already, or would be stored in plaintext though a rule may cover it.
    #[inline]
    fn screen(self, route: &Route<'_>, doubt: bool, plain: &[u8], cx: &Context<'_>) -> Result<()> {
        let plain = if let Caller::Frame(unframed) = cx.caller { unframed } else { plain };
        if self.lent.registry.has_sealed(plain) {
            return Err(sealed_already());
        }
        if doubt && route.dispatch.writes_plaintext() {
            self.screen_plaintext(route, plain, cx)
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn screen_plaintext(self, route: &Route<'_>, plain: &[u8], cx: &Context<'_>) -> Result<()> {
        self.with_config_in_force(|config| {
            let by_key = match self.locator.locate(cx.key()) {
                Location::Object(object) => {
                    let resource = Resource::parse(&object.resource);
                    check_name(config, resource, slip_in(resource))?;
                    let other = object.lookalikes().find(|other| config.encrypts(*other));
                    other.map(|other| may_be_covered(&RawResource::from(other).joined()))
                }
                _ => may_cover_key(config, cx)
                    .find(|listed| config.encrypts(Resource::parse(listed)))
                    .map(may_be_covered),
            };
            by_key.map_or(Ok(()), Err)?;
            rule_for(config, route.resource, plain)?.map_or(Ok(()), |listed| Err(may_be_covered(listed)))
        })
    }

    fn with_config_in_force<T>(self, call: impl FnOnce(&Config) -> T) -> T {
        match self.lent.registry.in_force() {
            Some(config) => call(&config.load()),
            None => call(self.lent.registry.config()),
        }
    }
}

/// The names in `config` that may cover the key.
fn may_cover_key<'a>(config: &'a Config, cx: &Context<'_>) -> impl Iterator<Item = &'a str> {
    config.listed().filter(move |listed| may_cover(Resource::parse(listed), cx.key()))
}

#[cold]
fn sealed_already() -> Error {
    Error::invalid_input(
        "the value is encrypted already, with a key of this config; \
         a rewrite must go to the store itself, and not through a shim",
    )
}
