//! Where the values, the cluster's ID and the members' addresses are in etcd's API, up to etcd 3.7. The names and numbers are those of its `rpc.proto`
//! and `kv.proto`.

use tonic::Status;

use super::protobuf::{Field, Message};

/// The key's field, in both a `PutRequest` and a `KeyValue`.
pub(crate) const KEY: u32 = 1;
pub(crate) const PUT_VALUE: u32 = 2;
pub(crate) const PUT_IGNORE_VALUE: u32 = 5;
pub(crate) const KEY_VALUE_VALUE: u32 = 5;

const HEADER: u32 = 1;
const HEADER_CLUSTER_ID: u32 = 1;
const HEADER_REVISION: u32 = 3;
const MEMBER_CLIENT_URLS: u32 = 4;

const RANGE_SORT_TARGET: u32 = 6;
const SORT_TARGET_VALUE: u32 = 4;
const COMPARE_TARGET: u32 = 2;
const COMPARE_TARGET_VALUE: u32 = 3;
const COMPARE_VALUE: u32 = 7;

/// Each transaction within another takes two levels. The limit keeps a request from overflowing the stack.
const MAX_DEPTH: usize = 64;

/// The types of message that the shim looks into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    RangeRequest,
    PutRequest,
    TxnRequest,
    Compare,
    RequestOp,

    RangeResponse,
    RangeStreamResponse,
    PutResponse,
    DeleteRangeResponse,
    TxnResponse,
    ResponseOp,
    WatchResponse,
    Event,
    KeyValue,
    /// The `KeyValue` that a watch event has replaced or deleted.
    EventPrevKv,

    /// A reply of the Cluster service, which lists members after its header.
    MembersResponse,
    /// A reply of which only the header matters.
    OtherResponse,
}

impl Kind {
    pub(crate) fn is_key_value(self) -> bool {
        matches!(self, Self::KeyValue | Self::EventPrevKv)
    }

    pub(crate) fn of_field(self, number: u32) -> Option<Self> {
        match (self, number) {
            (Self::TxnRequest, 1) => Some(Self::Compare),
            (Self::TxnRequest, 2 | 3) => Some(Self::RequestOp),
            (Self::RequestOp, 1) => Some(Self::RangeRequest),
            (Self::RequestOp, 2) => Some(Self::PutRequest),
            (Self::RequestOp, 4) => Some(Self::TxnRequest),

            (Self::RangeResponse, 2) => Some(Self::KeyValue),
            (Self::RangeStreamResponse, 1) => Some(Self::RangeResponse),
            (Self::PutResponse, 2) => Some(Self::KeyValue),
            (Self::DeleteRangeResponse, 3) => Some(Self::KeyValue),
            (Self::TxnResponse, 3) => Some(Self::ResponseOp),
            (Self::ResponseOp, 1) => Some(Self::RangeResponse),
            (Self::ResponseOp, 2) => Some(Self::PutResponse),
            (Self::ResponseOp, 3) => Some(Self::DeleteRangeResponse),
            (Self::ResponseOp, 4) => Some(Self::TxnResponse),
            // etcd cuts a long response into fragments between events, so each fragment stands alone.
            (Self::WatchResponse, 11) => Some(Self::Event),
            (Self::Event, 2) => Some(Self::KeyValue),
            (Self::Event, 3) => Some(Self::EventPrevKv),
            _ => None,
        }
    }
}

/// The messages of a gRPC method. One that is `None` passes untouched.
pub(crate) struct Method {
    pub(crate) request: Option<Kind>,
    pub(crate) reply: Option<Kind>,
    /// Whether a call lasts until one side ends it.
    pub(crate) is_endless: bool,
}

impl Method {
    pub(crate) fn at(path: &str) -> Result<Self, Status> {
        let names = path.strip_prefix('/').and_then(|path| path.split_once('/'));
        let Some(names) = names.filter(|(_, method)| !method.contains('/')) else {
            return Err(Status::unimplemented("the path is not that of a gRPC method"));
        };
        let (request, reply) = match names {
            ("etcdserverpb.KV", "Range") => (Some(Kind::RangeRequest), Some(Kind::RangeResponse)),
            ("etcdserverpb.KV", "RangeStream") => (Some(Kind::RangeRequest), Some(Kind::RangeStreamResponse)),
            ("etcdserverpb.KV", "Put") => (Some(Kind::PutRequest), Some(Kind::PutResponse)),
            ("etcdserverpb.KV", "DeleteRange") => (None, Some(Kind::DeleteRangeResponse)),
            ("etcdserverpb.KV", "Txn") => (Some(Kind::TxnRequest), Some(Kind::TxnResponse)),
            ("etcdserverpb.KV", "Compact")
            | ("etcdserverpb.Lease" | "etcdserverpb.Auth" | "etcdserverpb.Maintenance", _) => {
                (None, Some(Kind::OtherResponse))
            }
            ("etcdserverpb.Cluster", _) => (None, Some(Kind::MembersResponse)),
            ("etcdserverpb.Watch", "Watch") => (None, Some(Kind::WatchResponse)),
            // An election stores values under keys that etcd makes up, which the shim cannot seal for.
            ("etcdserverpb.KV" | "etcdserverpb.Watch" | "v3electionpb.Election", _) => {
                return Err(Status::unimplemented(
                    "this method may carry values that the shim cannot encrypt",
                ));
            }
            _ => (None, None),
        };
        Ok(Self { request, reply, is_endless: matches!(names.1, "Watch" | "LeaseKeepAlive") })
    }
}

