//! Printing a line.

use std::fmt::Display;
use std::io::{self, Write};

pub(crate) use k8s_enc::internal::counted;
use k8s_enc::{Error, ErrorKind};

use super::Result;

/// Prints a line. Unlike `println!`, it does not panic when the reader of a pipe has gone.
pub(crate) fn say(line: impl Display) -> Result {
    let failed = |error| Error::new(ErrorKind::Incomplete, format_args!("cannot print the result: {error}"));
    Ok(writeln!(io::stdout(), "{line}").map_err(failed)?)
}

/// Prints a line on standard error. The job goes on if that is full or closed.
pub(crate) fn note(line: impl Display) {
    super::progress::clear_bar();
    log(shorten_hashes(line));
}

pub(crate) fn warn(warning: impl Display) {
    note(format_args!("warning: {warning}"));
}

/// As [`note`], but with every hash whole.
pub(crate) fn log(line: impl Display) {
    _ = writeln!(io::stderr(), "k8s-enc: {line}");
}

/// For advice that may be pasted into a shell. What a terminal would act on is escaped all the same.
pub(crate) fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:+=,@".contains(c)) {
        return text.into();
    }
    let parts = Vec::from_iter(text.split('\'').map(|part| part.escape_debug().to_string()));
    format!("'{}'", parts.join(r"'\''"))
}

/// Cuts each word that is a config's hash to 12 digits. Stored names are in quotes, and stay as they are.
pub(crate) fn shorten_hashes(text: impl Display) -> String {
    let shorten = |word: &str| match word.strip_prefix("sha256:").and_then(|hex| hex.split_at_checked(64)) {
        Some((hex, rest)) if hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            format!("sha256:{}{rest}", &hex[..12])
        }
        _ => word.into(),
    };
    text.to_string().split_inclusive(' ').map(shorten).collect()
}

/// A string may hold characters that a terminal acts on. Between double quotes, which is the only place where
/// JSON has them, an escape means the same.
pub(crate) fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\t' | '\n' | '\r' => escaped.push(c),
            ..' ' | '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}
