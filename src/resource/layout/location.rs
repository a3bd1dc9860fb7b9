//! What an etcd key holds.

use std::borrow::Cow;
use std::sync::Arc;

/// Maps etcd keys to resources. Never guess: a wrong resource means the wrong encryption key.
///
/// ```
/// use k8s_enc::resource::{KubernetesLayout, Layout, Location, Object};
///
/// /// Kubernetes, and one aggregated API that keeps its objects elsewhere.
/// struct WithWidgets(KubernetesLayout);
///
/// impl Layout for WithWidgets {
///     fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
///         if key.starts_with(b"/widgets/") {
///             return Location::Object(Object::new("widgets.example.com"));
///         }
///         self.0.locate(key)
///     }
/// }
/// ```
pub trait Layout: Send + Sync {
    /// What `key` holds.
    fn locate<'k>(&self, key: &'k [u8]) -> Location<'k>;

    /// The prefixes that make up the whole store, each ending in `/`.
    ///
    /// The default, `/`, takes in every key that an API server can write, whatever its root.
    fn prefixes(&self) -> Vec<String> {
        vec!["/".into()]
    }

    /// The one prefix under which all of `resource` lies, if there is one. It lets a scan that is
    /// narrowed to some resources skip the rest.
    fn prefix_of(&self, resource: &str) -> Option<String> {
        _ = resource;
        None
    }

    /// The prefix under which the API server itself keeps `resource`, though copies may lie elsewhere. A job finds the
    /// servers' Leases by it, and notices that it would not read a resource. The default is [`prefix_of`](Self::prefix_of).
    fn home_of(&self, resource: &str) -> Option<String> {
        self.prefix_of(resource)
    }

    /// Tells this layout, with its settings, from others. A checkpoint holds it, and is refused by a
    /// scan whose layout gives another. Keep it the same across your releases.
    fn id(&self) -> String {
        "custom".into()
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<L: Layout + ?Sized> Layout for $pointer {
            fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
                (**self).locate(key)
            }

            fn prefixes(&self) -> Vec<String> {
                (**self).prefixes()
            }

            fn prefix_of(&self, resource: &str) -> Option<String> {
                (**self).prefix_of(resource)
            }

            fn home_of(&self, resource: &str) -> Option<String> {
                (**self).home_of(resource)
            }

            fn id(&self) -> String {
                (**self).id()
            }
        }
    )*};
}

forward!(&L, Box<L>, Arc<L>);

/// The result of [`Layout::locate`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location<'k> {
    /// An object of a REST resource.
    Object(Object<'k>),
    /// The bookkeeping of the API server, of kine or of k3s, which is never encrypted, even under `*.*`.
    Internal,
    /// Not known. A rotation reports the key and leaves it alone, and
    /// [`ByKey`](crate::config::ByKey) refuses it if the config may cover it.
    Unmapped,
}

/// Where an object belongs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object<'k> {
    /// As a config names it: `secrets`, `deployments.apps`.
    pub resource: Cow<'k, str>,
    /// Its namespace, if it has one.
    pub namespace: Option<&'k str>,
    /// Its logical cluster, in kcp.
    pub cluster: Option<&'k str>,
    /// Set if the resource was read from the shape of the key alone. An aggregated API server writes
    /// keys of the same shape, so only a definition under this root shows whose the object is.
    pub(crate) custom_root: Option<&'k str>,
}

impl<'k> Object<'k> {
    /// An object with no namespace and no cluster. Set those fields if it has them.
    pub fn new(resource: impl Into<Cow<'k, str>>) -> Self {
        Self { resource: resource.into(), namespace: None, cluster: None, custom_root: None }
    }
}
