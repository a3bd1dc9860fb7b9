//! Return types that serve sync and async callers alike.

mod list;
mod needs;
mod single;
mod waiting;

pub use self::list::ListOp;
pub(crate) use self::needs::Needs;
pub use self::single::Op;
pub(crate) use self::single::all;
