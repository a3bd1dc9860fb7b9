//! A service of either API, whatever its type.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::service::{Status, V1Service, V2Service, Version, Wrapped};
use crate::error::{Error, Result};
use crate::secret::Secret;

/// A [`V1Service`] or a [`V2Service`]. Clones share it.
///
/// It implements both traits, so a service of your own can wrap it. A call of the API that it does not have fails as
/// [`InvalidInput`](crate::ErrorKind::InvalidInput).
#[derive(Clone)]
pub struct Service {
    pub(crate) api: Erased,
    /// Whether it ends each call in time by itself, as the client for plugins does.
    pub(crate) keeps_deadlines: bool,
}

#[derive(Clone)]
pub(crate) enum Erased {
    V1(Arc<dyn DynV1>),
    V2(Arc<dyn DynV2>),
}

impl Service {
    /// A service with the v1 API.
    pub fn v1(service: impl V1Service) -> Self {
        Self { api: Erased::V1(Arc::new(service)), keeps_deadlines: false }
    }

    /// A service with the v2 API.
    pub fn v2(service: impl V2Service) -> Self {
        Self { api: Erased::V2(Arc::new(service)), keeps_deadlines: false }
    }

    /// Which API it has.
    pub fn version(&self) -> Version {
        match self.api {
            Erased::V1(_) => Version::V1,
            Erased::V2(_) => Version::V2,
        }
    }

    fn as_v1(&self) -> Result<&dyn DynV1> {
        match &self.api {
            Erased::V1(service) => Ok(&**service),
            Erased::V2(_) => Err(Error::invalid_input("a v2 service was given a v1 call")),
        }
    }

    fn as_v2(&self) -> Result<&dyn DynV2> {
        match &self.api {
            Erased::V1(_) => Err(Error::invalid_input("a v1 service was given a v2 call")),
            Erased::V2(service) => Ok(&**service),
        }
    }
}

impl V1Service for Service {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        self.as_v1()?.encrypt(key).await
    }

    async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
        self.as_v1()?.decrypt(ciphertext).await
    }
}

impl V2Service for Service {
    async fn status(&self) -> Result<Status> {
        self.as_v2()?.status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        self.as_v2()?.encrypt(seed, uid).await
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        self.as_v2()?.decrypt(wrapped, uid).await
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Service").field(&self.version()).finish()
    }
}

/// [`V1Service`] in a form that can stand behind `dyn`. None of its code runs before the first poll.
pub(crate) trait DynV1: Send + Sync {
    fn encrypt<'a>(&'a self, key: &'a Secret) -> BoxFuture<'a, Result<Vec<u8>>>;
    fn decrypt<'a>(&'a self, ciphertext: &'a [u8]) -> BoxFuture<'a, Result<Secret>>;
}

impl<S: V1Service> DynV1 for S {
    fn encrypt<'a>(&'a self, key: &'a Secret) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async { V1Service::encrypt(self, key).await })
    }

    fn decrypt<'a>(&'a self, ciphertext: &'a [u8]) -> BoxFuture<'a, Result<Secret>> {
        Box::pin(async { V1Service::decrypt(self, ciphertext).await })
    }
}

/// [`V2Service`] in a form that can stand behind `dyn`.
pub(crate) trait DynV2: Send + Sync {
    fn status(&self) -> BoxFuture<'_, Result<Status>>;
    fn encrypt<'a>(&'a self, seed: &'a Secret, uid: &'a str) -> BoxFuture<'a, Result<Wrapped>>;
    fn decrypt<'a>(&'a self, wrapped: &'a Wrapped, uid: &'a str) -> BoxFuture<'a, Result<Secret>>;
}

impl<S: V2Service> DynV2 for S {
    fn status(&self) -> BoxFuture<'_, Result<Status>> {
        Box::pin(async { V2Service::status(self).await })
    }

    fn encrypt<'a>(&'a self, seed: &'a Secret, uid: &'a str) -> BoxFuture<'a, Result<Wrapped>> {
        Box::pin(async { V2Service::encrypt(self, seed, uid).await })
    }

    fn decrypt<'a>(&'a self, wrapped: &'a Wrapped, uid: &'a str) -> BoxFuture<'a, Result<Secret>> {
        Box::pin(async { V2Service::decrypt(self, wrapped, uid).await })
    }
}
