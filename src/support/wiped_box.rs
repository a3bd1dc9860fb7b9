//! A heap allocation that is wiped whole.

use std::ops::Deref;

use zeroize::Zeroize;

/// A box for a cipher, which wipes all of its bytes once the cipher has been dropped.
///
/// A cipher wipes its own fields, but not the spare room in its enums and unions. Moving it to the
/// heap fills that room with whatever was on the stack, and that is often a raw key.
pub(crate) struct WipedBox<T>(Vec<T>);

impl<T> WipedBox<T> {
    /// It is a vector of one item, because safe code can reach a vector's bytes after the item is gone.
    pub(crate) fn new(value: T) -> Self {
        Self(vec![value])
    }
}

impl<T> Deref for WipedBox<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0[0]
    }
}

impl<T> Drop for WipedBox<T> {
    fn drop(&mut self) {
        self.0.clear();
        self.0.spare_capacity_mut().zeroize();
    }
}
