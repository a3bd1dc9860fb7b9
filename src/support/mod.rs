//! Helpers that know nothing of Kubernetes, and import nothing else from this crate.

#[cfg(feature = "config")]
pub(crate) mod base64;
pub(crate) mod block;
#[cfg(feature = "config")]
pub(crate) mod buffer;
pub(crate) mod clock;
#[cfg(feature = "compression")]
pub(crate) mod deflate;
#[cfg(feature = "rotation")]
pub(crate) mod draft;
pub(crate) mod escape;
#[cfg(feature = "config")]
pub(crate) mod fork;
#[cfg(any(feature = "config", feature = "metrics"))]
pub(crate) mod hash;
pub(crate) mod process;
pub(crate) mod random;
pub(crate) mod sync;
#[cfg(feature = "config")]
pub(crate) mod text;
pub(crate) mod wiped_box;
