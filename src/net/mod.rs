//! Everything that speaks gRPC: the transport, and the KMS and etcd protocols on top of it.

#[doc(hidden)]
pub(crate) mod transport;

#[cfg(feature = "etcd-no-provider")]
pub mod etcd;
#[cfg(feature = "grpc")]
pub mod grpc;
