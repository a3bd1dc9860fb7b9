//! The protobuf message that is the body of a KMS v2 value.

use std::collections::BTreeMap;
use std::ops::Range;

use super::protobuf::{self, Reader, Value};
use crate::support::escape::quoted;

pub(super) const DATA: u64 = 1;
const KEY_ID: u64 = 2;
const WRAPPED: u64 = 3;
const ANNOTATION: u64 = 4;
pub(super) const SOURCE_TYPE: u64 = 5;

pub(crate) const MAX_KEY_ID_LEN: usize = 1024;
const MAX_WRAPPED_LEN: usize = 1024;
const MAX_ANNOTATIONS_LEN: usize = 32 << 10;

/// What the wrapped bytes are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SourceType {
    /// The AES key itself, as Kubernetes 1.25 to 1.28 wrote.
    #[default]
    Key,
    /// A seed from which each value's key is derived.
    Seed,
}

/// Every field but the data: all that decides which key opens a value.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Source<'a> {
    pub(crate) key_id: &'a str,
    pub(crate) wrapped: &'a [u8],
    pub(crate) annotations: BTreeMap<&'a str, &'a [u8]>,
    pub(crate) source_type: SourceType,
}

/// Reads and validates a message, giving where its data lies.
pub(crate) fn parse(message: &[u8]) -> Option<(Range<usize>, Source<'_>)> {
    let (data, mut source, source_type) = fields(message)?;
    source.source_type = *[SourceType::Key, SourceType::Seed].get(usize::try_from(source_type).ok()?)?;
    (!data.is_empty() && source.validate().is_ok()).then_some((data, source))
}

/// Reads a message without validating it. The source type comes apart, as its number.
pub(super) fn fields(message: &[u8]) -> Option<(Range<usize>, Source<'_>, i32)> {
    let mut reader = Reader(message);
    let (mut data, mut source, mut source_type) = (0..0, Source::default(), 0);
    while !reader.is_empty() {
        match reader.field()? {
            (DATA, Value::Bytes(bytes)) => data = just_read(bytes, message, &reader),
            (KEY_ID, Value::Bytes(bytes)) => source.key_id = str::from_utf8(bytes).ok()?,
            (WRAPPED, Value::Bytes(bytes)) => source.wrapped = bytes,
            (ANNOTATION, Value::Bytes(entry)) => {
                let (name, value) = parse_annotation(entry)?;
                source.annotations.insert(name, value);
                // Every name takes a byte or more, so this many can never pass validation.
                if source.annotations.len() > MAX_ANNOTATIONS_LEN {
                    return None;
                }
            }
            // An enum is 32 bits wide, and protobuf drops the rest.
            (SOURCE_TYPE, Value::Varint(value)) => source_type = value as i32,
            _ => {}
        }
    }
    Some((data, source, source_type))
}

/// Where the data lies if it comes first, as every writer puts it.
///
/// When the bytes after it equal some valid source's [`Source::encode`], the message is valid and
/// has that source, so a cached read need not parse it.
#[inline]
pub(crate) fn leading_data(message: &[u8]) -> Option<Range<usize>> {
    let mut reader = Reader(message);
    match reader.field()? {
        (DATA, Value::Bytes(bytes)) => Some(just_read(bytes, message, &reader)),
        _ => None,
    }
}

/// Starts a message. The caller appends `len` bytes of data and then an encoded source.
#[inline]
pub(crate) fn start(out: &mut Vec<u8>, len: usize) {
    protobuf::start_bytes(out, DATA, len);
}

fn just_read(bytes: &[u8], message: &[u8], reader: &Reader<'_>) -> Range<usize> {
    let end = message.len() - reader.0.len();
    end - bytes.len()..end
}

fn parse_annotation(entry: &[u8]) -> Option<(&str, &[u8])> {
    let mut reader = Reader(entry);
    let (mut name, mut value) = ("", &[][..]);
    while !reader.is_empty() {
        match reader.field()? {
            (1, Value::Bytes(bytes)) => name = str::from_utf8(bytes).ok()?,
            (2, Value::Bytes(bytes)) => value = bytes,
            _ => {}
        }
    }
    Some((name, value))
}