/// The first field of each of etcd's replies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Header {
    /// kine has 0.
    pub(crate) cluster_id: u64,
    pub(crate) revision: u64,
}

impl Header {
    pub(crate) fn of(reply: &Message) -> Option<Self> {
        let header =
            Message::parse(reply.bytes(HEADER).ok().filter(|bytes| !bytes.is_empty())?.into()).ok()?;
        Some(Self {
            cluster_id: header.number(HEADER_CLUSTER_ID).ok()?,
            revision: header.number(HEADER_REVISION).ok()?,
        })
    }

    /// The header among `part`, which has fields of a `kind` of message.
    pub(crate) fn among(kind: Kind, part: &mut Message) -> Option<Self> {
        match kind {
            Kind::RangeStreamResponse => Self::of(part.fields.first_mut()?.message().ok()?),
            Kind::ResponseOp | Kind::Event => None,
            _ => Self::of(part),
        }
    }
}

/// Gives `url` to each member among `part` that has an address. A client that went to etcd's own would store plaintext.
pub(crate) fn readdress_members(part: &mut Message, url: &str) -> Result<(), Status> {
    for field in part.fields.iter_mut().filter(|field| field.number != HEADER) {
        let member = field.message()?;
        if !member.bytes(MEMBER_CLIENT_URLS)?.is_empty() {
            member.set_bytes(MEMBER_CLIENT_URLS, url.to_owned().into());
        }
    }
    Ok(())
}

/// Every `PutRequest` in a request. Fails if the request cannot work on encrypted values.
pub(crate) fn puts(kind: Kind, request: &mut Message) -> Result<Vec<&mut Message>, Status> {
    let mut puts = Vec::new();
    find_puts(kind, request, 0, &mut puts)?;
    Ok(puts)
}

fn find_puts<'a>(
    kind: Kind,
    message: &'a mut Message,
    depth: usize,
    puts: &mut Vec<&'a mut Message>,
) -> Result<(), Status> {
    if let Some(reason) = objection(kind, message, depth)? {
        return Err(Status::invalid_argument(reason));
    }
    if kind == Kind::PutRequest {
        puts.push(message);
        return Ok(());
    }
    for field in &mut message.fields {
        if let Some(kind) = kind.of_field(field.number) {
            find_puts(kind, field.message()?, depth + 1, puts)?;
        }
    }
    Ok(())
}

fn objection(kind: Kind, message: &Message, depth: usize) -> Result<Option<&'static str>, Status> {
    let known_fields = || message.fields.iter().filter(|field| kind.of_field(field.number).is_some());
    let has = |number| message.fields.iter().any(|field| field.number == number);
    Ok(match kind {
        _ if depth > MAX_DEPTH => Some("the transactions are nested too deeply"),
        Kind::RangeRequest if message.enumeration(RANGE_SORT_TARGET)? == SORT_TARGET_VALUE => {
            Some("etcd cannot sort by value, since it holds only ciphertext")
        }
        Kind::Compare
            if message.enumeration(COMPARE_TARGET)? == COMPARE_TARGET_VALUE || has(COMPARE_VALUE) =>
        {
            Some("etcd cannot compare values, since it holds only ciphertext; compare mod_revision instead")
        }
        // etcd may merge the two, and so store the value of one under the key of the other.
        Kind::RequestOp if known_fields().count() > 1 => Some("an operation holds more than one request"),
        _ => None,
    })
}

/// Every field in a reply that holds a `KeyValue`, with its kind.
pub(crate) fn key_values(kind: Kind, reply: &mut Message) -> Result<Vec<(Kind, &mut Field)>, Status> {
    let mut found = Vec::new();
    for field in &mut reply.fields {
        match kind.of_field(field.number) {
            Some(kind) if kind.is_key_value() => found.push((kind, field)),
            Some(kind) => found.extend(key_values(kind, field.message()?)?),
            None => {}
        }
    }
    Ok(found)
}
