//! From etcd key to resource.

mod kcp;
mod kubernetes;
mod location;

pub use self::kcp::KcpLayout;
pub use self::kubernetes::KubernetesLayout;
pub(crate) use self::location::is_label;
pub use self::location::{Layout, Location, Object};
