//! The chain of a resource that a host names.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::names::{check_name, covers, slip_in};
use super::plaintext::rule_for;
use super::registry::Registry;
use super::reload::Reloader;
use super::route::{Route, giving_up};
use super::source::{Lent, Source, after};
use crate::chain::{Chain, Managed};
use crate::error::{Error, Result};
use crate::observe::Hook;
use crate::op::{ListOp, Op};
use crate::resource::builtin::is_built_in;
use crate::resource::{Resource, Slip};
use crate::support::escape::quoted;
use crate::transformer::{Transformer, TransformerExt, inherent_calls, list};
use crate::value::{Allowance, Context, Opened, Stored};

/// One resource's [`Chain`], following a [`Reloader`]. Cheap to clone.
///
/// A whole list is read under the config that was in force when it was made.
#[derive(Clone)]
pub struct LiveChain {
    source: Source,
    name: Arc<str>,
    group: Arc<str>,
    slip: Option<Slip>,
    is_built_in: bool,
    /// What [`Chain::observed`] has put in the place of the registry's observer.
    observer: Option<(Arc<str>, Hook)>,
}

impl Registry {
    /// The chain for `resource`, such as `secrets` or `deployments.apps`.
    ///
    /// The exact name counts first, then `*.group`, then `*.*`. A resource that nothing covers gets identity, as in
    /// kube-apiserver; [`find_chain`](Self::find_chain) tells.
    ///
    /// Writes fail as [`InvalidInput`](crate::ErrorKind::InvalidInput) under a name that no resource can have, such as
    /// `Secrets`, and under one such as `secret` or `deployments` if the config encrypts the resource that it is short for.
    /// Under any other name that is not built in, an object is not stored in plaintext if its `apiVersion` and `kind` are those
    /// of a resource that the config encrypts.
    /// If a reloader has replaced this registry, they fail as [`InvalidConfig`](crate::ErrorKind::InvalidConfig) once
    /// the config in force cannot read their key, or encrypts what they would leave in plaintext.
    pub fn chain(&self, resource: &str) -> Chain {
        let Resource { name, group } = Resource::parse(resource);
        self.chain_in(group, name)
    }

    /// Like [`chain`](Self::chain), for a group and a resource that you hold apart. The core group is
    /// empty: `chain_in("", "secrets")`, `chain_in("apps", "deployments")`.
    pub fn chain_in(&self, group: &str, resource: &str) -> Chain {
        let resource = Resource { name: resource, group };
        let route = Lent { registry: self, is_kept: true }.route(resource.into());
        if route.compresses()
            || !is_built_in(resource) && may_leak(&route)
            || self.in_force().is_some()
            || check_name(self.config(), resource, slip_in(resource)).is_err()
        {
            return Chain::managed(LiveChain::new(Source::Kept(self.clone()), resource));
        }
        route.dispatch.to_chain()
    }

    /// Like [`chain`](Self::chain), but `None` if no rule covers `resource`. Use it for one that has to be encrypted.
    pub fn find_chain(&self, resource: &str) -> Option<Chain> {
        covers(self.config(), Resource::parse(resource)).then(|| self.chain(resource))
    }
}

#[cfg(feature = "rotation")]
impl Registry {
    /// What `self.chain(resource)` reads, without the cost of making that chain.
    pub(crate) fn open(&self, resource: &str, stored: &[u8], cx: &Context<'_>) -> Op<Opened> {
        Lent { registry: self, is_kept: true }.route(Resource::parse(resource).into()).read(stored.into(), cx)
    }
}

impl Reloader {
    /// As [`Registry::chain`], under whichever config is in force at each call.
    pub fn chain(&self, resource: &str) -> LiveChain {
        LiveChain::new(Source::Live(self.clone()), Resource::parse(resource))
    }

    /// Like [`chain`](Self::chain), for a group and a resource that you hold apart. The core group is
    /// empty.
    pub fn chain_in(&self, group: &str, resource: &str) -> LiveChain {
        LiveChain::new(Source::Live(self.clone()), Resource { name: resource, group })
    }

    /// Like [`chain`](Self::chain), but `None` if no rule covers `resource` now. Use it for one that has to be
    /// encrypted. A reload turns its encryption off only with a rule that puts `identity` first.
    pub fn find_chain(&self, resource: &str) -> Option<LiveChain> {
        covers(self.current().config(), Resource::parse(resource)).then(|| self.chain(resource))
    }
}

impl LiveChain {
    fn new(source: Source, resource: Resource<'_>) -> Self {
        Self {
            source,
            name: resource.name.into(),
            group: resource.group.into(),
            slip: slip_in(resource),
            is_built_in: is_built_in(resource),
            observer: None,
        }
    }

