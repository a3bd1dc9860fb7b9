//! A progress bar, and stopping cleanly on Ctrl-C.

use std::sync::LazyLock;

use indicatif::{ProgressBar, ProgressStyle};
use k8s_enc::rotation::{Cancel, Progress, Scan, Store};

/// It draws only on a terminal.
static BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style =
        ProgressStyle::with_template("{bar:40} {human_pos}/{human_len} keys, {eta} left").expect("valid");
    ProgressBar::no_length().with_style(style)
});

/// The first Ctrl-C asks the job to stop, and the second ends the program. The handler has a thread of its
/// own, so it acts at once, whatever the job is doing.
static CANCEL: LazyLock<Cancel> = LazyLock::new(|| {
    // Without a handler, Ctrl-C ends the program, which is safe too.
    _ = ctrlc::set_handler(|| if CANCEL.is_cancelled() { std::process::exit(130) } else { CANCEL.cancel() });
    Cancel::new()
});

/// A scan that draws the bar and stops on Ctrl-C.
pub(crate) fn scan_with_bar<'a, S: Store>(
    store: &'a S,
    on_progress: impl Fn(&Progress<'_>) + Send + Sync + 'a,
) -> Scan<'a, S> {
    Scan::new(store).cancel_on(CANCEL.clone()).on_progress(move |progress| {
        if BAR.is_finished() {
            BAR.reset();
        }
        BAR.set_length(progress.total.unwrap_or(progress.scanned));
        BAR.set_position(progress.scanned);
        on_progress(progress);
    })
}

/// Call it before printing. The next page of a scan draws the bar again.
pub(crate) fn clear_bar() {
    BAR.finish_and_clear();
}

pub(crate) fn was_interrupted() -> bool {
    CANCEL.is_cancelled()
}
