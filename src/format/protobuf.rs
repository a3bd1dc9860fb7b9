//! As much of protobuf's wire format as one message needs, with the Go library's verdicts.
//!
//! prost is not used here: it cannot borrow from its input, and it refuses a known field with
//! another wire type, which Go skips.

const MAX_FIELD_NUMBER: u64 = (1 << 29) - 1;
const MAX_GROUP_DEPTH: usize = 10_001;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const BYTES: u64 = 2;
const GROUP_START: u64 = 3;
const GROUP_END: u64 = 4;
const FIXED_32: u64 = 5;

pub(crate) enum Value<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    Other,
}

/// Reads fields from the front of a message. Every method gives `None` for malformed input.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub(crate) fn field(&mut self) -> Option<(u64, Value<'a>)> {
        let (number, wire_type) = self.tag(MAX_FIELD_NUMBER)?;
        let value = match wire_type {
            VARINT => Value::Varint(self.varint()?),
            BYTES => Value::Bytes(self.bytes()?),
            _ => {
                *self = Self(self.0).after_other(number, wire_type)?;
                Value::Other
            }
        };
        Some((number, value))
    }

    /// The first field with this number.
    #[cfg(feature = "config")]
    pub(crate) fn find(mut self, number: u64) -> Option<Value<'a>> {
        std::iter::from_fn(|| self.field()).find_map(|(found, value)| (found == number).then_some(value))
    }

    /// The message in the first field with this number.
    #[cfg(feature = "config")]
    pub(crate) fn enter(self, number: u64) -> Option<Self> {
        match self.find(number)? {
            Value::Bytes(message) => Some(Self(message)),
            _ => None,
        }
    }

    #[inline]
    fn tag(&mut self, max_number: u64) -> Option<(u64, u64)> {
        let tag = self.varint()?;
        (1..=max_number).contains(&(tag >> 3)).then_some((tag >> 3, tag & 7))
    }

    #[inline]
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.varint()?.try_into().ok()?;
        self.0.split_off(..len)
    }

    /// Skips a number of fixed length, or a group. It takes a copy, so that the caller's reader can stay in registers.
    #[cold]
    fn after_other(mut self, mut number: u64, mut wire_type: u64) -> Option<Self> {
        let mut open = Vec::new();
        loop {
            match wire_type {
                VARINT => _ = self.varint()?,
                BYTES => _ = self.bytes()?,
                FIXED_64 => _ = self.0.split_off(..8)?,
                FIXED_32 => _ = self.0.split_off(..4)?,
                GROUP_START if open.len() < MAX_GROUP_DEPTH => open.push(number),
                GROUP_END if open.last() == Some(&number) => _ = open.pop(),
                _ => return None,
            }
            if open.is_empty() {
                return Some(self);
            }
            (number, wire_type) = self.tag(i32::MAX as u64)?;
        }
    }

    #[inline]
    pub(super) fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return (shift < 63 || byte < 2).then_some(value);
            }
        }
        None
    }
}

pub(crate) fn put_varint(out: &mut Vec<u8>, number: u64, value: u64) {
    varint(out, number << 3 | VARINT);
    varint(out, value);
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, number: u64, bytes: &[u8]) {
    start_bytes(out, number, bytes.len());
    out.extend_from_slice(bytes);
}

/// Starts a field whose `len` bytes the caller appends.
#[inline]
pub(crate) fn start_bytes(out: &mut Vec<u8>, number: u64, len: usize) {
    varint(out, number << 3 | BYTES);
    varint(out, len as u64);
}

#[inline]
pub(crate) fn varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
