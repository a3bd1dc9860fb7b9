//! Raw DEFLATE streams, through libraries whose states each thread keeps, since making one takes longer than
//! using it on a short value.

use std::cell::Cell;
use std::thread::LocalKey;

use zlib_rs::{Inflate, InflateFlush, Status};

/// A window of 32 KiB, the widest that the format has.
const WINDOW_BITS: u8 = 15;

/// How far a stream was read.
pub(crate) struct Inflated {
    /// How many bytes it gave.
    pub(crate) len: usize,
    /// Whether it had its last block, and nothing after that.
    pub(crate) is_whole: bool,
}

/// Inflates `stream` until it ends or fails, or `out` is full.
///
/// libdeflate is faster, but takes symbols that Go refuses, and its binding does not tell where a stream ended.
pub(crate) fn inflate(stream: &[u8], out: &mut [u8]) -> Inflated {
    thread_local!(static STATE: Cell<Option<Inflate>> = const { Cell::new(None) });
    with_state(
        &STATE,
        || Inflate::new(false, WINDOW_BITS),
        |state| {
            state.reset(false);
            let has_ended =
                matches!(state.decompress(stream, out, InflateFlush::Finish), Ok(Status::StreamEnd));
            Inflated {
                len: state.total_out() as usize,
                is_whole: has_ended && state.total_in() == stream.len() as u64,
            }
        },
    )
}

/// Deflates `plain` into `out`, and gives the stream's length. `None` if it does not fit.
#[cfg(feature = "libdeflate")]
pub(crate) fn deflate(plain: &[u8], out: &mut [u8]) -> Option<usize> {
    use libdeflater::{CompressionLvl, Compressor};

    thread_local!(static STATE: Cell<Option<Compressor>> = const { Cell::new(None) });
    let level = CompressionLvl::new(1).ok()?;
    with_state(&STATE, || Compressor::new(level), |state| state.deflate_compress(plain, out).ok())
}

/// Deflates `plain` into `out`, and gives the stream's length. `None` if it does not fit.
#[cfg(not(feature = "libdeflate"))]
pub(crate) fn deflate(plain: &[u8], out: &mut [u8]) -> Option<usize> {
    use zlib_rs::{Deflate, DeflateFlush};

    /// This library's level 1 gives a tenth to a fifth more bytes than Go's.
    const LEVEL: i32 = 2;

    thread_local!(static STATE: Cell<Option<Deflate>> = const { Cell::new(None) });
    with_state(
        &STATE,
        || Deflate::new(LEVEL, false, WINDOW_BITS),
        |state| {
            state.reset();
            let has_ended = matches!(state.compress(plain, out, DeflateFlush::Finish), Ok(Status::StreamEnd));
            has_ended.then(|| state.total_out() as usize)
        },
    )
}

/// Lends this thread's state, or a new one while the thread is ending.
fn with_state<S, T>(
    kept: &'static LocalKey<Cell<Option<S>>>,
    new: impl FnOnce() -> S,
    work: impl FnOnce(&mut S) -> T,
) -> T {
    let mut state = kept.try_with(Cell::take).ok().flatten().unwrap_or_else(new);
    let result = work(&mut state);
    _ = kept.try_with(|kept| kept.set(Some(state)));
    result
}
