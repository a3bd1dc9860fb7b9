//! Random bytes from the operating system.
//!
//! Nothing is buffered in this process's own memory, so a forked child cannot repeat its parent.

/// Why the system gave no random bytes.
pub(crate) struct NoRandom(pub(crate) getrandom::Error);

/// Where a provider's nonces come from. Only `testing` can choose anything but the system.
#[derive(Clone)]
pub(crate) enum Random {
    System,
    #[cfg(feature = "testing")]
    Seeded(std::sync::Arc<Fill>),
}

#[cfg(feature = "testing")]
type Fill = dyn Fn(&mut [u8]) + Send + Sync;

impl Random {
    #[inline]
    pub(crate) fn fill(&self, buffer: &mut [u8]) -> Result<(), NoRandom> {
        match self {
            Self::System if vdso::fill(buffer) => Ok(()),
            Self::System => getrandom::fill(buffer).map_err(NoRandom),
            #[cfg(feature = "testing")]
            Self::Seeded(fill) => {
                fill(buffer);
                Ok(())
            }
        }
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&self) -> Result<[u8; N], NoRandom> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }
}

/// The kernel's generator without a system call (Linux 6.11 and later). The kernel clears its state
/// on a fork and reseeds it after a virtual machine is cloned.
#[cfg(all(feature = "vdso", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod vdso {
    use std::cell::RefCell;
    use std::sync::LazyLock;

    use vdso_rng::{LocalState, Pool};

    static POOL: LazyLock<Option<Pool>> = LazyLock::new(|| Pool::new().ok());

    thread_local! {
        static STATE: RefCell<Option<LocalState<'static>>> =
            RefCell::new(POOL.as_ref().and_then(|pool| LocalState::new(pool).ok()));
    }

    /// False if the generator is missing or failed, or if this thread is exiting.
    #[inline]
    pub(super) fn fill(buffer: &mut [u8]) -> bool {
        let filled = STATE.try_with(|state| state.try_borrow_mut().ok()?.as_mut()?.fill(buffer, 0).ok());
        filled == Ok(Some(()))
    }
}

#[cfg(not(all(
    feature = "vdso",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod vdso {
    pub(super) fn fill(_: &mut [u8]) -> bool {
        false
    }
}
