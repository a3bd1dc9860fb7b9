//! The jobs that go through a store: a census, a rewrite and a verification.

// Each group imports only from the groups above it.

pub(super) mod checkpoint;
pub(super) mod scope;
pub(super) mod summary;

mod judge;
pub(super) mod settings;

pub(super) mod pace;
pub(super) mod walk;

pub(super) mod census;
mod replace;
pub(super) mod verify;

pub(super) mod rewrite;
