//! The public API, with nothing but this process.

#[path = "../support/mod.rs"]
mod support;

mod chain;
mod properties;
mod traits;

#[cfg(feature = "config")]
mod config;
#[cfg(feature = "config")]
mod corpus;
#[cfg(feature = "testing")]
mod kms;
#[cfg(all(feature = "config", feature = "testing", feature = "metrics"))]
mod metrics;
#[cfg(all(feature = "config", feature = "testing"))]
mod reload;
#[cfg(all(feature = "rotation", feature = "testing"))]
mod rotation;
#[cfg(feature = "config")]
mod saved_files;
#[cfg(all(feature = "rotation", feature = "testing"))]
mod stored_data;
