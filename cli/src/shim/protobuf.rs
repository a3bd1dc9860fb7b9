//! A protobuf message as a list of numbered fields.
//!
//! prost's generated types drop the fields that they do not know, which a proxy must not do. So this
//! uses only prost's wire format, and parses a nested message only when it is asked for.

use std::mem;

use bytes::{Buf, Bytes, BytesMut};
use prost::encoding::{
    WireType, decode_key, decode_varint, encode_key, encode_varint, encoded_len_varint, key_len,
};
use tonic::Status;

pub(crate) struct Message {
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    pub(crate) number: u32,
    content: Content,
}

enum Content {
    Varint(u64),
    /// A number of 32 or 64 bits.
    Fixed(WireType, BytesMut),
    /// Bytes, a string, or a message that has not been parsed.
    Bytes(BytesMut),
    /// Bytes that the shim has put in their place.
    Replaced(Bytes),
    Message(Message),
    /// The field is left out when the message is encoded.
    Removed,
}

impl Message {
    pub(crate) fn parse(mut input: BytesMut) -> Result<Self, Status> {
        let mut fields = Vec::new();
        while input.has_remaining() {
            fields.push(Field::parse(&mut input).ok_or_else(malformed)?);
        }
        Ok(Self { fields })
    }

    /// The value of a field of bytes. As in any protobuf parser, the last one counts, and the default is empty.
    pub(crate) fn bytes(&self, number: u32) -> Result<Bytes, Status> {
        match self.last(number) {
            Some(Content::Bytes(bytes)) => Ok(Bytes::copy_from_slice(bytes)),
            Some(_) => Err(malformed()),
            None => Ok(Bytes::new()),
        }
    }

    /// Like [`bytes`](Self::bytes), but takes the value out with no copy, and leaves the field empty.
    pub(crate) fn take_bytes(&mut self, number: u32) -> Result<BytesMut, Status> {
        match self.fields.iter_mut().rfind(|field| field.number == number).map(|field| &mut field.content) {
            Some(Content::Bytes(bytes)) => Ok(mem::take(bytes)),
            Some(_) => Err(malformed()),
            None => Ok(BytesMut::new()),
        }
    }

    /// The value of an integer or a bool.
    pub(crate) fn number(&self, number: u32) -> Result<u64, Status> {
        match self.last(number) {
            Some(Content::Varint(value)) => Ok(*value),
            Some(_) => Err(malformed()),
            None => Ok(0),
        }
    }

    /// Go keeps only the low 32 bits of an enum, and so does this.
    pub(crate) fn enumeration(&self, number: u32) -> Result<u32, Status> {
        self.number(number).map(|value| value as u32)
    }

    /// Sets a field of bytes, and removes every earlier value of it.
    pub(crate) fn set_bytes(&mut self, number: u32, bytes: Bytes) {
        let place = self.fields.iter().position(|field| field.number == number).unwrap_or(self.fields.len());
        self.fields.retain(|field| field.number != number);
        if !bytes.is_empty() {
            self.fields.insert(place, Field { number, content: Content::Replaced(bytes) });
        }
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        let mut out = Vec::with_capacity(self.encoded_len());
        self.encode(&mut out);
        out.into()
    }

    fn encoded_len(&self) -> usize {
        self.fields.iter().map(Field::encoded_len).sum()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        for field in &self.fields {
            field.encode(out);
        }
    }

    fn last(&self, number: u32) -> Option<&Content> {
        self.fields.iter().rfind(|field| field.number == number).map(|field| &field.content)
    }
}

impl Field {
    /// The message that this field holds. Changes to it are encoded with its parent.
    pub(crate) fn message(&mut self) -> Result<&mut Message, Status> {
        if let Content::Bytes(bytes) = &mut self.content {
            self.content = Content::Message(Message::parse(mem::take(bytes))?);
        }
        match &mut self.content {
            Content::Message(message) => Ok(message),
            _ => Err(malformed()),
        }
    }

    pub(crate) fn remove(&mut self) {
        self.content = Content::Removed;
    }

    fn parse(input: &mut BytesMut) -> Option<Self> {
        let (number, wire_type) = decode_key(input).ok()?;
        let content = match wire_type {
            WireType::Varint => Content::Varint(decode_varint(input).ok()?),
            WireType::ThirtyTwoBit => Content::Fixed(wire_type, take(input, 4)?),
            WireType::SixtyFourBit => Content::Fixed(wire_type, take(input, 8)?),
            WireType::LengthDelimited => {
                let len = decode_varint(input).ok()?.try_into().ok()?;
                Content::Bytes(take(input, len)?)
            }
            // etcd's API is in proto3, which has no groups.
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        Some(Self { number, content })
    }

    fn encoded_len(&self) -> usize {
        let with_length = |len: usize| encoded_len_varint(len as u64) + len;
        let content_len = match &self.content {
            Content::Varint(value) => encoded_len_varint(*value),
            Content::Fixed(_, bytes) => bytes.len(),
            Content::Bytes(bytes) => with_length(bytes.len()),
            Content::Replaced(bytes) => with_length(bytes.len()),
            Content::Message(message) => with_length(message.encoded_len()),
            Content::Removed => return 0,
        };
        key_len(self.number) + content_len
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let mut encode_bytes = |bytes: &[u8]| {
            Head::encode(self.number, bytes.len(), out);
            out.extend_from_slice(bytes);
        };
        match &self.content {
            Content::Varint(value) => {
                encode_key(self.number, WireType::Varint, out);
                encode_varint(*value, out);
            }
            Content::Fixed(wire_type, bytes) => {
                encode_key(self.number, *wire_type, out);
                out.extend_from_slice(bytes);
            }
            Content::Bytes(bytes) => encode_bytes(bytes),
            Content::Replaced(bytes) => encode_bytes(bytes),
            Content::Message(message) => {
                Head::encode(self.number, message.encoded_len(), out);
                message.encode(out);
            }
            Content::Removed => {}
        }
    }
}

/// The start of a field, which tells how long it is.
pub(crate) struct Head {
    pub(crate) number: u32,
    pub(crate) len: usize,
    /// Of the bytes or the message that follows. A number is part of the head.
    pub(crate) content_len: usize,
}

impl Head {
    pub(crate) fn of(input: &[u8]) -> Option<Self> {
        let mut rest = input;
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let (fixed_len, content_len) = match wire_type {
            WireType::Varint => decode_varint(&mut rest).ok().map(|_| (0, 0))?,
            WireType::ThirtyTwoBit => (4, 0),
            WireType::SixtyFourBit => (8, 0),
            WireType::LengthDelimited => (0, decode_varint(&mut rest).ok()?.try_into().ok()?),
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        Some(Self { number, len: input.len() - rest.len() + fixed_len, content_len })
    }

    pub(crate) fn field_len(&self) -> usize {
        self.len.saturating_add(self.content_len)
    }

    /// How much of the start of `input` is whole fields.
    pub(crate) fn whole_fields_len(input: &[u8]) -> usize {
        let mut rest = input;
        while let Some(after) = Self::of(rest).and_then(|head| rest.get(head.field_len()..)) {
            rest = after;
        }
        input.len() - rest.len()
    }

    pub(crate) fn encode(number: u32, content_len: usize, out: &mut Vec<u8>) {
        encode_key(number, WireType::LengthDelimited, out);
        encode_varint(content_len as u64, out);
    }
}

fn take(input: &mut BytesMut, len: usize) -> Option<BytesMut> {
    (len <= input.len()).then(|| input.split_to(len))
}

pub(crate) fn malformed() -> Status {
    Status::invalid_argument("the message is not valid protobuf for this method")
}
