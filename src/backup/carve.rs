//! Finding the starts of stored values in free space, where no structure can be relied on.
//!
//! A value's resource is `(unmapped)` if its key is not beside it. The rest of a value whose start was overwritten
//! cannot be recognised.

use std::ops::Range;

use memchr::memmem;

use super::input::Input;
use crate::error::Result;
use crate::format::frame;
use crate::format::header::{ENCRYPTED, Header};
use crate::format::protobuf::{Reader, Value};
use crate::resource::layout::{Layout, Location, Object};

const CHUNK_LEN: u64 = 4 << 20;

/// Both files put a key right before its value, with only a few numbers between them.
const MAX_KEY_LEN: usize = 1024;
const MAX_GAP_LEN: usize = 48;

/// A KMS v2 value has its key ID after its data.
const MAX_TAIL_LEN: u64 = 2 << 20;
const MAX_HEADER_LEN: usize = 512;

const PROTOBUF: &[u8] = b"k8s\0\n";
const SECRET: &[u8] = b"k8s\0\n\x0c\n\x02v1\x12\x06Secret";
const SECRET_IN_JSON: &[u8] = br#"{"kind":"Secret","apiVersion":"v1""#;
const CONFIG_MAP: &[u8] = b"k8s\0\n\x0f\n\x02v1\x12\x09ConfigMap";

/// A frame that does not compress has its object in plain view, where the other markers find it.
const DEFLATED: &[u8] = b"\0k8s\x01";

/// The starts of JSON, YAML and CBOR also occur inside objects and by chance, so they count only after an
/// object's key.
const OTHER_ENCODINGS: [&[u8]; 4] = [b"{\"apiVersion\":\"", b"{\"kind\":\"", b"apiVersion: ", CBOR];

/// In an object, the heads of a map and of a string follow it.
const CBOR: &[u8] = b"\xd9\xd9\xf7";

/// Shows `found` each value that starts in `part`: where it belongs, and enough of it for its header.
///
/// Gives how many of the part's bytes are not zero.
pub(super) fn search(
    input: &Input,
    part: Range<u64>,
    layout: &dyn Layout,
    mut found: impl FnMut(Location<'_>, &[u8]),
) -> Result<u64> {
    let mut not_zero = 0;
    for start in part.clone().step_by(CHUNK_LEN as usize) {
        let end = part.end.min(start + CHUNK_LEN);
        let read_from = part.start.max(start.saturating_sub(MAX_KEY_LEN as u64));
        let bytes = input.read(read_from, (part.end.min(end + MAX_TAIL_LEN) - read_from) as usize)?;
        let chunk = (start - read_from) as usize..(end - read_from) as usize;
        not_zero += bytes[chunk.clone()].iter().filter(|&&byte| byte != 0).count() as u64;
        for marker in [ENCRYPTED.as_bytes(), PROTOBUF, DEFLATED].into_iter().chain(OTHER_ENCODINGS) {
            for at in memmem::find_iter(&bytes, marker).filter(|at| chunk.contains(at)) {
                let (before, value) = bytes.split_at(at);
                if marker == CBOR && !matches!(value, [_, _, _, 0xa0..=0xbf, 0x40..=0x7b, ..]) {
                    continue;
                }
                match by_content(value).or_else(|| by_key(before, layout)) {
                    Some(object) => found(Location::Object(object), with_header(value)),
                    None if OTHER_ENCODINGS.contains(&marker) => {}
                    None => found(Location::Unmapped, with_header(value)),
                }
            }
        }
    }
    Ok(not_zero)
}

/// What `value` is, if it is an unencrypted Secret or ConfigMap in protobuf, or a Secret in JSON, compressed or not.
pub(super) fn by_content(value: &[u8]) -> Option<Object<'static>> {
    let in_frame = frame::peek::<{ SECRET_IN_JSON.len() }>(value);
    let value = in_frame.as_ref().map_or(value, |start| start);
    let kinds = [(SECRET, "secrets"), (SECRET_IN_JSON, "secrets"), (CONFIG_MAP, "configmaps")];
    kinds.into_iter().find(|(start, _)| value.starts_with(start)).map(|(_, resource)| Object::new(resource))
}

/// The object whose key ends shortly before the end of `before`, with no other value in between.
fn by_key<'k>(before: &'k [u8], layout: &dyn Layout) -> Option<Object<'k>> {
    // The bytes on both sides of the key may be printable too, so each slash could be its start.
    let (before, mut gap) = (&before[before.len().saturating_sub(MAX_KEY_LEN)..], 0);
    for text in before.rsplit(|byte| !byte.is_ascii_graphic()) {
        if memmem::find(text, ENCRYPTED.as_bytes()).is_some() {
            break;
        }
        for slash in memchr::memchr_iter(b'/', text).take(3) {
            if let Location::Object(object) = layout.locate(&text[slash..]) {
                return Some(object);
            }
        }
        gap += text.len() + 1;
        if gap > MAX_GAP_LEN {
            break;
        }
    }
    None
}

/// Where the value that starts `bytes` ends is not known, and a [`Header`] goes by that. So this
/// gives a KMS v2 value up to its key ID, and any other value without its body.
fn with_header(bytes: &[u8]) -> &[u8] {
    let start = &bytes[..bytes.len().min(MAX_HEADER_LEN)];
    // The name of an aescbc key is told by the value's length. Under another provider it is told by its shape.
    let renamed = start.strip_prefix(b"k8s:enc:aescbc:").map(|rest| [b"k8s:enc:aesgcm:", rest].concat());
    let Ok(header) = Header::parse(renamed.as_deref().unwrap_or(start)) else {
        return start;
    };
    let (Some(version), Some(name)) = (header.version(), header.name()) else {
        return start;
    };
    let body_at = ENCRYPTED.len() + header.provider().len() + version.len() + name.len() + 3;
    let mut body = Reader(&bytes[body_at..]);
    let has_key_id = (header.provider(), version) == ("kms", "v2")
        && matches!(body.field(), Some((1, Value::Bytes(_))))
        && matches!(body.field(), Some((2, Value::Bytes(_))))
        && matches!(body.field(), Some((3, Value::Bytes(_))));
    &bytes[..if has_key_id { bytes.len() - body.0.len() } else { body_at }]
}
