//! What an object says it is: its `apiVersion` and its `kind`.

use std::fmt;

use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use super::protobuf::{Reader, Value};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TypeMeta {
    api_version: String,
    pub(crate) kind: String,
}

impl TypeMeta {
    /// `None` unless `object` is in an encoding that a server stores, and has both fields. It is read only that far.
    pub(crate) fn of(object: &[u8]) -> Option<Self> {
        let mut found = Self::default();
        match object {
            [b'k', b'8', b's', 0, envelope @ ..] => _ = found.read_protobuf(envelope),
            [0xd9, 0xd9, 0xf7, map @ ..] => _ = found.read_cbor(map),
            _ if object.trim_ascii_start().starts_with(b"{") => {
                _ = serde_json::Deserializer::from_slice(object).deserialize_map(&mut found);
            }
            _ => found.read_yaml(object),
        }
        found.is_whole().then_some(found)
    }

    /// The core group is empty.
    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    fn is_whole(&self) -> bool {
        !self.api_version.is_empty() && !self.kind.is_empty()
    }

    fn field(&mut self, name: &[u8]) -> Option<&mut String> {
        match name {
            b"apiVersion" => Some(&mut self.api_version),
            b"kind" => Some(&mut self.kind),
            _ => None,
        }
    }

    fn read_protobuf(&mut self, envelope: &[u8]) -> Option<()> {
        let text = |number| match Reader(envelope).enter(1)?.find(number)? {
            Value::Bytes(text) => Some(String::from_utf8_lossy(text).into()),
            _ => None,
        };
        *self = Self { api_version: text(1)?, kind: text(2)? };
        Some(())
    }

    fn read_yaml(&mut self, text: &[u8]) {
        for line in text.split(|&byte| byte == b'\n') {
            let Some(colon) = line.iter().position(|&byte| byte == b':') else { continue };
            if let Some(field) = self.field(&line[..colon]) {
                *field = String::from_utf8_lossy(&line[colon + 1..]).trim().trim_matches(['"', '\'']).into();
            }
        }
    }

    fn read_cbor(&mut self, mut rest: &[u8]) -> Option<()> {
        let Cbor::Items(count) = Cbor::next(&mut rest)? else { return None };
        for _ in 0..count / 2 {
            let Cbor::String(name) = Cbor::next(&mut rest)? else { return None };
            match (Cbor::next(&mut rest)?, self.field(name)) {
                (Cbor::String(text), Some(field)) => *field = String::from_utf8_lossy(text).into(),
                (Cbor::Items(count), _) => Cbor::skip(&mut rest, count)?,
                _ => {}
            }
        }
        Some(())
    }
}

impl<'a> Visitor<'a> for &mut TypeMeta {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while !self.is_whole()
            && let Some(name) = object.next_key::<String>()?
        {
            match self.field(name.as_bytes()) {
                Some(field) => *field = object.next_value()?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// The head of one CBOR item, of a definite length as a server writes it.
enum Cbor<'a> {
    /// Of bytes or of text. A server writes both.
    String(&'a [u8]),
    /// An array, a map or a tag, whose items follow.
    Items(u64),
}

impl<'a> Cbor<'a> {
    fn next(rest: &mut &'a [u8]) -> Option<Self> {
        let head = *rest.split_off_first()?;
        let number = match head & 31 {
            small @ ..24 => small.into(),
            size @ ..28 => {
                rest.split_off(..1 << (size - 24))?.iter().fold(0, |high, &low| high << 8 | u64::from(low))
            }
            _ => return None,
        };
        Some(match head >> 5 {
            2 | 3 => Self::String(rest.split_off(..usize::try_from(number).ok()?)?),
            4 => Self::Items(number),
            5 => Self::Items(number.checked_mul(2)?),
            6 => Self::Items(1),
            _ => Self::Items(0),
        })
    }

    fn skip(rest: &mut &'a [u8], mut count: u64) -> Option<()> {
        while count > 0 {
            count -= 1;
            if let Self::Items(more) = Self::next(rest)? {
                count = count.checked_add(more)?;
            }
        }
        Some(())
    }
}
