//! The one way through a store, and the jobs that take it.
//!
//! A job works on a page of values at a time, in these steps:
//!
//! 1. A [walk](walk) reads the page, and gives a [finding](finding) for each value.
//! 2. The job's policy, a function that does no I/O, says what is to become of each.
//! 3. What is to be written is [resealed](reseal).
//! 4. A [sink](sink) writes it.
//! 5. The walk counts what became of each value, its `Outcome`, in the job's [`Summary`](super::Summary).
//!
//! Each job is a file: `census`, `verify` and `rewrite` here, and `reencrypt` and `repair` in `backup`. A new job is one
//! more, with a policy and a loop over a walk's pages.
//!
//! Each step ends for the whole page before the next begins. So a retry never repeats a write, local ciphers seal a
//! page as one list, and a KMS that fails to wrap is told apart from one that fails to unwrap. Copy `census.rs` for
//! a job that needs no keys, and `verify.rs` for one that does.

// Each group imports only from the groups above it.

mod options;
mod pace;
mod pressure;

mod setup;
pub(crate) mod timeouts;

mod pager;

pub(crate) mod coverage;
mod definitions;
mod retry;

mod bookmark;
pub(crate) mod finding;
pub(crate) mod reseal;
pub(crate) mod sink;

pub(crate) mod walk;

mod census;
pub(crate) mod rewrite;
pub(crate) mod verify;

pub use self::options::RewriteOptions;
pub use self::pace::Cancel;
pub use self::setup::{Progress, Scan};
