//! Keys that were made or copied with a slip. Each answer reads on from "it", and holds none of the key.

use zeroize::Zeroizing;

use super::text::{UNFILLED, is_unfilled};
use crate::cipher::Algorithm;
use crate::support::base64;

/// Longer text is no key with one slip.
const MAX_LEN: usize = 1024;

const NOT_ENCODED: &str =
    "has as many characters as a key has bytes, so it may be the key itself; encode it in base64";

/// How `text` came not to be a key for `algorithm`, if that shows. `None` for a good key.
pub(in crate::config::file) fn slip(text: &str, algorithm: Algorithm) -> Option<&'static str> {
    let fits = |len: usize| algorithm.check_key_len(len).is_ok();
    if text.len() > MAX_LEN {
        return None;
    }
    match base64::decode(text) {
        Some(bytes) if fits(bytes.len()) => None,
        Some(bytes) => placeholder(text).or_else(|| wrong_length(text, &bytes, fits)),
        None => placeholder(text).or_else(|| not_base64(text, fits)),
    }
}

/// Words such as `YOUR_KEY_HERE` or `changeme`.
fn placeholder(text: &str) -> Option<&'static str> {
    let upper = Zeroizing::new(text.to_ascii_uppercase());
    let is_shouted = *upper == text && text.contains(['_', '-', ' ']);
    let has_word = ["CHANGEME", "CHANGE_ME", "REPLACE", "REDACTED", "YOUR-", "YOUR_", "XXXXXX", "***", "..."]
        .iter()
        .any(|word| upper.contains(word));
    (is_shouted || has_word).then_some(UNFILLED)
}

fn not_base64(text: &str, fits: impl Fn(usize) -> bool) -> Option<&'static str> {
    let is_key = |text: &str| base64::decode(text).is_some_and(|bytes| fits(bytes.len()));
    let is_key_if = |mend: &dyn Fn(char) -> Option<char>| {
        let mut mended = Zeroizing::new(String::with_capacity(text.len() + 3));
        mended.extend(text.trim_end_matches('=').chars().filter_map(mend));
        let padding = mended.len().next_multiple_of(4) - mended.len();
        mended.push_str(&"==="[..padding]);
        is_key(&mended)
    };
    let standard = |c| match c {
        '-' => Some('+'),
        '_' => Some('/'),
        _ => Some(c),
    };
    Some(if text.strip_suffix('%').is_some_and(is_key) {
        "ends in the % that zsh shows after output with no newline; remove that"
    } else if text.strip_suffix("\\n").is_some_and(is_key) {
        "ends in a backslash and an n; remove them"
    } else if is_key(text.strip_prefix("b'").unwrap_or(text).trim_matches(['"', '\'', ',', ';'])) {
        "has quotes or punctuation around the key; remove them"
    } else if fits(text.len()) && text.len() != 24 && text.is_ascii() {
        // A key of 16 bytes has 24 characters in base64.
        NOT_ENCODED
    } else if is_key_if(&Some) {
        "has the wrong number of = at its end; the length must be a multiple of 4"
    } else if is_key_if(&|c| (!c.is_ascii_whitespace()).then_some(c)) {
        "has white space in it, as when a long line is wrapped; remove that"
    } else if is_key_if(&standard) {
        "is in the URL-safe alphabet; write + for -, and / for _, and keep the = at its end"
    } else {
        return None;
    })
}

fn wrong_length(text: &str, bytes: &[u8], fits: impl Fn(usize) -> bool) -> Option<&'static str> {
    let is_hex_key = |text: &[u8]| text.iter().all(u8::is_ascii_hexdigit) && fits(text.len() / 2);
    let fits_without = |end: &[u8]| bytes.strip_suffix(end).is_some_and(|key| fits(key.len()));
    let inner = str::from_utf8(bytes).ok();
    Some(if bytes.trim_ascii().is_empty() {
        "is empty, or only a newline, as when the variable that it came from was not set"
    } else if is_hex_key(text.as_bytes()) {
        "is in hex; turn the digits into bytes, and encode those in base64"
    } else if fits_without(b"\n") {
        "is one byte too long and ends in a newline, which echo without -n has probably added"
    } else if fits_without(b"\r\n") {
        "is two bytes too long and ends in a Windows line end, which echo or an editor has probably added"
    } else if bytes.starts_with(b"-n ") {
        "starts with the -n of an echo that does not know that flag; use printf %s"
    } else if is_hex_key(bytes.split(u8::is_ascii_whitespace).next()?) && bytes.len() >= 48 {
        "is the base64 of hex digits; turn the digits into bytes first, as xxd -r -p does"
    } else if inner.and_then(base64::decode).is_some_and(|key| fits(key.len())) {
        "was encoded in base64 twice; decode it once"
    } else if inner.is_some_and(is_unfilled) {
        "is the base64 of a variable or template that was never filled in"
    } else if bytes.len() >= 32 && bytes[2..].iter().skip(1).step_by(2).all(|&byte| byte == 0) {
        "is the base64 of UTF-16 text, as PowerShell makes it"
    } else if inner.is_some_and(|inner| !inner.is_ascii() && bytes.len() > 32) {
        "holds random bytes that were converted to UTF-8 text before they were encoded"
    } else if fits(text.len()) && !text.ends_with('=') {
        NOT_ENCODED
    } else if inner.is_none() && matches!(bytes.len(), 30 | 31) {
        "may have been cut short, or have lost a NUL or a newline in a shell variable or $(...)"
    } else {
        return None;
    })
}
