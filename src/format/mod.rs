//! The bytes of a stored value, as far as they can be read without a key.

pub(crate) mod envelope;
pub(crate) mod header;
pub(crate) mod kms_v2;
pub(crate) mod object;
mod printed;
pub(crate) mod protobuf;
