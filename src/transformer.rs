//! The trait that chains implement, and that custom providers and wrappers do.

use std::sync::Arc;

use crate::op::Op;
use crate::value::{Context, Opened, Stored};

/// Turns plaintext into stored bytes and back.
///
/// [`Chain`](crate::Chain) is the one that you call; through this trait, a buffer needs `.into()`.
/// A wrapper around a chain also sees the values from before it was added. Implement it to add a cipher, through
/// [`Provider::custom`](crate::Provider::custom), or to wrap a chain:
///
/// ```
/// use k8s_enc::{Chain, Context, Key, Op, Opened, Plaintext, Provider, Secret, Stored, Transformer};
///
/// /// Stands in for compression: reverses the bytes before they are encrypted.
/// struct Reversed(Chain);
///
/// impl Transformer for Reversed {
///     fn transform_from_storage(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
///         self.0.transform_from_storage(stored, cx).and_then(|mut opened| {
///             opened.data.reverse();
///             Ok(opened)
///         })
///     }
///
///     fn append_to_storage(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
///         let mut reversed = Plaintext::from(plain);
///         reversed.reverse();
///         self.0.append_to_storage(&reversed, cx, out)
///     }
///
///     // A wrapper passes these two on, or a KMS behind it is never polled.
///     fn refresh(&self) -> Op<()> {
///         self.0.refresh()
///     }
///
///     fn check_health(&self) -> Op<()> {
///         self.0.check_health()
///     }
/// }
///
/// let key = Key::new("key1", Secret::generate()?);
/// let wrapper = Reversed(Chain::new([Provider::aesgcm([key])?])?);
/// let cx = Context::new("/registry/secrets/default/db");
/// let stored = wrapper.transform_to_storage(b"abc", &cx).now()?;
/// assert_eq!(&*wrapper.transform_from_storage(stored.into(), &cx).now()?.data, b"abc");
/// # Ok::<(), k8s_enc::Error>(())
/// ```
pub trait Transformer: Send + Sync {
    /// Opens a stored value.
    ///
    /// Fails with [`UnknownKey`](crate::ErrorKind::UnknownKey) if the value is not this
    /// transformer's, [`Undecryptable`](crate::ErrorKind::Undecryptable) if it is and does not
    /// open, and [`Unavailable`](crate::ErrorKind::Unavailable) or
    /// [`Rejected`](crate::ErrorKind::Rejected) if a KMS does not give the key. An owned buffer is
    /// gone either way, so lend the value if you need it after a failure.
    fn transform_from_storage(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened>;

    /// Appends the stored form of `plain` to `out`, leaving what `out` holds as it is.
    fn append_to_storage(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>>;

    /// The stored form of `plain`.
    fn transform_to_storage(&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>> {
        self.append_to_storage(plain, cx, Vec::new())
    }

    /// Does whatever periodic work is due, such as polling a KMS v2 plugin for its key ID.
    ///
    /// Call it every second or so; it returns at once when nothing is due. The result is that of
    /// the latest work.
    fn refresh(&self) -> Op<()> {
        Op::ready(Ok(()))
    }

    /// Whether everything that this depends on works. Use it for readiness, not liveness.
    fn check_health(&self) -> Op<()> {
        Op::ready(Ok(()))
    }
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<T: Transformer + ?Sized> Transformer for $pointer {
            fn transform_from_storage(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
                (**self).transform_from_storage(stored, cx)
            }

            fn append_to_storage(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
                (**self).append_to_storage(plain, cx, out)
            }

            fn transform_to_storage(&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>> {
                (**self).transform_to_storage(plain, cx)
            }

            fn refresh(&self) -> Op<()> {
                (**self).refresh()
            }

            fn check_health(&self) -> Op<()> {
                (**self).check_health()
            }
        }
    )*};
}

forward!(&T, Box<T>, Arc<T>);
