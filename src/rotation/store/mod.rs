//! What a rotation reads and writes.

mod id;
mod interface;
mod memory;
mod scope;

pub use self::id::StoreId;
pub(crate) use self::interface::USUAL_CONCURRENCY;
pub use self::interface::{Page, Record, Store, Swap};
pub use self::memory::MemoryStore;
pub use self::scope::Scope;
