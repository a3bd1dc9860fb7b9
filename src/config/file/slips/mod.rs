//! Naming the ordinary slips by which a file comes to be refused. Nothing here changes a verdict.

// Each group imports only from the groups above it.

mod line;
mod schema;
pub(super) mod text;

mod outline;
mod paste;
pub(super) mod secret;
pub(super) mod wrapper;

mod search;

pub(super) use self::search::{Refusal, first_slip};
