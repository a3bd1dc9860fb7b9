//! The bytes of a stored value, as far as they can be read without a key.

#[cfg(feature = "compression")]
pub(crate) mod content;
pub(crate) mod envelope;
#[cfg(feature = "compression")]
pub(crate) mod frame;
pub(crate) mod header;
pub(crate) mod kms_v2;
pub(crate) mod object;
mod printed;
pub(crate) mod protobuf;
#[cfg(feature = "config")]
pub(crate) mod type_meta;
