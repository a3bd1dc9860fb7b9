//! Choosing where a request's range ends.
//!
//! etcd and kine count every key in a range, whatever the limit. Asking each time for the rest of the
//! prefix would make a scan quadratic. So while a range holds many keys it is halved, at a bit of the
//! last key read, and the wider ends wait on a stack.

/// A range with more keys than this is split.
const MAX_KEYS: u64 = 512;

#[derive(Default)]
pub(super) struct Windows {
    /// The nearest is last. The prefix's own end lies beyond them all.
    ends: Vec<Vec<u8>>,
    /// How many keys the range had, if it has just been split.
    before_split: Option<u64>,
    /// How many bits the next split passes over, to get through a long shared prefix.
    stride: usize,
}

impl Windows {
    /// `None` stands for the prefix's end.
    pub(super) fn end(&self) -> Option<&[u8]> {
        self.ends.last().map(Vec::as_slice)
    }

    /// Goes back to the range around this one, which has no more keys.
    pub(super) fn widen(&mut self) {
        self.ends.pop();
        (self.before_split, self.stride) = (None, 0);
    }

    /// Takes note that the range had `count` keys, of which `left` come after `last`.
    pub(super) fn narrow(&mut self, prefix: &str, last: &[u8], count: u64, left: u64) {
        if let Some(before) = self.before_split.take() {
            self.stride = if count > before - before / 16 { self.stride.saturating_mul(2) + 1 } else { 0 };
            if count >= before && self.ends.len() > 1 {
                // The wider range has no keys of its own.
                self.ends.remove(self.ends.len() - 2);
            }
        }
        if left > MAX_KEYS
            && let Some(end) = split(last, prefix.len(), self.end(), self.stride)
        {
            self.ends.push(end);
            self.before_split = Some(left);
        }
    }
}

/// An end between `key` and `end`: `key` up to one of its 0 bits, with that bit set.
fn split(key: &[u8], prefix_len: usize, end: Option<&[u8]>, stride: usize) -> Option<Vec<u8>> {
    let end = end.unwrap_or_default();
    let shared = key.iter().zip(end).take_while(|(a, b)| a == b).count();
    // kine's SQL servers refuse an end that is not text, and hold no such key.
    let is_text = str::from_utf8(key).is_ok();
    let bits =
        (shared.max(prefix_len)..key.len()).flat_map(|at| (0..8).rev().map(move |bit| (at, 1u8 << bit)));
    let (at, byte) = bits
        .filter(|&(at, bit)| key[at] & bit == 0)
        .map(|(at, bit)| (at, key[at] & !(bit - 1) | bit))
        .filter(|&(_, byte)| byte.is_ascii() || !is_text)
        .filter(|&(at, byte)| at > shared || end.get(at).is_none_or(|&bound| byte < bound))
        .take(stride.saturating_add(1))
        .last()?;
    Some([&key[..at], &[byte]].concat())
}
