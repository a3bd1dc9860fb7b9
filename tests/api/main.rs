//! The public API, with nothing but this process.

use testkit::support;

mod calls;
mod chain;
mod envelope;
mod generate;
mod lists;
mod properties;
mod traits;

#[cfg(feature = "config")]
mod by_key;
#[cfg(feature = "config")]
mod by_kind;
#[cfg(feature = "compression")]
mod compression;
#[cfg(feature = "config")]
mod config;
#[cfg(feature = "config")]
mod corpus;
mod kms;
mod kms_faults;
mod kms_hosts;
#[cfg(all(feature = "kms-server", unix))]
mod kms_server;
#[cfg(all(feature = "config", feature = "metrics"))]
mod metrics;
#[cfg(feature = "config")]
mod names;
#[cfg(feature = "config")]
mod reload;
#[cfg(feature = "config")]
mod reload_control;
#[cfg(feature = "config")]
mod reload_safety;
#[cfg(feature = "rotation")]
mod rotation;
#[cfg(feature = "config")]
mod saved_files;
#[cfg(feature = "config")]
mod slips;
#[cfg(feature = "rotation")]
mod stored_data;
#[cfg(all(feature = "config", feature = "tracing"))]
mod tracing;
