//! Work that is done in the order in which it was asked for, whatever the order in which it is awaited.

use std::future::ready;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::kms::flight::Flights;
use crate::support::sync::locked;

#[derive(Default)]
pub(super) struct Queue {
    /// The tickets that may not have ended yet.
    tickets: Mutex<Range<u64>>,
    /// The work of each ticket, for as long as somebody holds its future.
    flights: Flights<bool>,
}

impl Queue {
    /// Takes a place for `work` now. The future first drives all earlier work that has not been dropped, so one that
    /// nobody polls holds up no other.
    pub(super) fn push<F>(self: &Arc<Self>, work: F) -> impl Future<Output = Result<bool>> + Send + use<F>
    where
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        let mut tickets = locked(self.tickets.lock());
        let (this, ticket) = (Arc::clone(self), tickets.end);
        let own = self.flights.join(&ticket.to_le_bytes(), work);
        tickets.end += 1;
        async move {
            while let Some(earlier) = this.oldest().filter(|&oldest| oldest < ticket) {
                _ = this.flights.join(&earlier.to_le_bytes(), ready(Ok(false))).await;
                let mut tickets = locked(this.tickets.lock());
                tickets.start = tickets.start.max(earlier + 1);
            }
            own.await
        }
    }

    fn oldest(&self) -> Option<u64> {
        locked(self.tickets.lock()).clone().next()
    }
}
