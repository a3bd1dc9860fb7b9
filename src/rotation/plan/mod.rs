//! The staged plan, and the comparison of configs that it rests on.

// Each group imports only from the groups above it.

mod binding;
mod stage;
mod time;
mod transition;

mod compare;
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
pub use self::compare::{Hazard, HazardKind, compare};
pub use self::definition::Plan;
pub use self::operator::Operator;
pub use self::stage::Stage;
