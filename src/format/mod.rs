//! The bytes of a stored value, as far as they can be read without a key.

pub(crate) mod envelope;
pub(crate) mod header;
pub(crate) mod object;
pub(crate) mod protobuf;
