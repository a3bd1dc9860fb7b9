//! Envelope encryption through a key management service.
//!
//! A [`Kms`] joins a name to a [`Service`]: a plugin that `grpc::connect` reaches, or your own
//! [`V1Service`] or [`V2Service`]. [`Provider::kms`](crate::Provider::kms) puts it in a chain. A
//! config file's `kms` entries become these by themselves.
//!
//! Nothing here needs a runtime. Call [`refresh`](crate::Transformer::refresh) on the chain every
//! second or so, and KMS v2 follows the plugin's key ID. If nothing does, a read or a write whose
//! Status is out of date asks for itself.
//!
//! # When KMS v2 calls its plugin
//!
//! A Status is **good** when it says `ok`, has version `v2` or `v2beta1` and the same one as before, and has a key
//! ID of 1 to 1,024 bytes; and, if that ID is new, when Encrypt has wrapped a new seed under that same ID.
//!
//! | Matter | Rule |
//! |---|---|
//! | Status is polled | Every 60 s, and every 10 s after a failure. Never for each read |
//! | A value is stale | If its key ID is not that of the last good Status, or it has the older form without a seed (source type 0) |
//! | With no good Status since the start | Reads and writes ask for one, and fail with its error |
//! | While the plugin is down, writes | Go on for 3 minutes from the last good Status, then fail as `Unavailable` |
//! | While the plugin is down, reads | Go on for ever under the current seed, and under a cached one until it expires |
//! | If nothing calls `refresh()` | A read asks for Status itself once the last good one is 60 s old, and a write once the 3 minutes are up |
//! | Other seeds are cached | 24 hours, at most 1,000, by source type, wrapped source, key ID and annotations |
//!
//! Reads that find the Status out of date wait for one call together. If that fails, they go on with the last known
//! key ID, and from then on only one read in 10 s waits for a new try. `now()` and `try_now()` never wait for it,
//! and take the last known key ID.
//!
//! When several reads need the same wrapped key at once, they share one Decrypt. Errors are not cached.
//! `Kms::purge` wipes every unwrapped key.
//!
//! Each read or write returns an `Op`, and a call to the KMS goes on for as long as any `Op` waits for it. If your
//! own service takes calls in turn, behind a lock, do not keep one `Op` unpolled while you await another: the first
//! one's call may hold the lock.
//!
//! When several entries of a chain match a value, it is `Undecryptable` only if none of them failed in another way.
//! A call to a service of your own that outlasts the `timeout`, or that panics, fails as `Unavailable`. A `Service`
//! implements both traits itself, so yours can wrap one to add retries or logging.

mod cache;
mod common;
pub(crate) mod erased;
pub(crate) mod flight;
mod options;
mod probe;
pub(crate) mod service;
mod v1;
mod v2;

use std::fmt;
use std::sync::Arc;

use self::common::Common;
use self::erased::Erased;
pub use self::erased::Service;
pub use self::options::Options;
use self::probe::MaxAge;
pub use self::service::{Status, V1Service, V2Service, Version, Wrapped};
use self::v1::V1;
use self::v2::V2;
use crate::error::{Error, Result};
use crate::format::header::ENCRYPTED;
pub use crate::format::kms_v2::Envelope;
use crate::op::Op;
use crate::value::{Context, Opened, Stored, Unsealed};

/// A KMS provider with its cache and its state. Clones share them.
#[derive(Clone)]
pub struct Kms {
    common: Arc<Common>,
    api: Api,
}

#[derive(Clone)]
enum Api {
    V1(Arc<V1>),
    V2(Arc<V2>),
}

impl Kms {
    /// A provider with the default [`Options`]. The service is not called until it is needed.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `name` is empty, or has a `:` in v2.
    pub fn new(name: &str, service: Service) -> Result<Self> {
        Self::with_options(name, service, Options::new())
    }

