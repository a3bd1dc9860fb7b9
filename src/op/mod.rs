//! Return types that serve sync and async callers alike.

mod list;
mod single;
mod waiting;

pub use self::list::ListOp;
pub(crate) use self::list::Step;
pub use self::single::Op;
pub(crate) use self::single::{State, all};
pub(crate) use self::waiting::Needs;
