//! The one way from a text file's bytes to its text: UTF-8, or UTF-16 after a byte order mark.

use encoding_rs::{DecoderResult, UTF_8};
use zeroize::Zeroizing;

pub(crate) const NOT_TEXT: &str =
    "the text is not UTF-8; save the file as UTF-8, or as UTF-16 with a byte order mark";

/// The text up to the first byte that is none, without its mark, and whether that is all of `file`.
pub(crate) fn decode_start(file: &[u8]) -> (Zeroizing<String>, bool) {
    let mut decoder = UTF_8.new_decoder();
    // With all the room there from the start, growing leaves no copy of a key behind.
    let room = decoder.max_utf8_buffer_length_without_replacement(file.len()).unwrap_or(0);
    let mut text = Zeroizing::new(String::with_capacity(room));
    let (result, _) = decoder.decode_to_string_without_replacement(file, &mut text, true);
    (text, result == DecoderResult::InputEmpty)
}
