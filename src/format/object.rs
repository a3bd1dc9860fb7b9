//! Telling a stored Kubernetes object from what a wrong key produces.

/// Whether `data` is shaped like protobuf, CBOR or JSON as an API server stores them.
///
/// Random bytes pass about once in 2^24, nearly always as CBOR.
pub(crate) fn looks_like_object(data: &[u8]) -> bool {
    data.starts_with(b"k8s\0") || data.starts_with(b"\xd9\xd9\xf7") || is_json_object(data)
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
        for data in [&b"k8s\0"[..], b"\xd9\xd9\xf7\xa0", b"{}", b" {\n \"a\": 1}\n"] {
            assert!(looks_like_object(data), "{data:?}");
        }
        for data in [&b""[..], b"{", b"{\"a\":1", b"{a}", b"{\"\xff\"}", b"[]", b"k8s:enc:"] {
            assert!(!looks_like_object(data), "{data:?}");
        }
    }
}
