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
mod operator;
mod reconcile;

mod run;

#[cfg(test)]
mod simulation;

pub use self::cluster::{ClusterState, ServerState};
pub use self::definition::Plan;
pub use self::operator::Operator;
pub(super) use self::operator::USUAL_TIMEOUT;
pub use self::stage::Stage;
