//! The metrics of compression. None tells a size or a ratio, since that would tell of the content.

use std::time::Duration;

use metrics::{Counter, Histogram, counter, histogram};

use super::handles::Handles;
use crate::error::{Error, ErrorKind};
use crate::observe::{Direction, Framing};

const OPERATIONS: &str = "apiserver_storage_compression_operations_total";
const DURATION: &str = "apiserver_storage_compression_duration_seconds";
const FORMAT_ERRORS: &str = "apiserver_storage_compression_format_errors_total";
const UNKNOWN_ALGORITHMS: &str = "apiserver_storage_compression_unsupported_algorithm_total";
const REWRITES_NEEDED: &str = "apiserver_storage_compression_rewrites_needed_total";
const INFLATION_WAIT: &str = "apiserver_storage_compression_inflation_wait_seconds";

/// Each one's first bound, the factor from one bound to the next, and their number.
pub(super) const HISTOGRAMS: [(&str, f64, u32, u32); 2] =
    [(DURATION, 5e-6, 2, 15), (INFLATION_WAIT, 1e-5, 4, 10)];

#[derive(Debug, Default)]
pub(super) struct Compression {
    operations: Handles<Counter>,
    /// The duration of an operation, and its wait.
    times: Handles<(Histogram, Histogram)>,
}

impl Compression {
    pub(super) fn record(
        &self,
        resource: &str,
        direction: Direction,
        framing: Framing,
        stale: bool,
        elapsed: Option<Duration>,
    ) {
        let operation = super::direction_name(direction);
        let outcome = match framing {
            Framing::Deflated => "deflate",
            Framing::Stored => "stored",
            Framing::TooShort => "unframed_below_threshold",
            Framing::TooLong => "unframed_above_max",
            Framing::NotYet => "unframed_legacy",
        };
        self.operations.with(
            &[resource, operation, outcome],
            || counter!(OPERATIONS, "resource" => resource.to_owned(), "operation" => operation, "outcome" => outcome),
            |operations| operations.increment(1),
        );
        if let Some(elapsed) = elapsed {
            let register = || {
                let wait = (direction == Direction::FromStorage).then(|| histogram!(INFLATION_WAIT));
                (histogram!(DURATION, "operation" => operation), wait.unwrap_or_else(Histogram::noop))
            };
            self.times.with(&[operation], register, |(duration, wait)| {
                duration.record(elapsed);
                // A value is inflated on its caller's thread, so it never waits for a turn.
                wait.record(Duration::ZERO);
            });
        }
        if stale {
            let direction = if framing == Framing::NotYet { "to_framed" } else { "to_unframed" };
            counter!(REWRITES_NEEDED, "resource" => resource.to_owned(), "direction" => direction)
                .increment(1);
        }
    }
}

pub(super) fn record_refusal(resource: &str, error: &Error) {
    let name = match error.kind() {
        ErrorKind::DamagedFrame | ErrorKind::MalformedFrame => FORMAT_ERRORS,
        ErrorKind::UnknownCompression => UNKNOWN_ALGORITHMS,
        // A list's limit says nothing of the frame.
        _ => return,
    };
    counter!(name, "resource" => resource.to_owned()).increment(1);
}
