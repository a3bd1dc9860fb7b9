//! The store itself.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::cluster::Cluster;
use super::messages::{self, RangeReply, RangeRequest, TxnRequest};
use super::options::Options;
use super::paging::{Pager, Ranges};
use super::quota::Quota;
use crate::error::{Error, ErrorKind, Result};
use crate::net::transport;
use crate::rotation::{Page, Record, Store, StoreId, Swap, USUAL_CONCURRENCY};

/// An etcd cluster. Clones share its connections.
///
/// It refuses a shim that marks itself as encrypting, since a scan through one says nothing of what
/// is stored. A write fails as [`Incomplete`](ErrorKind::Incomplete) near the [quota](Options::quota).
#[derive(Clone)]
pub struct EtcdStore(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) cluster: Cluster,
    pager: Pager,
    quota: Quota,
}

impl EtcdStore {
    /// A client for the members of one cluster. It connects when it is first used, and moves to the
    /// next endpoint when one fails. A job fails if one of them is of another cluster, or
    /// of a copy that does not keep up with the others' revisions.
    ///
    /// An endpoint is `http://host:port`, `https://host:port`, `host:port`, `unix://path` or
    /// `unixs://path`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a bad endpoint, certificate or key, or for an
    /// endpoint that holds a password, or one to which the user's would go in the clear. Without the feature `etcd`, also for TLS in a process that has not
    /// installed a default rustls provider.
    pub fn new(endpoints: impl IntoIterator<Item = impl AsRef<str>>, options: &Options) -> Result<Self> {
        let cluster = Cluster::new(endpoints, options)?;
        Ok(Self(Arc::new(Inner { cluster, pager: Pager::new(), quota: Quota::new(options.quota) })))
    }

    /// The record at `key`, as it is now.
    ///
    /// # Errors
    ///
    /// The store's error.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Record>> {
        let (this, key) = (Arc::clone(&self.0), Bytes::copy_from_slice(key.as_ref()));
        let request = messages::get(key.clone());
        let found = transport::run(async move { this.cluster.call(request).await }).await?.kvs;
        // kine may answer with a key that is only like it.
        Ok(found.into_iter().map(Record::from).find(|record| record.key == key))
    }

    /// Sends a conditional change that adds about `len` bytes to the database.
    async fn transact(&self, len: usize, request: TxnRequest) -> Result<Swap> {
        let this = Arc::clone(&self.0);
        let reply = transport::run(async move {
            let _permit = this.quota.admit(&this.cluster, len).await?;
            this.cluster.call(request).await
        })
        .await?;
        match reply.reply.and_then(|reply| reply.range) {
            _ if reply.succeeded => Ok(Swap::Done),
            Some(mut found) => Ok(found.kvs.pop().map_or(Swap::Deleted, |kv| Swap::Conflict(kv.into()))),
            None => {
                Err(Error::new(ErrorKind::Rejected, "etcd refused a swap without giving the current value"))
            }
        }
    }
}

impl Store for EtcdStore {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        let (this, prefix, after) = (Arc::clone(&self.0), prefix.into(), after.map(Bytes::copy_from_slice));
        transport::run(async move { this.pager.page(&this.cluster, prefix, after, limit).await }).await
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.transact(old.key.len() + value.len(), messages::swap(old, value)).await
    }

    /// A key that is not there has the revision 0.
    async fn create_if_absent(&self, key: &[u8], value: Bytes) -> Result<Swap> {
        self.swap(&Record::new(Bytes::copy_from_slice(key), "", 0), value).await
    }

    async fn delete_if_unchanged(&self, old: &Record) -> Result<Swap> {
        self.transact(old.key.len(), messages::delete(old)).await
    }

    /// One name for each endpoint, made of the cluster's ID and the address.
    async fn identify(&self) -> Result<StoreId> {
        let this = Arc::clone(&self.0);
        let id = transport::run(async move { this.cluster.check_members().await }).await?;
        let names =
            self.0.cluster.endpoints().map(|endpoint| format!("etcd {id:x} at {}", endpoint.normalized()));
        Ok(StoreId { keeps_old_values: id == 0, ..StoreId::new(names) })
    }

    /// etcd checks the rights of a transaction even if its comparison fails, as this one must.
    async fn check_writable(&self, key: &[u8]) -> Result<()> {
        let this = Arc::clone(&self.0);
        let request = messages::swap(&Record::new(Bytes::copy_from_slice(key), "", i64::MAX), Bytes::new());
        // kine has no users.
        transport::run(async move {
            if this.cluster.id().await? != 0 {
                this.cluster.call(request).await?;
                this.quota.check_is_known(&this.cluster).await?;
            }
            Ok(())
        })
        .await
    }

    /// etcd commits the writes that wait together, so more of them cost it less each. kine takes a
    /// connection to its database for each.
    fn concurrency(&self) -> usize {
        if self.0.cluster.is_etcd() { 1000 } else { USUAL_CONCURRENCY }
    }
}

impl Ranges for Cluster {
    async fn range(&self, request: RangeRequest) -> Result<RangeReply> {
        self.call(request).await
    }
}

impl fmt::Debug for EtcdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.cluster.endpoints().map(ToString::to_string)).finish()
    }
}
