//! Which process this is.

/// Tells a child from its parent. Where there is no `fork`, asking for the process ID may panic.
pub(crate) fn id() -> u32 {
    if cfg!(unix) { std::process::id() } else { 0 }
}
