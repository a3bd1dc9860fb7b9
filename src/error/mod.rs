//! The crate's one error type.

#[cfg(feature = "rotation")]
mod job;

use std::fmt;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

#[cfg(feature = "rotation")]
pub use self::job::{Risk, Verdict};
use crate::support::escape::quoted;
use crate::support::random::NoRandom;

/// The result of most calls in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a [kind](Self::kind) to act on and a message to show.
///
/// Messages hold no key and no plaintext, and stored names in them are escaped. Their wording is
/// not stable; match on the kind. The alternate form, `{:#}`, adds the [hint](Self::hint).
///
/// The message names the cause. The [source](std::error::Error::source), if there is one, is there to be
/// downcast.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    grpc_code: Option<GrpcCode>,
    /// How a job that ends with this is judged, if its kind does not tell.
    #[cfg(feature = "rotation")]
    verdict: Option<Verdict>,
    #[cfg(feature = "rotation")]
    risk: Option<Risk>,
    /// Where the message names the etcd key of the value that it is about.
    key_span: Option<Range<usize>>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No entry of the chain has the value's prefix. The value may be intact.
    UnknownKey,
    /// An entry has the value's prefix but cannot open it: the value is damaged, belongs to another
    /// etcd key, or was written with another secret. These are not told apart.
    Undecryptable,
    /// A KMS or a store is down, slow or unhealthy. This says nothing about the value.
    Unavailable,
    /// A KMS or a store answered, and refused the request or broke its protocol.
    Rejected,
    /// [`Op::now`](crate::Op::now) met an operation that has to wait.
    WouldBlock,
    /// An argument is wrong or past a limit.
    InvalidInput,
    /// A config file cannot be read or is refused, or its KMS has no connector.
    InvalidConfig,
    /// A rotation was cancelled, or has not shown what its next step needs.
    Incomplete,
    /// A compression frame fails its checksum, so its bytes are damaged. Of the three failures of a frame,
    /// only this one lets kube-apiserver delete the value as corrupt.
    DamagedFrame,
    /// A compression frame has a right checksum and breaks the format. Its writer is faulty, or it is forged.
    MalformedFrame,
    /// A compression frame is intact and names an algorithm that this release does not have. A newer server
    /// probably wrote it.
    UnknownCompression,
}

/// A gRPC status other than `OK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "only the clients make one")]
pub(crate) enum GrpcCode {
    Canceled,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
}

impl Error {
    /// An error for a custom transformer, KMS service or store to return.
    ///
    /// Keep keys and plaintext out of `message`.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Arc::new(Inner {
            kind,
            message,
            hint: None,
            grpc_code: None,
            #[cfg(feature = "rotation")]
            verdict: None,
            #[cfg(feature = "rotation")]
            risk: None,
            key_span: None,
            source: None,
        }))
    }

    /// Attaches the cause that [`std::error::Error::source`] returns.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same call may succeed later with nothing changed.
    pub fn is_retryable(&self) -> bool {
        self.kind() == ErrorKind::Unavailable
    }

    /// What else to check, for a person to read: a cause that is possible but not sure.
    ///
    /// For a value that does not open, it follows from the provider and the stored bytes alone.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub(crate) fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        Arc::make_mut(&mut self.0).hint = Some(hint.to_string());
        self
    }

    pub(crate) fn invalid_input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// The one message for every length, padding, tag and context failure.
    #[cold]
    pub(crate) fn undecryptable() -> Self {
        Self::new(ErrorKind::Undecryptable, "the value is damaged or the key is wrong")
    }

    #[cfg(feature = "config")]
    pub(crate) fn forked() -> Self {
        Self::new(
            ErrorKind::Unavailable,
            "the process forked while the call was under way; make the call again",
        )
    }

    /// Puts `context` in front of the message.
    #[cold]
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        let context = format!("{context}: ");
        inner.key_span =
            inner.key_span.take().map(|span| span.start + context.len()..span.end + context.len());
        inner.message.insert_str(0, &context);
        self
    }

    /// Puts `before`, the etcd key and `after` in front of the message.
    #[cold]
    pub(crate) fn about_key(self, before: &str, key: &[u8], after: &str) -> Self {
        let (key, start) = (quoted(key).to_string(), before.len() + 1);
        let mut error = self.context(format_args!("{before} {key}{after}"));
        Arc::make_mut(&mut error.0).key_span = Some(start..start + key.len());
        error
    }

    /// The same error, as it would be for any value.
    #[cfg(feature = "config")]
    pub(crate) fn without_key(mut self) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        if let Some(span) = inner.key_span.take() {
            inner.message.replace_range(span, "the value");
        }
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }

    #[cfg(any(feature = "grpc", feature = "etcd-no-provider"))]
    pub(crate) fn with_grpc_code(mut self, code: GrpcCode) -> Self {
        Arc::make_mut(&mut self.0).grpc_code = Some(code);
        self
    }

    /// The gRPC status behind this error.
    pub(crate) fn grpc_code(&self) -> Option<GrpcCode> {
        self.0.grpc_code
    }
}

impl From<NoRandom> for Error {
    #[cold]
    fn from(NoRandom(cause): NoRandom) -> Self {
        Self::new(ErrorKind::Unavailable, format_args!("no random bytes from the system: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        match self.hint() {
            Some(hint) if f.alternate() => write!(f, " (hint: {hint})"),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.kind())?;
        if let Some(code) = self.grpc_code() {
            write!(f, " (gRPC {code:?})")?;
        }
        write!(f, ": {self:#}")
    }
}

/// An error never changes once it is made.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
