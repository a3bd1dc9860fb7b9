//! gRPC's messages in an HTTP/2 body. Each follows a byte that says whether it is compressed, and
//! four that give its length.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Incoming;
use tonic::Status;

use super::protobuf::{Field, Message};

const PREFIX_LEN: usize = 5;

/// A long reply goes out in pieces of about this length, so that it is never held twice.
const PIECE_LEN: usize = 64 << 10;

pub(crate) enum Part {
    Message(Message),
    Trailers(HeaderMap),
}

/// Gathers whole messages from a body, which HTTP/2 may have cut anywhere.
pub(crate) struct Reader {
    body: Incoming,
    max_len: usize,
    /// Bytes that have been received, and not yet taken.
    chunk: Bytes,
    trailers: Option<HeaderMap>,
}

impl Reader {
    pub(crate) fn new(body: Incoming, max_len: usize) -> Self {
        Self { body, max_len, chunk: Bytes::new(), trailers: None }
    }

    /// The message of a body that must have exactly one.
    pub(crate) async fn only_message(mut self) -> Result<Message, Status> {
        match (self.next().await?, self.next().await?) {
            (Some(Part::Message(message)), None) => Ok(message),
            _ => Err(Status::invalid_argument("this method takes exactly one message")),
        }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Part>, Status> {
        if !self.has_more().await? {
            return Ok(self.trailers.take().map(Part::Trailers));
        }
        let mut prefix = self.take(PREFIX_LEN).await?;
        let (is_compressed, len) = (prefix.get_u8() != 0, prefix.get_u32() as usize);
        if is_compressed {
            return Err(Status::unimplemented("a compressed message hides its values; turn compression off"));
        }
        if len > self.max_len {
            let message = format!("the message has {len} bytes, and the limit is {}", self.max_len);
            return Err(Status::resource_exhausted(message));
        }
        Ok(Some(Part::Message(Message::parse(self.take(len).await?)?)))
    }

    async fn take(&mut self, len: usize) -> Result<BytesMut, Status> {
        let mut taken = BytesMut::with_capacity(len);
        while taken.len() < len {
            if !self.has_more().await? {
                return Err(Status::internal("a message was cut short"));
            }
            taken.put((&mut self.chunk).take(len - taken.len()));
        }
        Ok(taken)
    }

    /// Waits until there are bytes to take, or the body has ended.
    async fn has_more(&mut self) -> Result<bool, Status> {
        while self.chunk.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            match frame.map_err(broken)?.into_data() {
                Ok(chunk) => self.chunk = chunk,
                Err(frame) => self.trailers = frame.into_trailers().ok(),
            }
        }
        Ok(true)
    }
}

/// A message with its prefix, encoded a piece at a time.
#[derive(Default)]
pub(crate) struct Pieces {
    /// The start of the next piece.
    piece: Vec<u8>,
    fields: std::vec::IntoIter<Field>,
}

impl Pieces {
    pub(crate) fn new(message: Message) -> Result<Self, Status> {
        let len = u32::try_from(message.encoded_len())
            .map_err(|_| Status::resource_exhausted("the message is too long"))?;
        let mut piece = vec![0];
        piece.put_u32(len);
        Ok(Self { piece, fields: message.fields.into_iter() })
    }

    pub(crate) fn joined(self) -> Bytes {
        self.collect::<Vec<_>>().concat().into()
    }
}

impl Iterator for Pieces {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut piece = std::mem::take(&mut self.piece);
        for field in &mut self.fields {
            field.encode(&mut piece);
            if piece.len() >= PIECE_LEN {
                self.piece.reserve(PIECE_LEN + PIECE_LEN / 4);
                break;
            }
        }
        (!piece.is_empty()).then(|| piece.into())
    }
}

/// gRPC clients take `Unavailable` as the sign to reconnect, and to resume their watches.
pub(crate) fn broken(error: hyper::Error) -> Status {
    Status::unavailable(format!("the call was broken off: {error}"))
}
