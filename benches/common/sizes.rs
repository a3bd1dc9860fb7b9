//! The sizes of the Secrets in a list.

/// From 200 B to 8 KiB with a median of 1 KiB, spread evenly by their logarithm on each side of it.
pub fn secret_sizes(count: usize) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(1);
    let size = |i| 1024.0 * (if i % 2 == 0 { 200.0 / 1024.0 } else { 8_f64 }).powf(rng.f64());
    let mut sizes: Vec<_> = (0..count).map(size).map(|size| size as usize).collect();
    rng.shuffle(&mut sizes);
    sizes
}
