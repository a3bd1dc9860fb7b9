//! Random bytes from the operating system.
//!
//! Each draw asks the system. Nothing is kept in this process's memory, so neither a forked child nor
//! another thread can repeat a nonce, and a new thread needs no memory of its own to draw one.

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
