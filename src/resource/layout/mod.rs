//! From etcd key to resource.

mod kcp;
mod kubernetes;
mod location;
mod locator;
mod path;

pub use self::kcp::KcpLayout;
pub use self::kubernetes::KubernetesLayout;
pub use self::location::{Layout, Location, Object};
pub(crate) use self::locator::{ListLocator, Locator};
#[cfg(feature = "rotation")]
pub(crate) use self::path::{is_k3s_bootstrap, is_label};
