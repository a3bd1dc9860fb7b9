//! What changes from one config to another.

pub(super) mod compare;
pub(crate) mod succession;
pub(crate) mod transition;
