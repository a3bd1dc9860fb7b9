//! gRPC as bare bytes.

mod client;
mod proxy;

pub use self::client::{Call, Client, RUNTIME, Reply, field, framed, head, integer};
pub use self::proxy::{Action, Proxy};
