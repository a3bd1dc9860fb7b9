//! The messages of both KMS APIs. None has a `Debug`, since some hold keys.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct Empty {}

/// Version's request and reply; with `data`, Encrypt's and Decrypt's request.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct V1Request {
    #[prost(string, tag = 1)]
    pub(super) version: String,
    #[prost(bytes = "bytes", tag = 2)]
    pub(super) data: bytes::Bytes,
}

/// The reply to v1's Encrypt and Decrypt, and to v2's Decrypt.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct Data {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) data: bytes::Bytes,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct StatusReply {
    #[prost(string, tag = 1)]
    pub(super) version: String,
    #[prost(string, tag = 2)]
    pub(super) healthz: String,
    #[prost(string, tag = 3)]
    pub(super) key_id: String,
}

/// Decrypt's request; without the last two fields, Encrypt's.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct V2Request {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) data: bytes::Bytes,
    #[prost(string, tag = 2)]
    pub(super) uid: String,
    #[prost(string, tag = 3)]
    pub(super) key_id: String,
    #[prost(btree_map = "string, bytes", tag = 4)]
    pub(super) annotations: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(super) struct EncryptReply {
    #[prost(bytes = "vec", tag = 1)]
    pub(super) ciphertext: Vec<u8>,
    #[prost(string, tag = 2)]
    pub(super) key_id: String,
    #[prost(btree_map = "string, bytes", tag = 3)]
    pub(super) annotations: BTreeMap<String, Vec<u8>>,
}
