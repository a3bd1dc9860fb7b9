//! Opening etcd's replies a batch of fields at a time, as they arrive.
//!
//! A message starts with its length, so none of it can be sent before all of it is open. But only that one copy is held.

use std::sync::Arc;
use std::vec;

use bytes::Bytes;
use hyper::body::{Frame, Incoming};
use tonic::Status;

use super::framing::{Part, Reader, framed};
use super::protobuf::{Head, Message, malformed};
use super::schema::{Header, Kind, readdress_members};
use super::shared::Shared;
use super::values;

/// The most that etcd sends.
const MAX_REPLY_LEN: usize = i32::MAX as usize;

/// A batch stays in the processor's cache from its arrival until it is encoded again.
const BATCH_LEN: usize = 128 << 10;

pub(crate) struct Replies {
    reader: Reader,
    kind: Kind,
    shared: Arc<Shared>,
    /// What is left to send of the latest reply.
    pieces: vec::IntoIter<Bytes>,
}

impl Replies {
    pub(crate) fn new(body: Incoming, kind: Kind, shared: Arc<Shared>) -> Self {
        Self { reader: Reader::new(body, MAX_REPLY_LEN), kind, shared, pieces: vec::IntoIter::default() }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Frame<Bytes>>, Status> {
        if self.pieces.len() == 0 {
            match self.reader.next().await? {
                Some(Part::Message(len)) => {
                    self.pieces = framed(self.open(self.kind, len).await?)?.into_iter()
                }
                Some(Part::Trailers(trailers)) => return Ok(Some(Frame::trailers(trailers))),
                None => return Ok(None),
            }
        }
        Ok(self.pieces.next().map(Frame::data))
    }

    /// Opens the next `left` bytes, which are a message of this kind.
    async fn open(&mut self, kind: Kind, mut left: usize) -> Result<Vec<Bytes>, Status> {
        let mut pieces = Vec::new();
        while left > 0 {
            let batch = self.reader.peek(left.min(BATCH_LEN)).await?;
            let first = Head::of(batch).filter(|head| head.field_len() <= left).ok_or_else(malformed)?;
            let len = Head::whole_fields_len(batch).max(first.field_len());
            left -= len;
            match kind.of_field(first.number).filter(|inner| len > BATCH_LEN && !inner.is_key_value()) {
                // Such as a long range in the reply to a transaction.
                Some(inner) => {
                    self.reader.take(first.len).await?;
                    let content = Box::pin(self.open(inner, first.content_len)).await?;
                    let mut head = Vec::new();
                    Head::encode(first.number, content.iter().map(Bytes::len).sum(), &mut head);
                    pieces.push(head.into());
                    pieces.extend(content);
                }
                None => {
                    let mut fields = Message::parse(self.reader.take(len).await?)?;
                    let Shared { cluster, by_key, url, .. } = &*self.shared;
                    // etcd leaves the ID out of some headers, such as those within a transaction.
                    if let Some(header) =
                        Header::among(kind, &mut fields).filter(|header| header.cluster_id != 0)
                    {
                        cluster
                            .check(header)
                            .map_err(|why| Status::failed_precondition(format!("etcd {why}")))?;
                    }
                    if kind == Kind::MembersResponse {
                        readdress_members(&mut fields, url.as_deref().unwrap_or_default())?;
                    }
                    pieces.push(values::open(by_key, self.kind, kind, fields).await?.to_bytes());
                }
            }
        }
        Ok(pieces)
    }
}
