//! Recognising an encrypted value that a tool has printed, so that it does not start `k8s:enc:`.

use zeroize::Zeroizing;

use super::header::{ENCRYPTED, Header, is_encrypted};

/// Only this much of a value is searched. It has room for a long etcd key in a hex dump.
const MAX_SEARCHED: usize = 4096;

const HEX: &str = "6b38733a656e633a";
/// One for each place at which the marker can start within base64's groups of three bytes.
const BASE64: [&str; 3] = ["azhzOmVuYz", "s4czplbmM6", "rOHM6ZW5jO"];

impl Header<'_> {
    /// Says so if `stored` has no header, but looks like an encrypted value as a tool printed it.
    ///
    /// Identity takes such text for plaintext, so call this on values that people supply. The answer
    /// reads on from "it", quotes nothing, and comes from the first 4 KiB. Its wording is not stable.
    ///
    /// ```
    /// use k8s_enc::Header;
    ///
    /// let form = Header::printed_form(b"azhzOmVuYzphZXNnY206djE6a2V5MTo=");
    /// assert_eq!(form, Some("looks like an encrypted value in base64; decode it first"));
    /// assert_eq!(Header::printed_form(b"k8s\0..."), None);
    /// ```
    pub fn printed_form(stored: &[u8]) -> Option<&'static str> {
        let head = &stored[..stored.len().min(MAX_SEARCHED)];
        // Lines may be wrapped, UTF-16 has a 0 beside each letter, and `etcdctl --hex` a `\x` before each byte.
        let text = without(head, |byte| byte == 0 || byte.is_ascii_whitespace());
        if is_encrypted(head) || may_be_object(head, &text) {
            return None;
        }
        let mut digits = without(&text, |byte| matches!(byte, b'\\' | b'x'));
        digits.make_ascii_lowercase();
        if has(&digits, HEX) {
            Some("looks like an encrypted value in hex; turn its digits back into bytes")
        } else if is_in_hex_dump(head) {
            Some("looks like an encrypted value in a hex dump; use the bytes that the tool was given")
        } else if has(&text, ENCRYPTED) {
            Some("looks like an encrypted value inside other text; fetch it alone in base64, and decode that")
        } else if BASE64.iter().any(|marker| has(&text, marker)) {
            Some("looks like an encrypted value in base64; decode it first")
        } else {
            None
        }
    }
}

/// An object may well mention the marker. In JSON it never starts with one of these tools' fields.
fn may_be_object(head: &[u8], text: &[u8]) -> bool {
    let Some(members) = text.strip_prefix(b"{") else {
        return head.starts_with(b"k8s\0") || head.starts_with(b"\xd9\xd9\xf7");
    };
    let is_first = |name: &&str| members.starts_with(name.as_bytes());
    ![r#""header""#, r#""key""#, r#""id""#, r#""name""#, r#""value""#].iter().any(is_first)
}

fn is_in_hex_dump(head: &[u8]) -> bool {
    let is_hex = |word: &&[u8]| word.iter().all(u8::is_ascii_hexdigit);
    let mut digits = Zeroizing::new(Vec::with_capacity(head.len()));
    for line in head.split(|&byte| byte == b'\n') {
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let after_offset = words.skip_while(|word| word.len() > 4);
        digits.extend(after_offset.take_while(|word| word.len() <= 4).take_while(is_hex).flatten());
    }
    digits.make_ascii_lowercase();
    // Plain hexdump swaps the two bytes of each word.
    has(&digits, HEX) || has(&digits, "386b3a736e653a63")
}

/// The copy is wiped, since the value may be plaintext after all.
fn without(bytes: &[u8], is_dropped: impl Fn(u8) -> bool) -> Zeroizing<Vec<u8>> {
    let mut kept = Zeroizing::new(Vec::with_capacity(bytes.len()));
    kept.extend(bytes.iter().filter(|&&byte| !is_dropped(byte)));
    kept
}

fn has(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}
