//! Where a transformer gets its registry for each call.

use super::registry::Registry;
use super::reload::Reloader;
use crate::op::Op;
use crate::value::{Context, Plaintext};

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

    /// The look at the file that a write has to wait for, if nothing has driven the reloader for long.
    #[inline]
    pub(super) fn overdue_look(&self) -> Option<Op<()>> {
        match self {
            Self::Live(reloader) if reloader.0.is_neglected() => Some(reloader.0.clone().catch_up()),
            _ => None,
        }
    }

    /// The registry to read a whole list with.
    pub(super) fn registry(&self) -> Registry {
        self.lend(|lent| lent.registry.clone())
    }
}

/// Seals after `look`. A caller that cannot wait goes on with the config in force.
#[cold]
pub(super) fn after(
    look: Op<()>,
    seal: impl FnOnce(&[u8], &Context<'_>) -> Op<Vec<u8>> + Send + 'static,
    plain: &[u8],
    cx: &Context<'_>,
) -> Op<Vec<u8>> {
    let (plain, etcd_key) = (Plaintext::from(plain), cx.key().to_vec());
    Op::deferred(|may_wait| {
        let look = if may_wait { look } else { Op::ready(Ok(())) };
        look.then_op(move |_| seal(&plain, &Context::new(&etcd_key)))
    })
}
