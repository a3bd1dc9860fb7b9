//! The staged plan, and the comparison of configs that it rests on.

// Each group imports only from the groups above it.

mod binding;
mod stage;
mod transition;

mod compare;
mod merge;

pub(super) mod files;

mod state;

mod machine;

mod operator;

mod run;

pub use self::compare::{Hazard, HazardKind, compare, hazards_to_json};
pub use self::machine::Plan;
pub use self::operator::Operator;
pub use self::stage::Stage;
