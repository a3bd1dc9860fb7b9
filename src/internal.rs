//! What the program `k8s-enc` and the benchmarks share with this crate. It is not a part of the API, and any
//! release may change it.

pub use crate::chain::selector::{Matches, Selector};
#[cfg(feature = "etcd-no-provider")]
pub use crate::net::etcd::{
    endpoint::Endpoint,
    tls::Tls,
    trust::{Certificates, authorities, certified, roots, valid_certificates},
};
#[cfg(all(feature = "kms-server", unix))]
pub use crate::net::grpc::server::{
    authority::hide_authority,
    socket::{SocketFile, listen},
};
#[cfg(any(feature = "grpc", feature = "etcd-no-provider"))]
pub use crate::net::transport::{Dial, Stream};
#[cfg(feature = "rotation")]
pub use crate::support::escape::counted;
