//! gRPC's messages in an HTTP/2 body. Each follows a byte that says whether it is compressed, and
//! four that give its length.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Incoming;
use tonic::Status;

use super::protobuf::Message;
use super::stream::cause_of;

/// Pings find a peer that has vanished without closing its connection.
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(30);

/// How much a peer may send on one call before the shim has read it. This bounds what a stalled watch holds.
pub(crate) const CALL_WINDOW: u32 = 1 << 20;

/// The same for all calls together. It is HTTP/2's largest, so that stalled calls leave room for the rest.
pub(crate) const CONNECTION_WINDOW: u32 = i32::MAX as u32;

const PREFIX_LEN: usize = 5;

pub(crate) enum Part {
    /// A message of this length, whose bytes are to be taken next.
    Message(usize),
    Trailers(HeaderMap),
}

/// Gathers bytes from a body, which HTTP/2 may have cut anywhere.
pub(crate) struct Reader {
    body: Incoming,
    max_len: usize,
    /// Bytes that have been received, and not yet taken.
    buffer: BytesMut,
    trailers: Option<HeaderMap>,
}

impl Reader {
    pub(crate) fn new(body: Incoming, max_len: usize) -> Self {
        Self { body, max_len, buffer: BytesMut::new(), trailers: None }
    }

    /// The message of a request that must have exactly one.
    pub(crate) async fn only_message(mut self) -> Result<Message, Status> {
        if let Some(Part::Message(len)) = self.next().await? {
            let message = Message::parse(self.take(len).await?)?;
            if self.next().await?.is_none() {
                return Ok(message);
            }
        }
        Err(Status::invalid_argument("this method takes exactly one message"))
    }

    /// The first message of a reply, or the status with which that ends before it.
    pub(crate) async fn first_message(mut self) -> Result<Message, Status> {
        let status = match self.next().await? {
            Some(Part::Message(len)) => return Message::parse(self.take(len).await?),
            Some(Part::Trailers(trailers)) => Status::from_header_map(&trailers),
            None => None,
        };
        Err(status.unwrap_or_else(|| Status::internal("the reply is empty")))
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Part>, Status> {
        if self.buffer.is_empty() {
            // An idle watch keeps no memory.
            self.buffer = BytesMut::new();
        }
        if !self.receive(1).await? {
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
        Ok(Some(Part::Message(len)))
    }

    pub(crate) async fn peek(&mut self, len: usize) -> Result<&[u8], Status> {
        if self.receive(len).await? {
            Ok(&self.buffer[..len])
        } else {
            Err(Status::internal("a message was cut short"))
        }
    }

    pub(crate) async fn take(&mut self, len: usize) -> Result<BytesMut, Status> {
        self.peek(len).await?;
        Ok(self.buffer.split_to(len))
    }

    /// Waits until there are `len` bytes to take. False if the body ends first.
    async fn receive(&mut self, len: usize) -> Result<bool, Status> {
        while self.buffer.len() < len {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            match frame.map_err(broken)?.into_data() {
                Ok(chunk) => self.buffer.put(chunk),
                Err(frame) => self.trailers = frame.into_trailers().ok(),
            }
        }
        Ok(true)
    }
}

/// Puts the prefix before the first of a message's pieces.
pub(crate) fn framed(mut pieces: Vec<Bytes>) -> Result<Vec<Bytes>, Status> {
    let len = u32::try_from(pieces.iter().map(Bytes::len).sum::<usize>());
    let len = len.map_err(|_| Status::resource_exhausted("the message is too long"))?.to_be_bytes();
    pieces.resize(pieces.len().max(1), Bytes::new());
    pieces[0] = [&[0][..], &len, &pieces[0]].concat().into();
    Ok(pieces)
}

/// gRPC clients take `Unavailable` as the sign to reconnect, and to resume their watches.
pub(crate) fn broken(error: hyper::Error) -> Status {
    Status::unavailable(format!("the call was broken off: {}", cause_of(&error.into())))
}
