//! What a rotation needs from etcd, or from whatever stands in for it.

use std::fmt;

use bytes::Bytes;

use super::id::StoreId;
use crate::error::{Error, ErrorKind, Result};
use crate::support::escape::quoted;

/// How many values a job works on at once, unless it or its store is told otherwise.
pub(crate) const USUAL_CONCURRENCY: usize = 64;

/// An ordered key-value store with compare-and-swap. Write the methods as `async fn`.
///
/// A store keeps its own deadlines and retries. Any error ends the job that called it, except that
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) from [`swap`](Self::swap), as for a value that
/// has grown too large, is listed as that value's problem. A store that is nearly full answers a swap
/// with [`Incomplete`](crate::ErrorKind::Incomplete), and the rewrite then stops with a checkpoint.
///
/// To choose a store at run time, implement this for an enum: it cannot stand behind `dyn`.
///
/// A wrapper that forgot `identify` would untie a plan from its store, so it does not compile:
///
/// ```compile_fail,E0046
/// # use k8s_enc::rotation::{MemoryStore, Page, Record, Store, Swap};
/// # use k8s_enc::{Result, bytes::Bytes};
/// struct Forgetful(MemoryStore);
///
/// impl Store for Forgetful {
///     async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
///         self.0.range(prefix, after, limit).await
///     }
///
///     async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
///         self.0.swap(old, value).await
///     }
/// }
/// ```
pub trait Store: Send + Sync {
    /// The next records under `prefix`, in key order, as they are now.
    ///
    /// `prefix` ends in `/`. With `after`, start at the first key greater than it. Return at most
    /// `limit` records, and fewer if they are large, but at least one if there is one. The order is
    /// that of the keys' bytes, or else, throughout the store, one that ignores ASCII case.
    fn range(
        &self,
        prefix: &str,
        after: Option<&[u8]>,
        limit: usize,
    ) -> impl Future<Output = Result<Page>> + Send;

    /// If `old`'s key still has `old`'s revision, gives it `value` and keeps its lease. Atomic.
    fn swap(&self, old: &Record, value: Bytes) -> impl Future<Output = Result<Swap>> + Send;

    /// Writes `value` with no lease, unless `key` is there. Atomic. Only a repair needs it, and the default fails.
    fn create_if_absent(&self, key: &[u8], value: Bytes) -> impl Future<Output = Result<Swap>> + Send {
        _ = (key, value);
        async { Err(Error::new(ErrorKind::Rejected, "this store cannot create a key")) }
    }

    /// Deletes `old`'s key if it still has `old`'s revision. Atomic. Only a repair needs it, and the default fails.
    fn delete_if_unchanged(&self, old: &Record) -> impl Future<Output = Result<Swap>> + Send {
        _ = old;
        async { Err(Error::new(ErrorKind::Rejected, "this store cannot delete a key")) }
    }

    /// Which store this is, so that a plan can refuse evidence from a copy. A wrapper gives its inner store's answer.
    fn identify(&self) -> impl Future<Output = Result<StoreId>> + Send;

    /// Fails if a swap of `key` would be refused for lack of rights, and writes nothing. A plan asks
    /// before it changes any file.
    fn check_writable(&self, key: &[u8]) -> impl Future<Output = Result<()>> + Send;

    /// How many swaps the store takes well at once. A job asks after [`identify`](Self::identify).
    fn concurrency(&self) -> usize {
        USUAL_CONCURRENCY
    }
}

/// A key and its stored value.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The full etcd key.
    pub key: Bytes,
    /// The stored bytes.
    pub value: Bytes,
    /// The revision of the last write to this key.
    pub mod_revision: i64,
    /// The revision at which this key was last created, or 0 if the store does not say. A repair knows an object in a backup by it.
    pub create_revision: i64,
    /// The lease's ID, or 0 for none.
    pub lease: i64,
}

impl Record {
    /// A record with no lease, and no known revision of its creation.
    pub fn new(key: impl Into<Bytes>, value: impl Into<Bytes>, mod_revision: i64) -> Self {
        Self { key: key.into(), value: value.into(), mod_revision, create_revision: 0, lease: 0 }
    }
}

/// The value may be plaintext, so only its length is shown.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("key", &quoted(&self.key))
            .field("value_len", &self.value.len())
            .field("mod_revision", &self.mod_revision)
            .field("create_revision", &self.create_revision)
            .field("lease", &self.lease)
            .finish()
    }
}

/// The result of [`Store::range`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// In key order.
    pub records: Vec<Record>,
    /// Whether the prefix has more keys after these. A scan asks on until a page is empty, whatever this says.
    pub more: bool,
    /// The store's revision when it was read. It never goes down.
    pub revision: i64,
    /// How many keys the prefix has from this page's first on, if known. Only progress uses it.
    pub remaining: Option<u64>,
}

impl Page {
    /// A page that does not know how many keys remain.
    pub fn new(records: Vec<Record>, more: bool, revision: i64) -> Self {
        Self { records, more, revision, remaining: None }
    }
}

/// The result of [`Store::swap`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Swap {
    /// The value was written, or the key deleted.
    Done,
    /// Nothing was written, because the key now holds this.
    Conflict(Record),
    /// Nothing was written, because the key is gone.
    Deleted,
}
