//! The jobs that go through a store: a census, a rewrite and a verification.

// Each group imports only from the groups above it.

pub(super) mod codec;
mod order;
mod problem;
mod scope;
pub(super) mod verdict;

pub(super) mod summary;

pub(super) mod cancel;
pub(super) mod checkpoint;

mod pace;
mod pager;
pub(super) mod patience;
mod pressure;

pub(super) mod survey;

mod advice;
pub(super) mod json;
mod key_ids;
mod open;
mod settings;

mod definitions;
pub(super) mod sample;
mod unmapped;
mod visitor;

mod judge;

mod census;
mod force;
mod replace;
mod report;
mod verify;

pub(super) mod rewrite;

mod jobs;

#[cfg(all(feature = "backup", unix))]
mod for_backups;

pub use self::cancel::Cancel;
pub use self::census::{Census, CensusRow};
pub use self::checkpoint::Checkpoint;
pub use self::jobs::Scan;
pub use self::json::error_to_json;
pub use self::problem::{Cause, Problem};
pub use self::report::{RewriteOptions, RewriteReport};
pub use self::scope::Scope;
pub use self::settings::Progress;
pub use self::summary::Summary;
pub use self::verify::{Proof, VerifyReport};
#[cfg(all(feature = "backup", unix))]
pub(crate) use self::{census::CensusCounter, json::with_verdict};
