//! Kubernetes' quantities, such as `2Ki`, `1.5k` or `2e3`.

pub(super) const NANOS_IN_ONE: u128 = 1_000_000_000;

/// The quantity in billionths, rounded up as the server does it. `None` if it is none, is negative, or does not fit.
pub(super) fn nanos(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (whole, rest) = split_digits(text);
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let (twos, tens) = powers(suffix)?;

    // There can be any number of digits, so they are multiplied one by one, from the last.
    let mut digits = whole.bytes().chain(fraction.bytes()).rev().map(|digit| u128::from(digit - b'0'));
    let mut place = tens.saturating_add(9).saturating_sub(fraction.len() as i64);
    let (mut nanos, mut carry, mut has_remainder) = (0_u128, 0, false);
    while let Some(digit) = digits.next().or((carry > 0).then_some(0)) {
        let product = (digit << twos) + carry;
        match (product % 10, place) {
            (0, _) => {}
            (_, ..0) => has_remainder = true,
            (digit, _) => {
                nanos = nanos.checked_add(10_u128.checked_pow(place.try_into().ok()?)?.checked_mul(digit)?)?
            }
        }
        (carry, place) = (product / 10, place.saturating_add(1));
    }
    nanos.checked_add(has_remainder.into())
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The powers of two and of ten that `suffix` multiplies by.
fn powers(suffix: &str) -> Option<(u32, i64)> {
    let binary =
        ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(name, i)| (name, (10 * i, 0)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(-3..)
        .map(|(name, i)| (name, (0, 3 * i)));
    match binary.chain(decimal).find(|(name, _)| *name == suffix) {
        Some((_, powers)) => Some(powers),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}
