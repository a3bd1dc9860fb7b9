//! What changes from one config to another.

pub(super) mod compare;
pub(super) mod succession;
pub(crate) mod transition;
