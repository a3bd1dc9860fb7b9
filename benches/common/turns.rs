//! Timing that repeats on a shared machine.
//!
//! Noise only ever adds time, so each figure is the fastest of many short turns. The sides of a
//! comparison take turns, and a round goes through the whole table, so a slow minute harms no one cell.

use std::hint::black_box;
use std::time::{Duration, Instant};

const TURN: Duration = Duration::from_millis(1);
const TURNS_PER_ROUND: usize = 10;

/// Long enough to take in several of Go's garbage collections.
pub const GO_TURN: Duration = Duration::from_millis(25);

pub fn has_flag(flag: &str) -> bool {
    std::env::args().any(|arg| arg == flag)
}

/// The nanoseconds of one call, averaged over a turn.
pub fn time<T>(mut call: impl FnMut() -> T) -> f64 {
    let (mut batch, mut calls, start) = (1, 0, Instant::now());
    while start.elapsed() < TURN {
        (0..batch).for_each(|_| drop(black_box(call())));
        calls += batch;
        batch = calls.min(256);
    }
    start.elapsed().as_nanos() as f64 / f64::from(calls)
}

/// The nanoseconds of one long call, with the dropping of its result.
pub fn time_once<T>(call: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    drop(black_box(call()));
    start.elapsed().as_nanos() as f64
}

/// Like [`time_once`], but only the time in which this thread ran, in the kernel too. A call that
/// outlasts its time slice then does not count other processes' work.
pub fn cpu_time_once<T>(call: impl FnOnce() -> T) -> f64 {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
        time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
    };
    let start = now();
    drop(black_box(call()));
    now() - start
}

/// Each side's fastest of a few turns.
pub fn round<const SIDES: usize>(mut turns: impl FnMut() -> [f64; SIDES]) -> [f64; SIDES] {
    (0..TURNS_PER_ROUND).map(|_| turns()).reduce(faster).unwrap()
}

/// Each row's and side's fastest of `rounds` rounds, or of one with `--quick`.
pub fn fastest<const SIDES: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Vec<[f64; SIDES]>,
) -> Vec<[f64; SIDES]> {
    let rounds = (0..if has_flag("--quick") { 1 } else { rounds }).map(|_| round());
    rounds.reduce(|best, next| best.into_iter().zip(next).map(|(a, b)| faster(a, b)).collect()).unwrap()
}

fn faster<const SIDES: usize>(a: [f64; SIDES], b: [f64; SIDES]) -> [f64; SIDES] {
    std::array::from_fn(|side| a[side].min(b[side]))
}
