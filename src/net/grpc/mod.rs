//! The client for KMS plugins: both APIs, over path and abstract unix sockets. The feature
//! `kms-server` adds `Server`, which makes a plugin of your own service.
//!
//! ```no_run
//! use k8s_enc::config::{KmsConfig, Loader};
//! use k8s_enc::kms::{Kms, Version};
//!
//! // For every `kms` entry of a config file:
//! let reloader = Loader::new().connector(k8s_enc::grpc::connect).watch("enc.yaml")?;
//!
//! // Or for a chain built in code:
//! let entry = KmsConfig::new(Version::V2, "vault", "unix:///run/kms.sock");
//! let kms = Kms::new(&entry.name, k8s_enc::grpc::connect(&entry)?)?;
//! # Ok::<(), k8s_enc::Error>(())
//! ```
//!
//! Calls run on one background thread that this crate starts, so they work under any executor and
//! with [`Op::wait`](crate::Op::wait). A forked child starts a thread and connections of its own.
//!
//! # A plugin that hangs
//!
//! A client holds at most two sockets. When a socket has given no answer for one `timeout`, new calls go to a new
//! one, even if no caller waited that long. A successor at the same address is therefore reached within two
//! timeouts. A socket is also replaced once 1,024 calls on it were given up with no answer in between, which keeps
//! memory flat.
//!
//! # Forks
//!
//! A call that was under way at the fork fails in the child as `Unavailable`, and goes on in the parent. A scan, or
//! a task such as `run()`, does not survive a fork, so start it again. Nor does the thread that times services of
//! your own, so in a child those have to keep their own deadlines.
//!
//! As in any program with threads, a lock that another thread holds at the instant of the fork stays locked in the
//! child. If other threads may be in a call at that time, build a new `Registry` in the child.

mod messages;
#[cfg(all(feature = "kms-server", unix))]
pub(crate) mod server;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::time::{Instant, sleep};
use tonic::transport::Uri;

use self::messages::{
    Data, EncryptReply, StatusReply, V1_VERSION, V1_VERSION_METHOD, V1Request, V2Request, into_secret, wiped,
};
#[cfg(all(feature = "kms-server", unix))]
pub use self::server::{Server, socket::SocketOptions};
use super::transport::{self, Connection, Dial, MAX_TIMEOUT, Stream};
use crate::config::KmsConfig;
use crate::config::file::endpoint::Endpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::kms::service::method;
use crate::kms::{Service, Status, V1Service, V2Service, Version, Wrapped};
use crate::secret::Secret;
use crate::support::escape::quoted;
use crate::support::fork::PerProcess;
use crate::support::sync::locked;

const REDIAL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_REPLY_LEN: usize = 4 << 20;

/// A service that calls the plugin at `entry`'s endpoint.
///
/// The socket need not exist yet. Each call redials a missing or refusing one until `entry`'s
/// timeout, and then fails as [`Unavailable`](ErrorKind::Unavailable).
///
/// All of a process's services with the same socket and the same timeout share one connection.
///
/// # Errors
///
/// [`InvalidInput`](ErrorKind::InvalidInput) if the endpoint is not a `unix:` URL.
pub fn connect(entry: &KmsConfig) -> Result<Service> {
    let name = format!("endpoint {}", quoted(&entry.endpoint));
    let endpoint =
        Endpoint::parse(&entry.endpoint).map_err(|why| Error::invalid_input(format_args!("{name} {why}")))?;
    let timeout = entry.timeout.min(MAX_TIMEOUT);
    let plugin = Plugin {
        name,
        connection: shared_connection(endpoint, timeout),
        timeout,
        is_v1: AtomicBool::new(false),
    };
    let service = match entry.version {
        Version::V1 => Service::v1(plugin),
        Version::V2 => Service::v2(plugin),
    };
    Ok(Service { keeps_deadlines: true, ..service })
}

