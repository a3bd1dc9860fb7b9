//! Recognising an encrypted value that a tool has printed, so that it does not start `k8s:enc:`.

use zeroize::Zeroizing;

use super::header::{ENCRYPTED, Header, is_encrypted};

/// Only this much of a value is searched. It has room for a long etcd key in a hex dump.
const MAX_SEARCHED: usize = 4096;

const HEX: &str = "6b38733a656e633a";
const ESCAPED_HEX: &str = r"\x6b\x38\x73\x3a\x65\x6e\x63\x3a";
/// One for each place at which the marker can start within base64's groups of three bytes.
const BASE64: [&str; 3] = ["azhzOmVuYz", "s4czplbmM6", "rOHM6ZW5jO"];
const BASE64_TWICE: &str = "YXpoek9tVnVZ";
/// As `od` prints it, in words of two bytes.
const OCTAL: &str = "034153035163067145035143";
const DECIMAL: [&str; 2] = ["107561155810111099", "107,56,115,58,101,110,99"];

/// Completes a sentence about a value: what it looks like, and how to get the stored bytes.
macro_rules! looks_like {
    ($form:literal) => {
        Some(concat!("looks like an encrypted value ", $form))
    };
}

impl<'a> Header<'a> {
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
        if is_encrypted(head) {
            return None;
        }
        if !is_utf16(head) {
            return form(head);
        }
        form(&without(head, |byte| matches!(byte, 0 | 0xfe | 0xff)))?;
        looks_like!(
            "saved as UTF-16 text, as by > in Windows PowerShell; that can change its bytes, so fetch it again \
         in base64 and decode that"
        )
    }
}

fn form(head: &[u8]) -> Option<&'static str> {
    if may_be_object(head) {
        return None;
    }
    dumped(head).or_else(|| surrounded(head)).or_else(|| encoded(head))
}

/// An object may well mention the marker. In JSON it never starts with one of these tools' fields.
fn may_be_object(head: &[u8]) -> bool {
    let Some(members) = head.trim_ascii_start().strip_prefix(b"{") else {
        return head.starts_with(b"k8s\0") || head.starts_with(b"\xd9\xd9\xf7");
    };
    let is_first = |name: &&str| members.trim_ascii_start().starts_with(name.as_bytes());
    ![r#""header""#, r#""key""#, r#""id""#, r#""name""#, r#""value""#].iter().any(is_first)
}

fn is_utf16(head: &[u8]) -> bool {
    matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, _, 0, ..] | [0, _, 0, _, ..])
}

/// The marker is there as it is, with something in front of it.
fn surrounded(head: &[u8]) -> Option<&'static str> {
    match &head[..find(head, ENCRYPTED)?] {
        b"\xef\xbb\xbf" => looks_like!(
            "after a byte order mark; an editor or PowerShell has saved it as text, so fetch it again"
        ),
        before if before.trim_ascii().is_empty() => looks_like!("after white space; remove that"),
        [b'/', .., b'\n'] => looks_like!(
            "after a line with its etcd key, as `etcdctl get` prints it; remove that line and the last newline"
        ),
        before if before.ends_with(br#""Value" : ""#) => looks_like!(
            "as `etcdctl get -w fields` prints it; use `-w json`, and decode the base64 in kvs[0].value"
        ),
        [0x0a, _, 0x08, ..] => looks_like!(
            "inside the reply that `etcdctl get -w protobuf` prints; use `-w json`, and decode the base64 \
             in kvs[0].value"
        ),
        [.., b'"' | b'\''] => looks_like!(
            "in quotes, as in CSV, JSON or source code; fetch it in hex or base64, and decode that"
        ),
        _ => looks_like!(
            "after other text, such as the heading or the other columns that an SQL client prints; fetch \
             it alone in hex or base64, and decode that"
        ),
    }
}

/// The marker is there in another alphabet, perhaps wrapped over lines.
fn encoded(head: &[u8]) -> Option<&'static str> {
    let mut text = without(head, |byte| byte.is_ascii_whitespace());
    if BASE64.iter().any(|marker| find(&text, marker).is_some()) {
        return match text[0] {
            b'{' => {
                looks_like!(
                    "in JSON, as `etcdctl get -w json` prints it; decode the base64 in its field \"value\""
                )
            }
            b'"' => {
                looks_like!("in base64 and in quotes, as jq prints it without -r; decode what is inside them")
            }
            _ => looks_like!("in base64; decode it first"),
        };
    }
    if find(&text, BASE64_TWICE).is_some() {
        return looks_like!("that was put in base64 twice; decode it twice");
    }
    text.make_ascii_lowercase();
    let has = |marker: &str| find(&text, marker).is_some();
    if has(ESCAPED_HEX) {
        looks_like!("in \\x escapes, as `etcdctl get --hex` prints it; turn the value's line back into bytes")
    } else if has(HEX) {
        looks_like!(
            "in hex, as SQL clients print it; decode the digits alone, without any \\x, 0x or X' before them"
        )
    } else if has(ENCRYPTED) || has(OCTAL) {
        looks_like!("as od prints it; use the bytes that od was given")
    } else if DECIMAL.into_iter().any(has) {
        looks_like!("as a list of numbers; turn each back into a byte")
    } else if has("k8s%3aenc%3a") {
        looks_like!("in a URL's % escapes; decode it first")
    } else {
        None
    }
}

/// The marker is in the columns of a hex dump.
fn dumped(head: &[u8]) -> Option<&'static str> {
    let is_hex = |word: &&[u8]| word.iter().all(u8::is_ascii_hexdigit);
    let mut digits = Zeroizing::new(Vec::with_capacity(head.len()));
    for line in head.split(|&byte| byte == b'\n') {
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let after_offset = words.skip_while(|word| word.len() > 4);
        digits.extend(after_offset.take_while(|word| word.len() <= 4).take_while(is_hex).flatten());
    }
    digits.make_ascii_lowercase();
    if find(&digits, HEX).is_none() {
        // Plain hexdump swaps the two bytes of each word.
        digits.chunks_exact_mut(4).for_each(|word| word.rotate_left(2));
        find(&digits, HEX)?;
    }
    looks_like!("in a hex dump, as hexdump, xxd or od prints it; use the bytes that the tool was given")
}

/// The copy is wiped, since the value may be plaintext after all.
fn without(bytes: &[u8], is_dropped: impl Fn(u8) -> bool) -> Zeroizing<Vec<u8>> {
    let mut kept = Zeroizing::new(Vec::with_capacity(bytes.len()));
    kept.extend(bytes.iter().filter(|&&byte| !is_dropped(byte)));
    kept
}

fn find(bytes: &[u8], text: &str) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}
