//! Blocking a thread on a future.

/// A tokio task that blocks never gets its budget back. Once that had run out, tokio's locks and channels would
/// put every call off for good, so the budget is lifted. That starts no runtime, and needs none.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    #[cfg(feature = "config")]
    let future = tokio::task::coop::unconstrained(future);
    pollster::block_on(future)
}
