//! The staged plan, and the comparison of configs that it rests on.

mod stage;
mod transition;

mod compare;
mod merge;

mod machine;

mod run;
mod state;

pub use self::compare::{Hazard, HazardKind, compare};
pub use self::machine::Plan;
pub use self::run::Operator;
pub use self::stage::Stage;
