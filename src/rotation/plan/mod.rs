//! The staged plan, and the comparison of configs that it rests on.

// Each group imports only from the groups above it.

mod binding;
mod stage;
mod time;
mod transition;

mod compare;
mod merge;

pub(super) mod files;

mod sighting;
mod state;

mod machine;

mod checks;
mod operator;
mod reconcile;

mod run;

#[cfg(test)]
mod simulation;

pub use self::compare::{Hazard, HazardKind, compare, hazards_to_json};
pub use self::machine::Plan;
pub use self::operator::Operator;
pub use self::sighting::{ServerState, Sighting};
pub use self::stage::Stage;
