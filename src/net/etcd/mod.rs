//! A [`Store`] on etcd's v3 API.
//!
//! It sends two kinds of request, both of which kine's source also accepts: a plain Range, and a
//! transaction that compares one revision. Like the KMS client, it works under any executor.
//!
//! ```no_run
//! use k8s_enc::etcd::{EtcdStore, Options};
//! use k8s_enc::rotation::Scan;
//! use std::fs::read;
//!
//! # async fn census() -> Result<(), Box<dyn std::error::Error>> {
//! let options = Options::new().ca_certificate(read("ca.crt")?).client_certificate(read("a.crt")?, read("a.key")?);
//! let store = EtcdStore::new(["https://127.0.0.1:2379"], &options)?;
//! let census = Scan::new(&store).census().await?;
//! # Ok(()) }
//! ```

mod dial;
mod messages;
mod options;

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tonic::{Code, Status};

use self::dial::Dialer;
use self::messages::{Header, RangeReply, TxnReply};
pub use self::options::Options;
use super::transport::{self, Connection, Limits, MAX_TIMEOUT};
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::{Page, Record, Store, Swap};
use crate::support::escape::quoted;
use crate::value::MAX_VALUE_LEN;

/// etcd bounds a page only in keys. We ask for about this many bytes, by the size of the last page.
const USUAL_PAGE_LEN: usize = 2 << 20;
/// A longer page is dropped unread, and asked for again with fewer keys.
const MAX_PAGE_LEN: usize = 8 << 20;
const MAX_SINGLE_LEN: usize = MAX_VALUE_LEN + (1 << 20);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// An etcd cluster. Clones share its connections.
#[derive(Clone)]
pub struct EtcdStore(Arc<Inner>);

struct Inner {
    endpoints: Vec<Member>,
    /// The endpoint to try first.
    preferred: AtomicUsize,
    page_keys: AtomicUsize,
    cluster_id: OnceLock<u64>,
    timeout: Duration,
    retries: u32,
}

struct Member {
    name: String,
    connection: Connection<Dialer>,
    is_checked: AtomicBool,
}

impl Inner {
    /// Asks an endpoint for its cluster before anything else. Failing over to another one, such as a
    /// restored copy, would write to it and splice two stores into one scan.
    async fn attempt<In, Out>(
        &self,
        member: &Member,
        method: &'static str,
        request: In,
        limits: Limits,
    ) -> Result<Out>
    where
        In: Message + 'static,
        Out: Message + Default + 'static,
    {
        if !member.is_checked.load(Relaxed) {
            let reply = member.connection.call(messages::RANGE, messages::get("/".into()), limits).await;
            let RangeReply { header, .. } = reply.map_err(|status| to_error(&status))?;
            self.check_cluster(&header)?;
            member.is_checked.store(true, Relaxed);
        }
        let reply = member.connection.call(method, request, limits).await.map_err(|status| to_error(&status));
        // Whatever answers there next may be another server.
        reply.inspect_err(|_| member.is_checked.store(false, Relaxed))
    }

    fn check_cluster(&self, header: &Header) -> Result<()> {
        if *self.cluster_id.get_or_init(|| header.cluster_id) != header.cluster_id {
            return Err(Error::new(ErrorKind::Rejected, "the endpoints belong to different clusters"));
        }
        Ok(())
    }
}

impl EtcdStore {
    /// A client for the members of one cluster. It connects when it is first used, and moves to the
    /// next endpoint when one fails.
    ///
    /// An endpoint is `http://host:port`, `https://host:port`, `host:port`, `unix://path` or
    /// `unixs://path`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a bad endpoint, certificate or key.
    pub fn new(endpoints: impl IntoIterator<Item = impl AsRef<str>>, options: &Options) -> Result<Self> {
        let identity = options.identity.as_ref().map(|(certificate, key)| (&certificate[..], &key[..]));
        let tls = match &options.ca {
            Some(ca) => Some(dial::tls(ca, identity)?),
            None if identity.is_some() => {
                return Err(Error::invalid_input("a client certificate needs a CA certificate"));
            }
            None => None,
        };
        let connect = |endpoint: &str| {
            let name = format!("etcd {}", quoted(endpoint));
            let connection =
                dial::connection(endpoint, tls.as_ref()).map_err(|error| error.context(&name))?;
            Ok(Member { name, connection, is_checked: AtomicBool::new(false) })
        };
        let endpoints: Vec<_> =
            endpoints.into_iter().map(|endpoint| connect(endpoint.as_ref())).collect::<Result<_>>()?;
        if endpoints.is_empty() {
            return Err(Error::invalid_input("etcd needs at least one endpoint"));
        }
        Ok(Self(Arc::new(Inner {
            endpoints,
            preferred: AtomicUsize::new(0),
            page_keys: AtomicUsize::new(32),
            cluster_id: OnceLock::new(),
            timeout: options.timeout.min(MAX_TIMEOUT),
            retries: options.retries,
        })))
    }

