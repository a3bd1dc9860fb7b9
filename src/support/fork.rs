//! Keeping a forked child away from what belongs to its parent.
//!
//! A child has a copy of its parent's memory and shares its sockets, but has none of its other threads.

use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arc_swap::ArcSwapOption;

use super::process;

/// A value that only the process that made it can reach or drop.
pub(crate) struct NotInherited<T> {
    owner: u32,
    /// Taken only by `drop`.
    value: Option<T>,
}

impl<T> NotInherited<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { owner: process::id(), value: Some(value) }
    }

    /// `None` in a forked child.
    pub(crate) fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.owner == process::id())
    }
}

/// For a future that waits for another thread. It gives `None` in a forked child, which has no such thread.
impl<F: Future + Unpin> Future for NotInherited<F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { owner, value } = self.get_mut();
        match value {
            Some(future) if *owner == process::id() => Pin::new(future).poll(cx).map(Some),
            _ => Poll::Ready(None),
        }
    }
}

impl<T> Drop for NotInherited<T> {
    fn drop(&mut self) {
        if self.get().is_none() {
            mem::forget(self.value.take());
        }
    }
}

/// A value that each process makes for itself on first use.
///
/// It takes no lock, since a lock that another thread holds during a fork is never released in the child.
pub(crate) struct PerProcess<T>(ArcSwapOption<NotInherited<Arc<T>>>);

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    pub(crate) fn get(&self) -> Arc<T>
    where
        T: Default,
    {
        let Ok(value) = self.get_or_make(|| Ok::<_, Infallible>(T::default()));
        value
    }

    /// A failure is not kept. If threads race, each runs `make`, and all get the same value.
    pub(crate) fn get_or_make<E>(&self, make: impl Fn() -> Result<T, E>) -> Result<Arc<T>, E> {
        loop {
            let current = self.0.load();
            if let Some(value) = current.as_deref().and_then(NotInherited::get) {
                return Ok(Arc::clone(value));
            }
            self.0.compare_and_swap(&current, Some(Arc::new(NotInherited::new(Arc::new(make()?)))));
        }
    }
}
