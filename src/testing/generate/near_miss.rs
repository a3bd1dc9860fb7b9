//! Stored values with one slip.

use super::choices::Choices;
use crate::format::envelope::MAX_KEY_ID_LEN;
use crate::format::header::Header;
use crate::format::kms_v2::Envelope;

const PREFIXES: [&str; 9] = [
    "",
    "k8s:enc:",
    "k8s:enc:aescbc:v1:key1:",
    "k8s:enc:aescbc:v1:a:",
    "k8s:enc:aesgcm:v1:key1:",
    "k8s:enc:aesgcm:v2:key1:",
    "k8s:enc:secretbox:v1:key1:",
    "k8s:enc:kms:v1:kms:",
    "k8s:enc:kms:v2:kms:",
];

/// The lengths at which some format's body has just enough, or one byte too little.
const BODY_LENS: [usize; 12] = [0, 1, 2, 11, 12, 15, 16, 27, 28, 32, 39, 40];

pub(super) fn generate(choices: &mut Choices<'_>, stored: &[u8]) -> Vec<u8> {
    let mut value = match Envelope::parse(stored) {
        Ok(envelope) if choices.flip() => with_a_wrong_field(choices, envelope).encode(),
        _ => with_wrong_bytes(choices, stored.to_vec()),
    };
    if value == stored {
        value.push(choices.byte());
    }
    value
}

fn with_wrong_bytes(choices: &mut Choices<'_>, mut value: Vec<u8>) -> Vec<u8> {
    let (body, len) = (prefix_len(&value), value.len());
    let at = choices.up_to(len.saturating_sub(1));
    match choices.up_to(7) {
        0 if len > 0 => value[at] ^= 1 << choices.up_to(7),
        1 => value.truncate(at),
        2 => value.truncate(body + choices.pick(&BODY_LENS)),
        3 => _ = value.drain(at..len.min(at + 16)),
        4 => _ = value.splice(at..len.min(at + choices.up_to(8)), choices.bytes(16)),
        5 => _ = value.splice(..body, choices.pick(&PREFIXES).bytes()),
        // KMS v1 has a length here, and KMS v2 its first field's tag and length.
        6 => _ = value.splice(body..len.min(body + 2), [choices.byte(), choices.byte()]),
        _ => value.extend(choices.bytes(16)),
    }
    value
}

fn with_a_wrong_field(choices: &mut Choices<'_>, mut envelope: Envelope) -> Envelope {
    let near_limit = choices.pick(&[0, 1, MAX_KEY_ID_LEN, MAX_KEY_ID_LEN + 1]);
    match choices.up_to(4) {
        0 => envelope.data.truncate(choices.pick(&[0, 31, 32, 59, 60])),
        1 => envelope.key_id = "k".repeat(near_limit),
        2 => envelope.wrapped_source.resize(near_limit, 0),
        3 => envelope.source_type = choices.pick(&[0, 2, -1, i32::MAX]),
        _ => {
            let name = choices.pick(&["a.io", "a.io.", "io", "A.io", "a..io", "a.io/b", ""]);
            let room = (32 << 10) - name.len();
            envelope.annotations.insert(name.into(), vec![0; choices.pick(&[0, room, room + 1])]);
        }
    }
    envelope
}

/// Where the body starts, as far as the value shows.
fn prefix_len(value: &[u8]) -> usize {
    let Ok(header) = Header::parse(value) else { return 0 };
    match (header.version(), header.name()) {
        (Some(version), Some(name)) => format!("k8s:enc:{}:{version}:{name}:", header.provider()).len(),
        _ => 0,
    }
}