    /// A provider with your own [`Options`].
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_options(name: &str, service: Service, options: Options) -> Result<Self> {
        check_name(name, service.version()).map_err(Error::invalid_input)?;
        let prefix = format!("{ENCRYPTED}kms:{}:{name}:", service.version());
        let common =
            Arc::new(Common { name: name.into(), prefix, options, keeps_deadlines: service.keeps_deadlines });
        let api = match service.api {
            Erased::V1(service) => Api::V1(V1::new(common.clone(), service)),
            Erased::V2(service) => Api::V2(V2::new(common.clone(), service)),
        };
        Ok(Self { common, api })
    }

    /// The name in the prefix of its values.
    pub fn name(&self) -> &str {
        &self.common.name
    }

    /// Which API it speaks.
    pub fn version(&self) -> Version {
        match self.api {
            Api::V1(_) => Version::V1,
            Api::V2(_) => Version::V2,
        }
    }

    /// The key ID of the last good Status, which decides what is stale.
    ///
    /// `None` in v1, in decrypt-only mode, and until a Status has been good.
    pub fn key_id(&self) -> Option<String> {
        match &self.api {
            Api::V1(_) => None,
            Api::V2(v2) => v2.seed().map(|seed| seed.key_id.clone()),
        }
    }

    /// Whether the service works. A good answer is reused for 20 s, and a bad one for 3 s.
    ///
    /// It fails as [`Unavailable`](crate::ErrorKind::Unavailable) if the service is down or its Status is
    /// not good, and as [`Rejected`](crate::ErrorKind::Rejected) if it refuses a call or wraps wrongly.
    pub fn check_health(&self) -> Op<()> {
        self.check(MaxAge::HEALTH)
    }

    /// Checks the service now, whatever it said last, and in v2 adopts a changed key ID.
    pub fn poll(&self) -> Op<()> {
        self.check(MaxAge::NONE)
    }

    /// Wipes every unwrapped key and seed, so that each later call needs the service again.
    ///
    /// Calls that are already waiting for the service still keep what it gives them.
    pub fn purge(&self) {
        match &self.api {
            Api::V1(v1) => v1.purge(),
            Api::V2(v2) => v2.purge(),
        }
    }

    fn check(&self, max_age: MaxAge) -> Op<()> {
        match &self.api {
            Api::V1(v1) => v1.check(max_age),
            Api::V2(v2) => v2.check(max_age),
        }
    }

    pub(crate) fn refresh(&self) -> Op<()> {
        match &self.api {
            Api::V1(_) => Op::ready(Ok(())),
            Api::V2(v2) => v2.refresh(),
        }
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.common.prefix
    }

    /// Opens a value without its prefix.
    #[inline]
    pub(crate) fn open(&self, body: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        match &self.api {
            Api::V1(v1) => v1.open(body, cx),
            Api::V2(v2) => v2.open(body, cx),
        }
    }

    /// Appends a value with its prefix, so that room for both is reserved once.
    #[inline]
    pub(crate) fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        match &self.api {
            _ if self.common.options.decrypt_only => {
                Op::ready(Err(Error::invalid_input("the provider is decrypt-only")))
            }
            Api::V1(v1) => v1.seal(plain, cx, out),
            Api::V2(v2) => v2.seal(plain, cx, out),
        }
    }

    /// `None` unless every one of `values` can be sealed without a call to the service.
    pub(crate) fn seal_together(&self, values: &[Unsealed<'_>]) -> Option<Result<Vec<Vec<u8>>>> {
        match &self.api {
            Api::V2(v2) if !self.common.options.decrypt_only => v2.seal_together(values),
            _ => None,
        }
    }
}

impl fmt::Debug for Kms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kms").field(&self.name()).field(&self.version()).finish()
    }
}

pub(crate) fn check_name(name: &str, version: Version) -> Result<(), &'static str> {
    match version {
        _ if name.is_empty() => Err("a KMS provider needs a name"),
        Version::V2 if name.contains(':') => Err("a KMS v2 name cannot contain ':'"),
        _ => Ok(()),
    }
}
