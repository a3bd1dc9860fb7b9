//! What a rotation reads and writes.

mod interface;
mod memory;

pub use self::interface::{Page, Record, Store, Swap};
pub use self::memory::MemoryStore;
