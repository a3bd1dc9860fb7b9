//! Saying what a job found, and how far it came.

// Each group imports only from the groups above it.

pub(super) mod codec;
mod problem;
pub(crate) mod verdict;

pub(crate) mod summary;

pub(super) mod sample;
pub(crate) mod survey;

pub(crate) mod census;
pub(super) mod checkpoint;

mod results;

mod display;

pub use self::census::{Census, CensusRow};
pub use self::checkpoint::Checkpoint;
pub use self::problem::{Cause, Problem};
pub use self::results::{Proof, RewriteReport, VerifyReport};
pub use self::summary::Summary;
pub use self::verdict::error_to_json;
