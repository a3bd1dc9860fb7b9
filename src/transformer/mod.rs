//! The trait that chains implement, and that custom providers and wrappers do.

mod calls;
pub(crate) mod list;

use std::sync::Arc;

use bytes::Bytes;

pub use self::calls::TransformerExt;
pub(crate) use self::calls::inherent_calls;
use crate::op::{ListOp, Op};
use crate::value::{Allowance, Context, Opened, Plaintext, Stored};

/// Turns plaintext into stored bytes and back.
///
/// Implement it to add a cipher, through [`Provider::custom`](crate::Provider::custom), or to wrap a chain. To call
/// one, use the methods of [`TransformerExt`], which take any kind of buffer. This crate's own
/// transformers and a `dyn Transformer` have those without an import.
///
/// A wrapper around a chain also sees the values from before it was added.
///
/// ```
/// use k8s_enc::{Chain, Context, Key, Op, Opened, Plaintext, Provider, Secret, Stored, Transformer};
///
/// /// Reverses the bytes before they are encrypted.
/// struct Reversed(Chain);
///
/// impl Transformer for Reversed {
///     fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
///         self.0.open(stored, cx).and_then(|mut opened| {
///             opened.data.reverse();
///             Ok(opened)
///         })
///     }
///
///     fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
///         let mut reversed = Plaintext::from(plain);
///         reversed.reverse();
///         self.0.seal(&reversed, cx, out)
///     }
///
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
/// let wrapper: Box<dyn Transformer> = Box::new(Reversed(Chain::new([Provider::aesgcm([key])?])?));
/// let cx = Context::new("/registry/secrets/default/db");
/// let stored = wrapper.transform_to_storage(b"abc", &cx).now()?;
/// assert_eq!(wrapper.transform_from_storage(stored, &cx).now()?.data, b"abc");
/// # Ok::<(), k8s_enc::Error>(())
/// ```
///
/// A wrapper that forgot `refresh` and `check_health` would hide a dead KMS, so it does not compile:
///
/// ```compile_fail,E0046
/// # use k8s_enc::{Chain, Context, Op, Opened, Stored, Transformer};
/// struct Forgetful(Chain);
///
/// impl Transformer for Forgetful {
///     fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
///         self.0.open(stored, cx)
///     }
///
///     fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
///         self.0.seal(plain, cx, out)
///     }
/// }
/// ```
pub trait Transformer: Send + Sync {
    /// Opens a stored value. [`transform_from_storage`](TransformerExt::transform_from_storage) lists the
    /// kinds of failure.
    fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened>;

    /// Appends the stored form of `plain` to `out`, leaving what `out` holds as it is.
    fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>>;

    /// Does whatever periodic work is due, such as polling a KMS v2 plugin for its key ID.
    ///
    /// Call it every second or so; it returns at once when nothing is due. The result is that of
    /// the latest work.
    fn refresh(&self) -> Op<()>;

    /// Whether everything that this depends on works. Use it for readiness, not liveness.
    fn check_health(&self) -> Op<()>;

    /// Whether it changes no value, so that a host may skip it. The default is false.
    ///
    /// A chain that writes plaintext and still has a key to read with is not that. A host that skips a chain also
    /// skips its refusal of values that start `k8s:enc:`. A reload can change the answer, so do not keep it.
    fn is_identity(&self) -> bool {
        false
    }

    /// As [`is_identity`](Self::is_identity), for the value at one etcd key.
    fn is_identity_at(&self, cx: &Context<'_>) -> bool {
        _ = cx;
        self.is_identity()
    }

    /// The stored form of `plain`, which is wiped unless others share it. Override this to save a copy.
    fn seal_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.seal(&Plaintext::given_up(plain), cx, Vec::new()).and_then(|stored| Ok(stored.into()))
    }

    /// Calls [`open`](Self::open) for each value. A wrapper that changes no value can pass the whole list on.
    fn open_list<'a>(&'a self, values: Vec<(Stored<'a>, Context<'a>)>) -> ListOp<'a, Opened> {
        list::read(values, Allowance::DEFAULT_LIMIT, |stored, _, cx| self.open(stored, cx))
    }

    /// Calls [`seal`](Self::seal) for each value. A wrapper that changes no value can pass the whole list on.
    fn seal_list<'a>(&'a self, values: Vec<(&'a [u8], Context<'a>)>) -> ListOp<'a, Vec<u8>> {
        list::write(values, |_| Vec::new(), |plain, cx| self.seal(plain, cx, Vec::new()))
    }
}

impl dyn Transformer + '_ {
    inherent_calls!(transforms);
}

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        impl<T: Transformer + ?Sized> Transformer for $pointer {
            fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
                (**self).open(stored, cx)
            }

            fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
                (**self).seal(plain, cx, out)
            }

            fn refresh(&self) -> Op<()> {
                (**self).refresh()
            }

            fn check_health(&self) -> Op<()> {
                (**self).check_health()
            }

            fn is_identity(&self) -> bool {
                (**self).is_identity()
            }

            fn is_identity_at(&self, cx: &Context<'_>) -> bool {
                (**self).is_identity_at(cx)
            }

            fn seal_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
                (**self).seal_bytes(plain, cx)
            }

            fn open_list<'a>(&'a self, values: Vec<(Stored<'a>, Context<'a>)>) -> ListOp<'a, Opened> {
                (**self).open_list(values)
            }

            fn seal_list<'a>(&'a self, values: Vec<(&'a [u8], Context<'a>)>) -> ListOp<'a, Vec<u8>> {
                (**self).seal_list(values)
            }
        }
    )*};
}

forward!(&T, Box<T>, Arc<T>);
