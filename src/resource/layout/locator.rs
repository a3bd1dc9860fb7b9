//! Any layout, with a short cut through the two that this crate has.

use std::any::Any;

use super::kcp::KcpLayout;
use super::kubernetes::KubernetesLayout;
use super::location::{Layout, Location, Object};
use super::path::Parts;
use crate::resource::builtin::BUILT_IN;
use crate::resource::{RawResource, Resource};

pub(crate) enum Locator {
    Kubernetes(KubernetesLayout),
    Kcp(KcpLayout),
    Other(Box<dyn Layout>),
}

impl Locator {
    pub(crate) fn new(layout: impl Layout + 'static) -> Self {
        let any: &dyn Any = &layout;
        match (any.downcast_ref::<KubernetesLayout>(), any.downcast_ref::<KcpLayout>()) {
            (Some(kubernetes), _) => Self::Kubernetes(kubernetes.clone()),
            (_, Some(kcp)) => Self::Kcp(kcp.clone()),
            _ => Self::Other(Box::new(layout)),
        }
    }

    /// The resource that [`locate`](Self::locate) would give, if it is beyond doubt and can be found
    /// with no allocation. With it comes whether the layout knows it, and has not read it from the key's shape.
    #[inline(always)]
    pub(crate) fn resource<'a>(&'a self, key: &'a [u8]) -> Option<(RawResource<'a>, bool)> {
        let beyond_doubt = |Parts { resource, cluster, custom_root, .. }| {
            (!may_be_misread(custom_root, cluster.is_some())).then_some((resource, custom_root.is_none()))
        };
        match self {
            Self::Kubernetes(layout) => beyond_doubt(layout.parts(key)?),
            Self::Kcp(layout) => beyond_doubt(layout.parts(key)?),
            Self::Other(_) => None,
        }
    }

    pub(crate) fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
        self.layout().locate(key)
    }

    pub(crate) fn layout(&self) -> &dyn Layout {
        match self {
            Self::Kubernetes(layout) => layout,
            Self::Kcp(layout) => layout,
            Self::Other(layout) => layout,
        }
    }
}

/// Finds the resources of a list's keys. In our own layouts, the keys of one directory have the same.
pub(crate) struct ListLocator<'a> {
    locator: &'a Locator,
    last: Option<(&'a [u8], RawResource<'a>)>,
}

impl<'a> ListLocator<'a> {
    pub(crate) fn new(locator: &'a Locator) -> Self {
        Self { locator, last: None }
    }

    /// As [`Locator::resource`].
    #[inline(always)]
    pub(crate) fn resource(&mut self, key: &'a [u8]) -> Option<RawResource<'a>> {
        let is_name =
            |name: &[u8]| !name.is_empty() && name.iter().all(|&byte| byte != b'/' && byte.is_ascii());
        match self.last {
            Some((directory, resource)) if key.strip_prefix(directory).is_some_and(is_name) => Some(resource),
            _ => self.resource_in_full(key),
        }
    }

    #[inline(never)]
    fn resource_in_full(&mut self, key: &'a [u8]) -> Option<RawResource<'a>> {
        let (resource, _) = self.locator.resource(key)?;
        self.last = memchr::memrchr(b'/', key).map(|slash| (&key[..=slash], resource));
        Some(resource)
    }
}

impl Object<'_> {
    /// The built-in resources whose key this could be, if the layout's root is too short.
    ///
    /// Under the root `/`, `/kubernetes.io/secrets/default/db` looks like a custom resource's key.
    pub(crate) fn lookalikes(&self) -> impl Iterator<Item = Resource<'static>> {
        let is_in_doubt = may_be_misread(self.custom_root.map(str::as_bytes), self.cluster.is_some());
        let directories = [Some(Resource::parse(&self.resource).name), self.cluster];
        BUILT_IN
            .iter()
            .filter(move |(_, directory)| is_in_doubt && directories.contains(&directory.split('/').next()))
            .map(|(name, _)| Resource::parse(name))
    }
}

/// Whether what was taken for a group could be the rest of the root. Under any longer root,
/// Kubernetes' own custom resources have this shape; kcp marks its own.
#[inline]
fn may_be_misread(custom_root: Option<&[u8]>, is_in_kcp: bool) -> bool {
    custom_root.is_some_and(|root| root == b"/" || is_in_kcp)
}