/// A connection is replaced once it has been silent for a timeout. So entries whose timeouts differ do not share
/// one, or the impatient one would keep cutting off the other's calls.
fn shared_connection(endpoint: Endpoint, timeout: Duration) -> Arc<Connection<Endpoint>> {
    type Connections = HashMap<(Vec<u8>, Duration), Weak<Connection<Endpoint>>>;
    static CONNECTIONS: PerProcess<Mutex<Connections>> = PerProcess::new();

    let connections = CONNECTIONS.get();
    let mut connections = locked(connections.lock());
    if connections.len() == connections.capacity() {
        connections.retain(|_, connection| connection.strong_count() > 0);
    }
    let place = connections.entry((endpoint.address.clone(), timeout)).or_default();
    place.upgrade().unwrap_or_else(|| {
        // Some servers reset a stream whose authority is the socket's path.
        let connection = Arc::new(Connection::new(Uri::from_static("http://localhost"), endpoint));
        *place = Arc::downgrade(&connection);
        connection
    })
}

impl Dial for Endpoint {
    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        transport::dial_unix(&self.address).await
    }
}

struct Plugin {
    name: String,
    connection: Arc<Connection<Endpoint>>,
    timeout: Duration,
    /// Whether Version has answered `v1beta1`.
    is_v1: AtomicBool,
}

impl Plugin {
    async fn call<In, Out>(&self, method: &'static str, request: In) -> Result<Out>
    where
        In: Message + Clone + 'static,
        Out: Message + Default + 'static,
    {
        let (connection, timeout) = (Arc::clone(&self.connection), self.timeout);
        let call = transport::run(async move {
            // The caller's runtime may have another clock.
            let deadline = Instant::now() + timeout;
            let left = || deadline.saturating_duration_since(Instant::now());
            loop {
                match connection
                    .exchange(method, tonic::Request::new(request.clone()), left(), MAX_REPLY_LEN)
                    .await
                {
                    Ok(reply) => return Ok(reply.into_inner()),
                    Err(status) if transport::is_disconnected(&status) && left() > 2 * REDIAL_INTERVAL => {
                        sleep(REDIAL_INTERVAL).await;
                    }
                    Err(status) => return Err(transport::to_error(&status)),
                }
            }
        });
        call.await.map_err(|error| error.context(&self.name))
    }

    async fn call_v1(&self, method: &'static str, data: Bytes) -> Result<Bytes> {
        let request = |data| V1Request { version: V1_VERSION.into(), data };
        if !self.is_v1.load(Ordering::Relaxed) {
            let V1Request { version, .. } = self.call(V1_VERSION_METHOD, request(Bytes::new())).await?;
            if version != V1_VERSION {
                let message = format!("{} has version {}, not {V1_VERSION}", self.name, quoted(&version));
                return Err(Error::new(ErrorKind::Rejected, message));
            }
            self.is_v1.store(true, Ordering::Relaxed);
        }
        self.call(method, request(data)).await.map(|Data { data }| data)
    }
}

impl V1Service for Plugin {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        self.call_v1(method::V1_ENCRYPT, wiped(key)).await.map(Vec::from)
    }

    async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
        self.call_v1(method::V1_DECRYPT, Bytes::copy_from_slice(ciphertext)).await.map(into_secret)
    }
}

impl V2Service for Plugin {
    async fn status(&self) -> Result<Status> {
        let StatusReply { version, healthz, key_id } = self.call(method::V2_STATUS, ()).await?;
        Ok(Status { version, healthz, key_id })
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        let request = V2Request { data: wiped(seed), uid: uid.into(), ..V2Request::default() };
        let EncryptReply { ciphertext, key_id, annotations } = self.call(method::V2_ENCRYPT, request).await?;
        Ok(Wrapped { key_id, ciphertext, annotations })
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        let Wrapped { key_id, ciphertext, annotations } = wrapped.clone();
        let request = V2Request { data: ciphertext.into(), uid: uid.into(), key_id, annotations };
        self.call(method::V2_DECRYPT, request).await.map(|Data { data }| into_secret(data))
    }
}
