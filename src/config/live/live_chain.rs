//! One resource's chain, under whichever config is in force.

use std::sync::Arc;

use bytes::Bytes;

use super::reload::Reloader;
use crate::chain::{Chain, Dispatch};
use crate::op::{ListOp, Op};
use crate::resource::Resource;
use crate::transformer::Transformer;
use crate::value::{Context, Opened, Stored};

/// One resource's [`Chain`], following a [`Reloader`]. Cheap to clone.
///
/// A whole list is served by the config that was in force when it was made.
#[derive(Clone, Debug)]
pub struct LiveChain {
    reloader: Reloader,
    name: Arc<str>,
    group: Arc<str>,
}

impl Reloader {
    /// The chain for `resource` under whichever config is in force at each call.
    pub fn chain(&self, resource: &str) -> LiveChain {
        let Resource { name, group } = Resource::parse(resource);
        self.chain_in(group, name)
    }

    /// Like [`chain`](Self::chain), for a group and a resource that you hold apart. The core group is
    /// empty.
    pub fn chain_in(&self, group: &str, resource: &str) -> LiveChain {
        LiveChain { reloader: self.clone(), name: resource.into(), group: group.into() }
    }
}

impl LiveChain {
    /// As [`Chain::transform_from_storage`].
    pub fn transform_from_storage<'a>(&self, stored: impl Into<Stored<'a>>, cx: &Context<'_>) -> Op<Opened> {
        self.with_dispatch(|dispatch| dispatch.read(stored.into(), cx))
    }

    /// As [`Chain::transform_to_storage`].
    pub fn transform_to_storage(&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>> {
        self.append_to_storage(plain, cx, Vec::new())
    }

    /// As [`Chain::transform_bytes_to_storage`].
    pub fn transform_bytes_to_storage(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.with_dispatch(|dispatch| dispatch.write_bytes(plain, cx))
    }

    /// As [`Chain::transform_list_from_storage`].
    pub fn transform_list_from_storage<'a>(
        &self,
        values: impl IntoIterator<Item = (impl Into<Stored<'a>>, Context<'a>)>,
    ) -> ListOp<'a, Opened> {
        self.current().transform_list_from_storage(values)
    }

    /// As [`Chain::transform_list_to_storage`].
    pub fn transform_list_to_storage<'a, P: AsRef<[u8]> + ?Sized + 'a>(
        &self,
        values: impl IntoIterator<Item = (&'a P, Context<'a>)>,
    ) -> ListOp<'a, Vec<u8>> {
        self.current().transform_list_to_storage(values)
    }

    /// As [`Chain::is_identity`]. A reload can change the answer, so do not keep it.
    pub fn is_identity(&self) -> bool {
        self.with_dispatch(|dispatch| dispatch.is_identity())
    }

    fn current(&self) -> Chain {
        self.with_dispatch(|dispatch| dispatch.to_chain())
    }

    #[inline]
    fn with_dispatch<T>(&self, call: impl FnOnce(Dispatch<'_>) -> T) -> T {
        let resource = Resource { name: &self.name, group: &self.group };
        call(self.reloader.0.current.load().dispatch(resource))
    }
}

impl Transformer for LiveChain {
    fn transform_from_storage(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.transform_from_storage(stored, cx)
    }

    fn append_to_storage(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.with_dispatch(|dispatch| dispatch.write(plain, cx, out))
    }

    fn refresh(&self) -> Op<()> {
        self.reloader.refresh()
    }

    fn check_health(&self) -> Op<()> {
        self.reloader.check_health()
    }
}
