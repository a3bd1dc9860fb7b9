//! Building text that holds keys.

use std::io;

use zeroize::Zeroizing;

/// A growing buffer that wipes each allocation it outgrows, as a `Vec` would not.
#[derive(Default)]
pub(crate) struct Buffer(Zeroizing<Vec<u8>>);

impl Buffer {
    pub(crate) fn push(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        let len = self.0.len() + bytes.len();
        if len > self.0.capacity() {
            let mut grown = Vec::with_capacity(len * 2);
            grown.extend_from_slice(&self.0);
            self.0 = Zeroizing::new(grown);
        }
        self.0.extend_from_slice(bytes);
    }

    /// Gives the bytes up, to a type that wipes them in turn.
    pub(crate) fn finish<Wiped: From<Vec<u8>>>(mut self) -> Wiped {
        std::mem::take(&mut *self.0).into()
    }
}

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
