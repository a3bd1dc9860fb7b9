//! The requests that we send to etcd, and the parts of its replies that we read.

use bytes::Bytes;
use prost::Message;

use crate::rotation::Record;

/// `Compare.CompareTarget.MOD`. The comparison, `EQUAL`, is protobuf's default.
const TARGET_MOD_REVISION: i32 = 2;

/// One key.
pub(super) fn get(key: Bytes) -> RangeRequest {
    RangeRequest { key, ..Default::default() }
}

/// If `old` is unchanged, puts `value` under the same lease. If not, reads what is there.
pub(super) fn swap(old: &Record, value: Bytes) -> TxnRequest {
    let put = Put { key: old.key.clone(), value, lease: old.lease };
    if_unchanged(old, RequestOp { put: Some(put), ..RequestOp::default() })
}

/// The same for a deletion.
pub(super) fn delete(old: &Record) -> TxnRequest {
    if_unchanged(old, RequestOp { delete: Some(get(old.key.clone())), ..RequestOp::default() })
}

fn if_unchanged(old: &Record, change: RequestOp) -> TxnRequest {
    let key = || old.key.clone();
    TxnRequest {
        compare: Some(Compare {
            target: TARGET_MOD_REVISION,
            key: key(),
            mod_revision: Some(old.mod_revision),
        }),
        success: Some(change),
        failure: Some(RequestOp { range: Some(get(key())), ..RequestOp::default() }),
    }
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct RangeRequest {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub(super) range_end: Bytes,
    #[prost(int64, tag = 3)]
    pub(super) limit: i64,
    /// 0 means the latest.
    #[prost(int64, tag = 4)]
    pub(super) revision: i64,
    /// Lets a member answer without asking the others. kine refuses it.
    #[prost(bool, tag = 7)]
    pub(super) serializable: bool,
}

/// etcd takes lists here. One item of each has the same bytes, and is all that kine takes.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct TxnRequest {
    #[prost(message, tag = 1)]
    pub(super) compare: Option<Compare>,
    #[prost(message, tag = 2)]
    success: Option<RequestOp>,
    #[prost(message, tag = 3)]
    failure: Option<RequestOp>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct Compare {
    #[prost(int32, tag = 2)]
    target: i32,
    #[prost(bytes = "bytes", tag = 3)]
    pub(super) key: Bytes,
    #[prost(int64, optional, tag = 6)]
    mod_revision: Option<i64>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
struct RequestOp {
    #[prost(message, tag = 1)]
    range: Option<RangeRequest>,
    #[prost(message, tag = 2)]
    put: Option<Put>,
    /// For one key, a deletion has the same bytes as a range.
    #[prost(message, tag = 3)]
    delete: Option<RangeRequest>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Put {
    #[prost(bytes = "bytes", tag = 1)]
    key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    value: Bytes,
    #[prost(int64, tag = 3)]
    lease: i64,
}

#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct RangeReply {
    #[prost(message, required, tag = 1)]
    pub(super) header: Header,
    #[prost(message, repeated, tag = 2)]
    pub(super) kvs: Vec<KeyValue>,
    #[prost(bool, tag = 3)]
    pub(super) more: bool,
    #[prost(int64, tag = 4)]
    pub(super) count: i64,
}

#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct TxnReply {
    #[prost(message, required, tag = 1)]
    pub(super) header: Header,
    #[prost(bool, tag = 2)]
    pub(super) succeeded: bool,
    #[prost(message, tag = 3)]
    pub(super) reply: Option<ReplyOp>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct ReplyOp {
    #[prost(message, tag = 1)]
    pub(super) range: Option<RangeReply>,
}

#[derive(Clone, Message)]
pub(super) struct StatusRequest {}

#[derive(Message)]
pub(super) struct StatusReply {
    #[prost(message, required, tag = 1)]
    pub(super) header: Header,
    #[prost(string, tag = 2)]
    pub(super) version: String,
    #[prost(int64, tag = 3)]
    pub(super) db_size: i64,
    #[prost(string, repeated, tag = 8)]
    pub(super) errors: Vec<String>,
    /// 0 before etcd 3.6, and negative if there is no quota.
    #[prost(int64, tag = 12)]
    pub(super) db_size_quota: i64,
}

#[derive(Clone, Message)]
pub(super) struct MemberListRequest {}

#[derive(Message)]
pub(super) struct MemberListReply {
    #[prost(message, required, tag = 1)]
    pub(super) header: Header,
    #[prost(message, repeated, tag = 2)]
    pub(super) members: Vec<ListedMember>,
}

#[derive(Message)]
pub(super) struct ListedMember {
    #[prost(uint64, tag = 1)]
    pub(super) id: u64,
    #[prost(string, tag = 2)]
    pub(super) name: String,
    #[prost(string, repeated, tag = 4)]
    pub(super) client_urls: Vec<String>,
    #[prost(bool, tag = 5)]
    pub(super) is_learner: bool,
}

#[derive(Clone, Message)]
pub(super) struct CompactRequest {
    #[prost(int64, tag = 1)]
    pub(super) revision: i64,
    /// The member answers only once it has removed the history.
    #[prost(bool, tag = 2)]
    pub(super) physical: bool,
}

#[derive(Clone, Message)]
pub(super) struct DefragmentRequest {}

#[derive(Message)]
pub(super) struct BareReply {
    #[prost(message, required, tag = 1)]
    pub(super) header: Header,
}

#[derive(Message)]
pub(super) struct SnapshotRequest {}

#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct SnapshotReply {
    #[prost(bytes = "bytes", tag = 3)]
    pub(super) blob: Bytes,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct AuthenticateRequest {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) name: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub(super) password: Bytes,
}

#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct AuthenticateReply {
    #[prost(message, required, tag = 1)]
    pub(super) header: Header,
    #[prost(string, tag = 2)]
    pub(super) token: String,
}

