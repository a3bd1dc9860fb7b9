//! A bound on what the compression frames of one list inflate to.

#![cfg_attr(not(feature = "compression"), allow(dead_code, reason = "only that layer draws on one"))]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};

/// How many more bytes the frames of one list may inflate to.
pub(crate) struct Allowance {
    limit: usize,
    /// It is made on first use, since most lists have no frame.
    left: OnceLock<Arc<AtomicUsize>>,
}

impl Allowance {
    pub(crate) const DEFAULT_LIMIT: usize = 512 << 20;

    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, left: OnceLock::new() }
    }

    /// The same allowance, for a value that has to wait.
    pub(crate) fn share(&self) -> Self {
        Self { limit: self.limit, left: Arc::clone(self.left()).into() }
    }

    fn left(&self) -> &Arc<AtomicUsize> {
        self.left.get_or_init(|| Arc::new(self.limit.into()))
    }

    pub(crate) fn take(&self, len: usize) -> Result<()> {
        let taken =
            self.left().fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(len));
        taken.map(drop).map_err(|_| {
            Error::invalid_input(format_args!(
                "its list would inflate to more than the limit of {} bytes; read fewer values at once",
                self.limit
            ))
        })
    }
}
