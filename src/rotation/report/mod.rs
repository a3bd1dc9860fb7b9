//! Saying what a job found, and how far it came.

// Each group imports only from the groups above it.

pub(super) mod codec;
mod problem;
mod verdict;

pub(crate) mod summary;

pub(crate) mod resources;
pub(super) mod sample;

pub(crate) mod census;
pub(super) mod checkpoint;

mod results;

mod display;

pub use self::census::{Census, CensusRow};
pub use self::checkpoint::Checkpoint;
pub use self::problem::{Cause, Problem};
pub use self::results::{Proof, RewriteReport, VerifyReport};
pub use self::summary::Summary;
