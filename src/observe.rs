//! A hook for metrics, logs and traces.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::support::clock::HAS_CLOCK;

/// Is told what chains, KMS providers and reloaders do. A closure will serve, if its
/// argument's type is written out: `|event: &Event<'_>| …`.
///
/// It is called on the hot path, so it should be quick. Without one, nothing is timed.
pub trait Observer: Send + Sync {
    /// Takes note of `event`. Ignore the variants that you do not know.
    fn observe(&self, event: &Event<'_>);
}

impl<F: Fn(&Event<'_>) + Send + Sync> Observer for F {
    fn observe(&self, event: &Event<'_>) {
        self(event);
    }
}

/// Whether a value was read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// A read.
    FromStorage,
    /// A write.
    ToStorage,
}

/// The form that a plaintext has beneath its encryption, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Framing {
    /// It is compressed, in a frame.
    Deflated,
    /// It is in a frame as it is, because it did not shrink or it starts as a frame does.
    Stored,
    /// It has no frame, and is shorter than its rule's least size.
    TooShort,
    /// It has no frame, and is longer than a frame may inflate to.
    TooLong,
    /// It has no frame, and would get one if it were written now.
    NotYet,
}

/// Something that happened. No event holds a key or plaintext.
///
/// Key IDs are a plugin's or a stored value's own text, so escape them before you print them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An entry of a chain read or wrote a value, or failed to; or no entry matched.
    ///
    /// Of a resource that no rule of the config covers, only the failures are reported.
    #[non_exhaustive]
    Transformed {
        /// The resource that the chain was looked up for; empty if the etcd key belongs to none.
        resource: &'a str,
        /// The value's etcd key. Escape it before you print it.
        etcd_key: &'a [u8],
        /// Read or write.
        direction: Direction,
        /// The entry's prefix, which is empty for identity. `None` if no entry was tried.
        prefix: Option<&'a str>,
        /// The key's name, for aescbc, aesgcm and secretbox.
        key_name: Option<&'a str>,
        /// How long it took. Values that a list seals together each get an equal share.
        elapsed: Duration,
        /// Why it failed.
        error: Option<&'a Error>,
    },
    /// The compression layer read or wrote a value that has a frame, or whose resource it compresses.
    #[non_exhaustive]
    Framed {
        /// The value's resource; empty if the etcd key belongs to none.
        resource: &'a str,
        /// The value's etcd key. Escape it before you print it.
        etcd_key: &'a [u8],
        /// Read or write.
        direction: Direction,
        /// The form that the value has.
        framing: Framing,
        /// Whether a read found another form than a write would now give.
        stale: bool,
        /// How long it took to deflate or to inflate, if that was done.
        elapsed: Option<Duration>,
    },
    /// The compression layer could not read a frame.
    #[non_exhaustive]
    FrameRefused {
        /// The value's resource; empty if the etcd key belongs to none.
        resource: &'a str,
        /// The value's etcd key. Escape it before you print it.
        etcd_key: &'a [u8],
        /// Why it failed.
        error: &'a Error,
    },
    /// A call to a KMS service ended.
    #[non_exhaustive]
    KmsCalled {
        /// The KMS provider's name.
        provider: &'a str,
        /// The gRPC method, such as `/v2.KeyManagementService/Decrypt`.
        method: &'static str,
        /// How long it took.
        elapsed: Duration,
        /// Why it failed.
        error: Option<&'a Error>,
    },
    /// A KMS provider began (v1) or finished (v2) a read or a write.
    #[non_exhaustive]
    KmsUsed {
        /// The KMS provider's name.
        provider: &'a str,
        /// Read or write.
        direction: Direction,
        /// The value's key ID. KMS v1 has none.
        key_id: Option<&'a str>,
    },
    /// A KMS v2 plugin named its current key.
    #[non_exhaustive]
    KmsStatus {
        /// The KMS provider's name.
        provider: &'a str,
        /// The key ID as it came, which may be empty or too long.
        key_id: &'a str,
        /// Whether the key ID has 1 to 1,024 bytes.
        valid: bool,
    },
    /// A read did not find its key in a KMS provider's cache.
    #[non_exhaustive]
    KmsCacheMissed {
        /// The KMS provider's name.
        provider: &'a str,
    },
    /// A KMS provider's cache was added to or emptied.
    #[non_exhaustive]
    KmsCacheChanged {
        /// The KMS provider's name.
        provider: &'a str,
        /// Whether the cache holds KMS v2 seeds, not KMS v1 data keys.
        seeds: bool,
        /// How many it holds.
        len: usize,
        /// How many it may hold.
        capacity: usize,
    },
    /// KMS v1 made a data key for a write.
    #[non_exhaustive]
    DataKeyGenerated {
        /// How long it took.
        elapsed: Duration,
        /// Why it failed.
        error: Option<&'a Error>,
    },
    /// A config came into force, at first or by a reload.
    #[non_exhaustive]
    ConfigLoaded {
        /// The file's hash: `sha256:` and hex.
        hash: &'a str,
        /// What is valid in it but is unlikely to be meant. Log these.
        warnings: &'a [String],
    },
    /// A reload put a changed file into force, or failed to.
    #[non_exhaustive]
    Reloaded {
        /// Why the last good config stays.
        error: Option<&'a Error>,
    },
}

/// An observer, or none.
#[derive(Clone, Default)]
pub(crate) struct Hook(Option<Arc<dyn Observer>>);

impl Hook {
    pub(crate) fn new(observer: Arc<dyn Observer>) -> Self {
        Self(Some(observer))
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(crate) fn emit(&self, event: Event<'_>) {
        if let Some(observer) = &self.0 {
            observer.observe(&event);
        }
    }

    /// Reads the clock only if someone observes: that costs more than choosing a key.
    #[inline]
    pub(crate) fn start(&self) -> Stopwatch {
        Stopwatch((HAS_CLOCK && self.is_set()).then(Instant::now))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(Option<Instant>);

impl Stopwatch {
    pub(crate) fn elapsed(self) -> Duration {
        self.0.map_or(Duration::ZERO, |start| start.elapsed())
    }
}