impl Source<'_> {
    /// The fields in their one canonical form: in order, with annotations sorted.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (number, bytes) in [(KEY_ID, self.key_id.as_bytes()), (WRAPPED, self.wrapped)] {
            if !bytes.is_empty() {
                protobuf::put_bytes(&mut out, number, bytes);
            }
        }
        for (name, value) in &self.annotations {
            let mut entry = Vec::new();
            protobuf::put_bytes(&mut entry, 1, name.as_bytes());
            protobuf::put_bytes(&mut entry, 2, value);
            protobuf::put_bytes(&mut out, ANNOTATION, &entry);
        }
        if self.source_type == SourceType::Seed {
            protobuf::put_varint(&mut out, SOURCE_TYPE, 1);
        }
        out
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let annotations = self.annotations.iter().map(|(name, value)| name.len() + value.len()).sum();
        for (what, len, allowed) in [
            ("the key ID", self.key_id.len(), 1..=MAX_KEY_ID_LEN),
            ("the ciphertext", self.wrapped.len(), 1..=MAX_WRAPPED_LEN),
            ("the annotation map", annotations, 0..=MAX_ANNOTATIONS_LEN),
        ] {
            if !allowed.contains(&len) {
                return Err(format!("{what} has {len} bytes, not {} to {}", allowed.start(), allowed.end()));
            }
        }
        match self.annotations.keys().find(|name| !is_domain_name(name)) {
            Some(name) => Err(format!("annotation {} is not a fully qualified domain name", quoted(name))),
            None => Ok(()),
        }
    }
}

/// Two or more lower-case RFC 1123 labels, with or without a final dot.
fn is_domain_name(name: &str) -> bool {
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && label.trim_matches('-') == label
    };
    name.len() <= 253 && name.contains('.') && name.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &[u8] = b"\x0a\x01D\x12\x01K\x1a\x01W\x28\x01";

    fn with(extra: &[u8]) -> Vec<u8> {
        [PLAIN, extra].concat()
    }

    #[test]
    fn canonical_form_is_what_follows_the_data() {
        let message = b"\x0a\x01D\x12\x01K\x1a\x01W\x22\x08\x0a\x03a.b\x12\x01V\x28\x01";
        let (data, source) = parse(message).unwrap();
        assert_eq!(leading_data(message), Some(data.clone()));
        assert_eq!(source.encode(), message[data.end..]);
    }

    #[test]
    fn the_last_of_a_repeated_field_wins() {
        let message = with(b"\x12\x01L\x0a\x02EE\x28\x80\x80\x80\x80\x10");
        let (data, source) = parse(&message).unwrap();
        assert_eq!((&message[data], source.key_id, source.source_type), (&b"EE"[..], "L", SourceType::Key));
    }

    #[test]
    fn unknown_fields_groups_and_other_wire_types_are_skipped() {
        for extra in
            [&b"\x30\x05"[..], b"\x3d1234", b"\x3912345678", b"\x33\x3b\x08\x01\x3c\x34", b"\x10\x07"]
        {
            assert_eq!(parse(&with(extra)), parse(PLAIN), "{extra:?}");
        }
    }

    #[test]
    fn malformed_messages_are_refused() {
        for extra in [
            &b"\x00\x00"[..],
            b"\x34",
            b"\x33\x3c",
            b"\x36",
            b"\x28\x02",
            b"\x12\x01\xff",
            b"\x12\x00",
            b"\x0a\x00",
            b"\x1a\x05W",
            b"\x22\x00",
            b"\x30\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02",
        ] {
            assert_eq!(parse(&with(extra)), None, "{extra:?}");
        }
    }

    #[test]
    fn annotation_names_are_domain_names() {
        for name in ["a.b", "a.b.", "x-1.azure.akv.io", "1.2"] {
            assert!(is_domain_name(name), "{name}");
        }
        for name in ["", "a", "a.", "A.b", "a..b", "-a.b", "a.b/c", "a.b..", &format!("{}.b", "a".repeat(64))]
        {
            assert!(!is_domain_name(name), "{name}");
        }
    }
}
