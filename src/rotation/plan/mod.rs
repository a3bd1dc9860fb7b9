//! The staged plan.

// Each group imports only from the groups above it.

mod binding;
mod stage;
mod time;

mod merge;

mod files;

mod cluster;
mod definition;

mod state;

mod checks;
mod leases;
mod operator;
mod reconcile;

mod run;

#[cfg(test)]
mod simulation;

pub(super) use self::checks::check_one_store;
pub(super) use self::cluster::Signs;
pub use self::cluster::{ClusterState, ServerState};
pub use self::definition::Plan;
pub(super) use self::leases::Leases;
pub use self::operator::Operator;
pub(super) use self::operator::USUAL_TIMEOUT;
pub use self::stage::Stage;
pub(super) use self::time::RealTime;