    inherent_calls!();

    #[inline]
    fn resource(&self) -> Resource<'_> {
        Resource { name: &self.name, group: &self.group }
    }

    #[inline(always)]
    fn route<'a>(&'a self, lent: Lent<'a>) -> Route<'a> {
        let mut route = lent.route(self.resource().into());
        if let Some((resource, hook)) = &self.observer {
            route.dispatch = route.dispatch.observed(resource, hook);
        }
        route
    }

    #[inline(always)]
    fn with_route<T>(&self, call: impl FnOnce(&Route<'_>) -> T) -> T {
        self.source.lend(|lent| call(&self.route(lent)))
    }

    #[inline]
    fn write(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.with_route(|route| match self.screen(route, plain) {
            Ok(()) => route.write(plain, cx, out),
            Err(error) => route.refuse_write(error, cx),
        })
    }

    /// The verdict on writing anything under this name.
    #[inline]
    fn check_name(&self, route: &Route<'_>) -> Result<()> {
        check_name(route.lent.registry.config(), self.resource(), self.slip)
    }

    /// The verdict on writing `plain` under this name.
    #[inline]
    fn screen(&self, route: &Route<'_>, plain: &[u8]) -> Result<()> {
        self.check_name(route)?;
        if self.is_built_in || !route.dispatch.writes_plaintext() {
            return Ok(());
        }
        let Some(listed) = rule_for(route.lent.registry.config(), route.resource, plain)? else {
            return Ok(());
        };
        Err(Error::invalid_input(format_args!(
            "the chain's name would leave this object in plaintext, and the rule for {} may cover it",
            quoted(listed)
        )))
    }
}

/// Whether the route stores plaintext, under a config that encrypts something.
fn may_leak(route: &Route<'_>) -> bool {
    let config = route.lent.registry.config();
    route.dispatch.writes_plaintext()
        && config.listed().any(|listed| config.encrypts(Resource::parse(listed)))
}

impl Transformer for LiveChain {
    fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.source.lend(|lent| self.route(lent).read(stored, cx))
    }

    fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        let Some(look) = self.source.overdue_look() else { return self.write(plain, cx, out) };
        let this = self.clone();
        after(look, move |plain, cx| this.write(plain, cx, out), plain, cx)
    }

    fn refresh(&self) -> Op<()> {
        match &self.source {
            Source::Kept(registry) => registry.dispatch(self.resource()).refresh(),
            Source::Live(reloader) => reloader.refresh(),
        }
    }

    fn check_health(&self) -> Op<()> {
        match &self.source {
            Source::Kept(registry) => registry.dispatch(self.resource()).check_health(),
            Source::Live(reloader) => reloader.check_health(),
        }
    }

    fn is_identity(&self) -> bool {
        self.with_route(|route| {
            self.check_name(route).is_ok() && route.is_identity() && (self.is_built_in || !may_leak(route))
        })
    }

    fn seal_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        giving_up(plain, |plain| {
            if self.source.overdue_look().is_some() {
                return self.seal(plain, cx, Vec::new()).and_then(|stored| Ok(stored.into()));
            }
            self.with_route(|route| match self.screen(route, plain) {
                Ok(()) => route.write_bytes(plain, cx),
                Err(error) => route.refuse_write(error, cx),
            })
        })
    }

    fn open_list<'a>(&'a self, values: Vec<(Stored<'a>, Context<'a>)>) -> ListOp<'a, Opened> {
        let registry = self.source.registry();
        list::read(values, Allowance::DEFAULT_LIMIT, move |stored, _, cx| {
            self.route(Lent { registry: &registry, is_kept: true }).read(stored, cx)
        })
    }

    fn seal_list<'a>(&'a self, values: Vec<(&'a [u8], Context<'a>)>) -> ListOp<'a, Vec<u8>> {
        list::write(
            values,
            |values| {
                self.with_route(|route| {
                    let may_write = self.check_name(route).is_ok() && self.source.overdue_look().is_none();
                    if may_write { route.write_together(values) } else { Vec::new() }
                })
            },
            |plain, cx| self.seal(plain, cx, Vec::new()),
        )
    }
}

impl Managed for LiveChain {
    fn observed(&self, resource: &str, hook: Hook) -> Chain {
        Chain::managed(Self { observer: Some((resource.into(), hook)), ..self.clone() })
    }
}

impl fmt::Debug for LiveChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveChain").field(&self.resource()).field(&self.source).finish()
    }
}
