//! Go's durations, such as `1m30s`.

use std::time::Duration;

const UNITS: [(&str, u128); 8] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ns", 1),
];

/// A negative duration reads as zero: a timeout may be neither.
pub(super) fn parse(text: &str) -> Option<Duration> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut nanos = 0;
    if rest == "0" {
        return Some(Duration::ZERO);
    }
    loop {
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let (_, unit) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
        nanos = i64::try_from(scale(number, unit)?).ok()?.checked_add(nanos)?;
        rest = after;
        if rest.is_empty() {
            return Some(Duration::from_nanos(if text.starts_with('-') { 0 } else { nanos.unsigned_abs() }));
        }
    }
}

/// A decimal `number` times `unit`, rounded down.
fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(18)];
    let value =
        |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok().map(u128::from) };
    Some(value(whole)? * unit + value(fraction)? * unit / 10_u128.pow(fraction.len() as u32))
}

/// In the largest unit that leaves a whole number.
pub(super) fn format(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let (name, unit) = UNITS.into_iter().find(|(_, unit)| nanos.is_multiple_of(*unit)).unwrap_or(("ns", 1));
    format!("{}{name}", nanos / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_go() {
        for (text, nanos) in [
            ("3s", 3_000_000_000),
            ("1m30s", 90_000_000_000),
            ("1µs", 1_000),
            ("1μs", 1_000),
            ("+.5ms", 500_000),
            ("1.h", 3_600_000_000_000),
            ("0.1ns", 0),
            ("-1s", 0),
            ("0", 0),
            ("9223372036854775807ns", i64::MAX as u64),
        ] {
            let duration = Duration::from_nanos(nanos);
            assert_eq!((parse(text), parse(&format(duration))), (Some(duration), Some(duration)), "{text}");
        }
        for text in ["", "3", "s", ".s", "1d", "1 s", "1s ", "1.2.3s", "--1s", "1S", "2562048h", "1s-1s"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
