//! Where a transformer gets its registry for each call.

use super::registry::Registry;
use super::reload::Reloader;

#[derive(Clone, Debug)]
pub(super) enum Source {
    /// A reloader may have replaced it since.
    Kept(Registry),
    Live(Reloader),
}

/// A registry, lent for one call.
#[derive(Clone, Copy)]
pub(super) struct Lent<'a> {
    pub(super) registry: &'a Registry,
    /// False if it was in force when the call began.
    pub(super) is_kept: bool,
}

impl Source {
    #[inline(always)]
    pub(super) fn lend<T>(&self, call: impl FnOnce(Lent<'_>) -> T) -> T {
        let current;
        call(match self {
            Self::Kept(registry) => Lent { registry, is_kept: true },
            Self::Live(reloader) => {
                current = reloader.0.current.load();
                Lent { registry: &current, is_kept: false }
            }
        })
    }

    /// The registry to read a whole list with.
    pub(super) fn registry(&self) -> Registry {
        self.lend(|lent| lent.registry.clone())
    }
}
