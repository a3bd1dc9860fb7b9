//! Telling a stored Kubernetes object from what a wrong key produces.

/// How a compression frame starts.
pub(crate) const FRAME_MAGIC: &[u8; 4] = b"\0k8s";

/// One of the ways in which an API server stores an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(not(feature = "compression"), allow(unreachable_pub, reason = "only that feature exports it"))]
pub enum Encoding {
    /// Kubernetes' protobuf envelope, which built-in resources have by default.
    Protobuf,
    /// JSON, which custom resources have by default.
    Json,
    /// CBOR that starts with the tag that says so.
    Cbor,
    /// YAML, as under `--storage-media-type=application/yaml`.
    Yaml,
}

/// The encoding that `data` is shaped like. Random bytes pass about once in 2^24, nearly always as CBOR.
pub(super) fn encoding_of(data: &[u8]) -> Option<Encoding> {
    match data {
        [b'k', b'8', b's', 0, ..] => Some(Encoding::Protobuf),
        [0xd9, 0xd9, 0xf7, ..] => Some(Encoding::Cbor),
        _ if is_json_object(data) => Some(Encoding::Json),
        _ => is_yaml_object(data).then_some(Encoding::Yaml),
    }
}

/// Whether `data` is shaped like an object, or starts as a frame around one does.
pub(crate) fn looks_like_object(data: &[u8]) -> bool {
    data.starts_with(FRAME_MAGIC) || encoding_of(data).is_some()
}

/// A server sorts the fields, so these two can stand anywhere.
fn is_yaml_object(data: &[u8]) -> bool {
    let has = |text: &str, field| text.lines().any(|line| line.starts_with(field));
    str::from_utf8(data).is_ok_and(|text| has(text, "apiVersion: ") && has(text, "kind: "))
}

fn is_json_object(data: &[u8]) -> bool {
    let [b'{', members @ .., b'}'] = data.trim_ascii() else {
        return false;
    };
    matches!(members.trim_ascii_start(), [] | [b'"', ..]) && str::from_utf8(members).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brace_alone_proves_too_little() {
        for data in [
            &b"k8s\0"[..],
            b"\xd9\xd9\xf7\xa0",
            b"{}",
            b" {\n \"a\": 1}\n",
            b"a: b\napiVersion: v1\nkind: Pod\n",
        ] {
            assert!(looks_like_object(data), "{data:?}");
        }
        for data in
            [&b""[..], b"{", b"{\"a\":1", b"{a}", b"{\"\xff\"}", b"[]", b"k8s:enc:", b"kind: Pod\n", b"\0"]
        {
            assert!(!looks_like_object(data), "{data:?}");
        }
    }
}
