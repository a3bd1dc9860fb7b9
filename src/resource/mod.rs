//! From an etcd key to the resource that is stored under it.
//!
//! A config names resources, such as `secrets`, while a store has only keys, such as
//! `/registry/secrets/default/db`. A [`Layout`] says which resource a key belongs to. Use one to
//! [encrypt by key](crate::config::ByKey), or to rotate the keys of a store.

pub(crate) mod builtin;
mod cover;
mod index;
mod kinds;
pub(crate) mod layout;
mod name;
mod slip;

#[cfg(feature = "rotation")]
pub(crate) use self::cover::could_be_built_in;
pub(crate) use self::cover::may_cover;
pub(crate) use self::index::Index;
pub(crate) use self::kinds::of_kind;
pub use self::layout::{KcpLayout, KubernetesLayout, Layout, Location, Object};
pub(crate) use self::name::{RawResource, Resource};
pub(crate) use self::slip::{Slip, is_singular_of};
