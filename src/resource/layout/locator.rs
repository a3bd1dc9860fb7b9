//! Any layout, with a short cut through the two that this crate has.

use std::any::Any;

use super::kcp::KcpLayout;
use super::kubernetes::KubernetesLayout;
use super::location::{Layout, Location};
use crate::resource::Resource;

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

    /// The resource that [`locate`](Self::locate) would give, if it can be found with no allocation.
    #[inline]
    pub(crate) fn resource<'a>(&'a self, key: &'a [u8]) -> Option<Resource<'a>> {
        let parts = match self {
            Self::Kubernetes(layout) => layout.parts(key),
            Self::Kcp(layout) => layout.parts(key),
            Self::Other(_) => None,
        };
        parts.map(|parts| parts.resource)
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
