//! Placeholder.

#![forbid(unsafe_code)]
#![warn(missing_docs, clippy::missing_errors_doc)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

// Each group imports only from the groups above it.

mod clock;
mod error;
mod escape;
#[cfg(any(feature = "config", feature = "metrics"))]
mod hash;
mod protobuf;
mod sync;

mod context;
mod envelope;
mod random;

mod header;
mod object;
mod observe;
mod op;
mod secret;
mod value;

mod cipher;
mod transformer;

pub mod kms;

mod provider;

mod chain;

#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "rotation")]
pub mod rotation;
#[cfg(any(feature = "grpc", feature = "etcd"))]
mod transport;

#[cfg(feature = "etcd")]
pub mod etcd;
#[cfg(feature = "grpc")]
pub mod grpc;
#[cfg(feature = "metrics")]
pub mod metrics;

pub use crate::chain::Chain;
pub use crate::clock::Clock;
pub use crate::context::{Context, ContextBuf};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::header::Header;
pub use crate::observe::{Direction, Event, Observer};
pub use crate::op::Op;
pub use crate::provider::Provider;
pub use crate::secret::{Key, Secret};
pub use crate::transformer::Transformer;
pub use crate::value::{MAX_VALUE_LEN, Opened, Plaintext, Stored};
