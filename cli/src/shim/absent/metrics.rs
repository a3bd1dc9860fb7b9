//! Takes the place of `metrics.rs` when the example is built without the feature `metrics`.

use std::sync::Arc;

use k8s_enc::{Event, Observer};

use crate::common::Result;

pub(crate) enum Metrics {}

impl Metrics {
    pub(crate) fn install(_: &str) -> Result<Arc<Self>> {
        Err("--health-listen: this build has no metrics; build it with --features metrics".into())
    }

    pub(crate) fn render(&self) -> String {
        match *self {}
    }
}

impl Observer for Metrics {
    fn observe(&self, _: &Event<'_>) {}
}
