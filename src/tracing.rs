//! Logs through the `tracing` crate, under the target `k8s_enc`.
//!
//! | Level | Event |
//! |---|---|
//! | `WARN` | A read, a write, a KMS call or a reload failed, a plugin named an invalid key ID, or a config has a warning |
//! | `INFO` | A config came into force |
//! | `DEBUG` | A KMS call succeeded, a plugin named its key, or a key was not in the cache |
//! | `TRACE` | A read or a write succeeded |
//!
//! Each event is in the span of the call that caused it. None holds a key or plaintext, and etcd keys
//! and stored names are escaped. Where several entries of a chain match a value, each one that fails
//! is logged, even if a later one opens the value.
//!
//! ```
//! # #[cfg(feature = "config")] {
//! use std::sync::Arc;
//! use k8s_enc::{config::Loader, tracing::Tracing};
//!
//! let loader = Loader::new().observer(Arc::new(Tracing));
//! # }
//! ```
//!
//! To keep metrics too, give the loader a closure that passes each event to both observers.

use tracing::{debug, info, trace, warn};

use crate::observe::{Direction, Event, Observer};
use crate::support::escape::Escaped;

const TARGET: &str = "k8s_enc";

/// An [`Observer`] that logs each event through version 0.1 of `tracing`. Your subscriber chooses the levels.
#[derive(Clone, Debug)]
pub struct Tracing;

impl Observer for Tracing {
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Transformed { resource, etcd_key, direction, prefix, elapsed, error, .. } => {
                let (resource, etcd_key, prefix) =
                    (shown(resource), Escaped(etcd_key), shown(prefix.unwrap_or_default()));
                let verb = match direction {
                    Direction::FromStorage => "read",
                    Direction::ToStorage => "write",
                };
                match error {
                    Some(error) => {
                        warn!(target: TARGET, %resource, %etcd_key, %prefix, kind = ?error.kind(), %error, "a {verb} failed");
                    }
                    None => {
                        trace!(target: TARGET, %resource, %etcd_key, %prefix, ?elapsed, "a {verb} succeeded")
                    }
                }
            }
            Event::FrameRefused { resource, etcd_key, error } => {
                warn!(target: TARGET, resource = %shown(resource), etcd_key = %Escaped(etcd_key), kind = ?error.kind(), %error, "a read failed");
            }
            Event::KmsCalled { provider, method, elapsed, error: Some(error) } => {
                warn!(target: TARGET, provider = %shown(provider), method, ?elapsed, kind = ?error.kind(), %error, "a KMS call failed");
            }
            Event::KmsCalled { provider, method, elapsed, error: None } => {
                debug!(target: TARGET, provider = %shown(provider), method, ?elapsed, "a KMS call succeeded");
            }
            Event::KmsStatus { provider, key_id, valid: true } => {
                debug!(target: TARGET, provider = %shown(provider), key_id = %shown(key_id), "a KMS named its key");
            }
            Event::KmsStatus { provider, key_id, valid: false } => {
                warn!(target: TARGET, provider = %shown(provider), len = key_id.len(), "a KMS named an invalid key ID");
            }
            Event::KmsCacheMissed { provider } => {
                debug!(target: TARGET, provider = %shown(provider), "a key was not in the cache");
            }
            Event::ConfigLoaded { hash, warnings } => {
                info!(target: TARGET, hash, "a config came into force");
                warnings
                    .iter()
                    .for_each(|warning| warn!(target: TARGET, hash, %warning, "the config has a warning"));
            }
            Event::Reloaded { error: Some(error) } => {
                warn!(target: TARGET, %error, "a reload failed, so the last good config stays");
            }
            // These add nothing to the events above.
            Event::Reloaded { error: None }
            | Event::Framed { .. }
            | Event::KmsUsed { .. }
            | Event::KmsCacheChanged { .. }
            | Event::DataKeyGenerated { .. } => {}
        }
    }
}

fn shown(text: &str) -> Escaped<'_> {
    Escaped(text.as_bytes())
}
