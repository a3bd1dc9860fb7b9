//! The jobs that go through a store: a census, a rewrite and a verification.

// Each group imports only from the groups above it.

mod options;
mod pace;
mod pressure;

mod page;
pub(crate) mod patience;

mod jobs;

pub(crate) mod judge;
mod visitor;

pub(crate) mod rewrite;
mod verify;

pub use self::jobs::{Progress, Scan};
pub use self::options::RewriteOptions;
pub use self::pace::Cancel;