#[derive(Message)]
pub(super) struct Header {
    /// kine sends 0.
    #[prost(uint64, tag = 1)]
    pub(super) cluster_id: u64,
    #[prost(uint64, tag = 2)]
    pub(super) member_id: u64,
    #[prost(int64, tag = 3)]
    pub(super) revision: i64,
}

impl Header {
    /// kine has no cluster ID.
    pub(super) fn is_from_etcd(&self) -> bool {
        self.cluster_id != 0
    }
}

#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct KeyValue {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) key: Bytes,
    #[prost(int64, tag = 2)]
    pub(super) create_revision: i64,
    #[prost(int64, tag = 3)]
    pub(super) mod_revision: i64,
    #[prost(bytes = "bytes", tag = 5)]
    pub(super) value: Bytes,
    #[prost(int64, tag = 6)]
    pub(super) lease: i64,
}

impl From<KeyValue> for Record {
    fn from(KeyValue { key, create_revision, mod_revision, value, lease }: KeyValue) -> Self {
        // Keys outlive their page in reports, and must not keep its buffer alive.
        Self { key: Bytes::copy_from_slice(&key), value, mod_revision, create_revision, lease }
    }
}

/// The whole of each request, byte for byte, so that a field that kine refuses cannot slip in.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_get_is_only_a_key() {
        assert_eq!(get("/".into()).encode_to_vec(), b"\x0a\x01/");
    }

    #[test]
    fn a_swap_is_one_mod_revision_comparison_one_put_with_the_lease_and_one_get() {
        let old = Record { lease: 5, ..Record::new("k", "old", 7) };
        let expected = [
            &b"\x0a\x07\x10\x02\x1a\x01k\x30\x07"[..],
            b"\x12\x0a\x12\x08\x0a\x01k\x12\x01v\x18\x05",
            b"\x1a\x05\x0a\x03\x0a\x01k",
        ];
        assert_eq!(swap(&old, "v".into()).encode_to_vec(), expected.concat());
    }
}