    /// Both requests are safe to repeat: a swap that did land finds its own value as a conflict.
    async fn call<In, Out>(&self, method: &'static str, request: In, reply_len: usize) -> Result<Out>
    where
        In: Message + Clone + 'static,
        Out: Message + Default + 'static,
    {
        let this = Arc::clone(&self.0);
        transport::run(async move {
            let limits = Limits { timeout: this.timeout, reply_len };
            let (first, count) = (this.preferred.load(Relaxed), this.endpoints.len());
            let (mut attempts, mut pause) = (0, FIRST_PAUSE);
            loop {
                let position = (first + attempts) % count;
                let member = &this.endpoints[position];
                let error = match this.attempt(member, method, request.clone(), limits).await {
                    Ok(reply) => {
                        this.preferred.store(position, Relaxed);
                        return Ok(reply);
                    }
                    Err(error) => error.context(&member.name),
                };
                attempts += 1;
                if !error.is_retryable() || attempts >= count.saturating_add(this.retries as usize) {
                    return Err(error);
                }
                if attempts >= count {
                    tokio::time::sleep(pause).await;
                    pause = MAX_PAUSE.min(2 * pause);
                }
            }
        })
        .await
    }
}

/// A message that is too large, in either direction, is [`InvalidInput`](ErrorKind::InvalidInput).
fn to_error(status: &Status) -> Error {
    let error = transport::to_error(status);
    let is_size = matches!(status.code(), Code::OutOfRange | Code::InvalidArgument | Code::ResourceExhausted);
    if is_size && status.message().contains("large") {
        error.with_kind(ErrorKind::InvalidInput)
    } else {
        error
    }
}

impl Store for EtcdStore {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        let mut keys = self.0.page_keys.load(Relaxed).min(limit).max(1);
        let reply: RangeReply = loop {
            let reply_len = if keys == 1 { MAX_SINGLE_LEN } else { MAX_PAGE_LEN };
            match self.call(messages::RANGE, messages::page(prefix, after, keys), reply_len).await {
                Err(error) if error.kind() == ErrorKind::InvalidInput && keys > 1 => keys = keys.div_ceil(8),
                reply => break reply?,
            }
        };
        // A connection is made again unseen if its server went away between two calls.
        self.0.check_cluster(&reply.header)?;
        let fitting = USUAL_PAGE_LEN.saturating_mul(reply.kvs.len()) / reply.encoded_len().max(1);
        self.0.page_keys.store(fitting.min(keys.saturating_mul(4)), Relaxed);
        let records = reply.kvs.into_iter().map(Record::from).collect();
        Ok(Page {
            records,
            more: reply.more,
            revision: reply.header.revision,
            remaining: reply.count.try_into().ok(),
        })
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        let reply: TxnReply = self.call(messages::TXN, messages::swap(old, value), MAX_SINGLE_LEN).await?;
        match reply.reply.and_then(|reply| reply.range) {
            _ if reply.succeeded => Ok(Swap::Done),
            Some(mut found) => Ok(found.kvs.pop().map_or(Swap::Deleted, |kv| Swap::Conflict(kv.into()))),
            None => {
                Err(Error::new(ErrorKind::Rejected, "etcd refused a swap without giving the current value"))
            }
        }
    }
}

impl fmt::Debug for EtcdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.endpoints.iter().map(|member| &member.name)).finish()
    }
}
