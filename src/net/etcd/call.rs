//! What the client has to know of each kind of request.

use bytes::Bytes;
use prost::Message;

use super::messages::{
    AuthenticateReply, AuthenticateRequest, BareReply, CompactRequest, DefragmentRequest, Header,
    MemberListReply, MemberListRequest, RangeReply, RangeRequest, StatusReply, StatusRequest, TxnReply,
    TxnRequest,
};
use crate::value::MAX_VALUE_LEN;

/// A longer reply to a range is dropped unread.
const MAX_RANGE_LEN: usize = 8 << 20;
const MAX_RECORD_LEN: usize = MAX_VALUE_LEN + (1 << 20);

/// The shortest range that is sure to get past the key that it starts at.
pub(super) const MIN_LIMIT: i64 = 2;

/// A request. Each is safe to repeat: a swap that did land finds its own value as a conflict.
pub(super) trait Call: Message + Clone + 'static {
    const METHOD: &'static str;
    type Reply: Message + Default + 'static;

    fn header(reply: &Self::Reply) -> &Header;

    fn max_reply_len(&self) -> usize {
        MAX_RECORD_LEN
    }

    /// The key that the request may write.
    fn written_key(&self) -> Option<&Bytes> {
        None
    }

    /// Asks for less, after a timeout.
    fn shrink(&mut self) {}
}

impl Call for RangeRequest {
    const METHOD: &'static str = "/etcdserverpb.KV/Range";
    type Reply = RangeReply;

    fn header(reply: &RangeReply) -> &Header {
        &reply.header
    }

    fn max_reply_len(&self) -> usize {
        if self.limit <= MIN_LIMIT { 2 * MAX_RECORD_LEN } else { MAX_RANGE_LEN }
    }

    fn shrink(&mut self) {
        if self.limit > MIN_LIMIT {
            self.limit = MIN_LIMIT.max(self.limit / 4);
        }
    }
}

impl Call for TxnRequest {
    const METHOD: &'static str = "/etcdserverpb.KV/Txn";
    type Reply = TxnReply;

    fn header(reply: &TxnReply) -> &Header {
        &reply.header
    }

    fn written_key(&self) -> Option<&Bytes> {
        self.compare.as_ref().map(|compare| &compare.key)
    }
}

/// For the requests of which nothing more has to be known.
macro_rules! plain_calls {
    ($($request:ty => $reply:ty, $method:literal;)*) => {$(
        impl Call for $request {
            const METHOD: &'static str = $method;
            type Reply = $reply;

            fn header(reply: &$reply) -> &Header {
                &reply.header
            }
        }
    )*};
}

plain_calls! {
    AuthenticateRequest => AuthenticateReply, "/etcdserverpb.Auth/Authenticate";
    CompactRequest => BareReply, "/etcdserverpb.KV/Compact";
    DefragmentRequest => BareReply, "/etcdserverpb.Maintenance/Defragment";
    MemberListRequest => MemberListReply, "/etcdserverpb.Cluster/MemberList";
    StatusRequest => StatusReply, "/etcdserverpb.Maintenance/Status";
}
