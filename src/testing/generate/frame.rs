//! Compression frames, and frames with one slip.

use super::choices::Choices;
use crate::format::frame::{self, HEADER_LEN, MAX_INFLATED_LEN};
use crate::format::protobuf::varint;

/// Gives the plaintext and its frame.
pub(super) fn valid(choices: &mut Choices<'_>) -> (Vec<u8>, Vec<u8>) {
    let mut plain = choices.pick(&[&b"k8s\0"[..], b"{\"kind\":\"", b"\0"]).to_vec();
    // New bytes, bytes from a small alphabet and repeats lead a compressor to each kind of block.
    for _ in 0..choices.up_to(12) {
        match choices.up_to(2) {
            0 => plain.extend(choices.bytes(40)),
            1 => plain.extend(choices.bytes(200).iter().map(|byte| b'a' + byte % 6)),
            _ => {
                let from = choices.up_to(plain.len() - 1);
                plain.extend_from_within(from..plain.len().min(from + 600));
            }
        }
    }
    let deflated = if choices.up_to(3) > 0 { frame::deflated(&plain) } else { None };
    let frame = deflated.unwrap_or_else(|| frame::stored(&plain)).into_vec();
    (plain, frame)
}

pub(super) fn near_miss(choices: &mut Choices<'_>, frame: &[u8]) -> Vec<u8> {
    let (mut value, len) = (frame.to_vec(), frame.len());
    // A block's header is where most of a stream's rules are.
    let reach = choices.pick(&[len, len.min(HEADER_LEN + 40)]);
    let at = choices.up_to(reach.saturating_sub(1));
    match choices.up_to(6) {
        0 | 1 if len > 0 => value[at] ^= 1 << choices.up_to(7),
        2 => value.truncate(choices.pick(&[at, len.saturating_sub(1)])),
        3 => _ = value.splice(at..len.min(at + choices.up_to(4)), choices.bytes(4)),
        4 if len > HEADER_LEN => value[frame::ALGORITHM] = choices.pick(&[0, 1, 2, 255]),
        5 if len > HEADER_LEN => {
            let end =
                HEADER_LEN + value[HEADER_LEN..len - 1].iter().take_while(|&&byte| byte >= 0x80).count();
            let length = wrong_length(choices, &value[HEADER_LEN..=end]);
            _ = value.splice(HEADER_LEN..=end, length);
        }
        _ => value.extend(choices.bytes(4)),
    }
    if value.len() >= HEADER_LEN && choices.up_to(7) > 0 {
        value = frame::sealed(value.into()).into_vec();
    }
    if value == frame {
        value.push(choices.byte());
    }
    value
}

/// In place of `right`, which has at least one byte.
fn wrong_length(choices: &mut Choices<'_>, right: &[u8]) -> Vec<u8> {
    let mut length = right.to_vec();
    match choices.up_to(2) {
        0 => length[0] ^= 1,
        1 => {
            length[right.len() - 1] |= 0x80;
            length.push(0);
        }
        _ => {
            length.clear();
            varint(
                &mut length,
                choices.pick(&[0, MAX_INFLATED_LEN as u64, MAX_INFLATED_LEN as u64 + 1, u64::MAX]),
            );
        }
    }
    length
}
