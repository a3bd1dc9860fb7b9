//! Resources: their names, the built-in ones, and the etcd keys under which they are stored.

pub(crate) mod builtin;
#[cfg(feature = "rotation")]
pub(crate) mod layout;
mod name;

pub(crate) use self::name::Resource;
