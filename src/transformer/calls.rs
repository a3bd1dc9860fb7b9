//! The calls that every transformer has.

use bytes::Bytes;

use super::Transformer;
use crate::op::{ListOp, Op};
use crate::value::{Context, Opened, Stored};

/// The calls that every [`Transformer`] has. Import it for a type of your own, or for a type parameter.
pub trait TransformerExt: Transformer {
    /// Opens a stored value: a `&[u8]`, or a `Vec<u8>`, `Bytes` or `BytesMut` to open in place. An owned buffer is
    /// gone either way, so lend the value if you need it after a failure.
    ///
    /// | It fails as | If |
    /// |---|---|
    /// | [`UnknownKey`](crate::ErrorKind::UnknownKey) | The value is not this transformer's |
    /// | [`Undecryptable`](crate::ErrorKind::Undecryptable) | It is, and does not open |
    /// | [`Unavailable`](crate::ErrorKind::Unavailable), [`Rejected`](crate::ErrorKind::Rejected) | A KMS does not give the key |
    /// | [`InvalidInput`](crate::ErrorKind::InvalidInput) | It is over [`MAX_VALUE_LEN`](crate::MAX_VALUE_LEN) |
    #[inline]
    fn transform_from_storage<'a>(&self, stored: impl Into<Stored<'a>>, cx: &Context<'_>) -> Op<Opened> {
        self.open(stored.into(), cx)
    }

    /// Encrypts `plain`, giving the bytes to store.
    ///
    /// Fails with [`InvalidInput`](crate::ErrorKind::InvalidInput) if they could not be read back:
    /// they would be over [`MAX_VALUE_LEN`](crate::MAX_VALUE_LEN), or identity was given data that
    /// starts `k8s:enc:`. A KMS can be [`Unavailable`](crate::ErrorKind::Unavailable), or have
    /// [`Rejected`](crate::ErrorKind::Rejected) the call.
    #[inline]
    fn transform_to_storage(&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>> {
        self.seal(plain, cx, Vec::new())
    }

    /// Like [`transform_to_storage`](Self::transform_to_storage), but identity gives `plain` itself
    /// back, with no copy. Otherwise `plain` is wiped, unless others share it.
    #[inline]
    fn transform_bytes_to_storage(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        self.seal_bytes(plain, cx)
    }

    /// Opens each of `values`, and gives one result for each, in order. See [`ListOp`].
    fn transform_list_from_storage<'a, 'v: 'a>(
        &'a self,
        values: impl IntoIterator<Item = (impl Into<Stored<'v>>, Context<'v>)>,
    ) -> ListOp<'a, Opened> {
        self.open_list(values.into_iter().map(|(stored, cx)| (stored.into(), cx)).collect())
    }

    /// Encrypts each of `values`, and gives one result for each, in order. See [`ListOp`].
    ///
    /// On a chain this is faster than a loop: many nonces are drawn in one system call, and aescbc encrypts
    /// several values side by side.
    fn transform_list_to_storage<'a, 'v: 'a, P: AsRef<[u8]> + ?Sized + 'v>(
        &'a self,
        values: impl IntoIterator<Item = (&'v P, Context<'v>)>,
    ) -> ListOp<'a, Vec<u8>> {
        self.seal_list(values.into_iter().map(|(plain, cx)| (plain.as_ref(), cx)).collect())
    }
}

impl<T: Transformer + ?Sized> TransformerExt for T {}

/// Gives a transformer the traits' calls as methods of its own, so that they need no import. The signatures are the
/// same, so an import changes nothing.
macro_rules! inherent_calls {
    () => {
        inherent_calls!(transforms);
        inherent_calls!(Transformer::is_identity[](&self) -> bool);
        inherent_calls!(Transformer::is_identity_at[](&self, cx: &Context<'_>) -> bool);
    };
    (transforms) => {
        inherent_calls!(TransformerExt::transform_from_storage['a](
            &self, stored: impl Into<Stored<'a>>, cx: &Context<'_>
        ) -> Op<Opened>);
        inherent_calls!(TransformerExt::transform_to_storage[](&self, plain: &[u8], cx: &Context<'_>) -> Op<Vec<u8>>);
        inherent_calls!(TransformerExt::transform_bytes_to_storage[](&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes>);
        inherent_calls!(TransformerExt::transform_list_from_storage['a, 'v: 'a](
            &'a self, values: impl IntoIterator<Item = (impl Into<Stored<'v>>, Context<'v>)>
        ) -> ListOp<'a, Opened>);
        inherent_calls!(TransformerExt::transform_list_to_storage['a, 'v: 'a, P: AsRef<[u8]> + ?Sized + 'v](
            &'a self, values: impl IntoIterator<Item = (&'v P, Context<'v>)>
        ) -> ListOp<'a, Vec<u8>>);
    };
    ($trait:ident::$name:ident[$($generics:tt)*](&$($life:lifetime)? self $(, $arg:ident: $type:ty)*) -> $result:ty) => {
        #[doc = concat!("See [`", stringify!($name), "`](crate::", stringify!($trait), "::", stringify!($name), ").")]
        #[inline]
        pub fn $name<$($generics)*>(&$($life)? self $(, $arg: $type)*) -> $result {
            $trait::$name(self $(, $arg)*)
        }
    };
}

pub(crate) use inherent_calls;
